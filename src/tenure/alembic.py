"""For an application that migrates its own tables with Alembic."""

from __future__ import annotations

from tenure._db import schema
from tenure._db.migrations import formats

__all__ = ["include_name"]

# Older formats' tables count too, since autogenerate may run before `tenure migrate`.
_TABLES = formats.declared("sqlite")[0].table_names
_TABLES |= {schema.VERSION_TABLE, schema.PROGRESS_TABLE}


def include_name(name: str | None, type_: str, parent_names: object) -> bool:
    """Pass it to `context.configure`, or autogenerate will drop Tenure's tables."""
    return not (type_ == "table" and name in _TABLES)
