"""The kinds of `DatabaseUnavailable` that Tenure's own code tells apart.

A user catches `DatabaseUnavailable` for all of them. Code that waits and tries again catches only
`Outage`, since waiting would not mend the others.
"""

from tenure.errors import DatabaseUnavailable


class Outage(DatabaseUnavailable):
    """The database cannot serve at the moment. The same call may work later."""


class CommitInDoubt(Outage):
    """The connection broke after the commit was sent."""


class WrongSchema(Outage):
    """The tables are missing, or in a format that this Tenure does not read."""


class Rejected(DatabaseUnavailable):
    """The database refuses these values, and will again."""


class Duplicate(DatabaseUnavailable):
    """A unique index refused a row."""


class MissingKey(WrongSchema):
    """This process lacks an encryption key that the database needs."""


class Damaged(DatabaseUnavailable):
    """An encrypted value is not as it was stored."""
