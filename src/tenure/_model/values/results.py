"""A job's result: converted by the job's return annotation, stored, and rebuilt."""

from __future__ import annotations

import contextlib
from collections.abc import Callable
from functools import cached_property
from typing import Any

from tenure._model.values import codec
from tenure._model.values.arguments import resolve, signature_of
from tenure._model.values.stored_json import PLAIN, JsonForm


class Results:
    def __init__(self, function: Callable[..., Any]) -> None:
        self._function = function

    def dump(self, value: Any) -> str:
        """Raises `Unstorable`. The job has done its work, so a result that does not fit is kept."""
        if self._form is not PLAIN:
            with contextlib.suppress(Exception):  # An application's validator may raise anything.
                value = self._form.adapter.validator.validate_python(value)
        return codec.dump(value, form=self._form)

    def load(self, stored: str) -> Any:
        """Raises `Unreadable`. A result that no longer fits its annotation comes without it."""
        try:
            return codec.rebuild(*codec.halves(stored), self._form)
        except Exception as error:
            if type(error) is codec.Unreadable:
                raise
            return codec.load(stored)

    @cached_property
    def _form(self) -> JsonForm:
        # An annotation that cannot be resolved, or that pydantic does not know, says nothing.
        with contextlib.suppress(Exception):
            form = JsonForm(resolve(signature_of(self._function).return_annotation, self._function))
            if form.annotation is not Any and form.serializer:
                return form
        return PLAIN
