"""Digests of arguments become payloads, which need room to grow when they are sealed."""

import sqlalchemy as sa

from tenure._db.migrations.changes import Changes
from tenure._db.tables import payload

ORDER = -1

_DIGESTS = {
    "runs": "request_args",
    "requests": "request_args",
    "lines": "terms",
}


def upgrade(changes: Changes) -> None:
    for name, column in _DIGESTS.items():
        # Changing the column's type in place would copy the whole table.
        changes.add_columns(name, payload("wider"))
        table = changes.table(name)
        digest = table.c[column]
        changes.execute(sa.update(table).where(digest.is_not(None)).values(wider=digest))
        changes.drop_columns(name, column)
        changes.rename_columns(name, wider=column)
