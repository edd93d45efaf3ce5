"""Two errors of `tenure.errors`, which are here because `units` and `text` must raise them."""


class TenureError(Exception):
    """The base of Tenure's errors."""

    __module__ = "tenure.errors"


class InvalidArguments(TenureError, ValueError):
    """An argument or option does not fit."""

    __module__ = "tenure.errors"
