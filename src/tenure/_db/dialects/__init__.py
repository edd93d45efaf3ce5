"""What differs between databases. The rest of the store asks for a capability, never a name."""

from __future__ import annotations

from typing import TYPE_CHECKING

from tenure.errors import InvalidArguments

if TYPE_CHECKING:
    from sqlalchemy import URL

    from tenure._db.dialects.base import Dialect
    from tenure._util.clock import Clock


def dialect_for(url: URL, clock: Clock, schema: str | None) -> Dialect:
    """SQLite ignores `schema`, so that an app for PostgreSQL can be tried and tested on it."""
    backend = url.get_backend_name()
    if backend == "postgresql":
        from tenure._db.dialects.postgres import Postgres

        return Postgres(url, clock, schema)
    if backend == "mysql":
        if schema is not None:
            raise InvalidArguments(
                "schema is for PostgreSQL. On MySQL, the URL names the database."
            )
        from tenure._db.dialects.mysql import MySQL

        return MySQL(url, clock)
    if backend == "sqlite":
        from tenure._db.dialects.sqlite import SQLite

        return SQLite(url, clock)
    raise InvalidArguments(f"Tenure runs on PostgreSQL, MySQL, MariaDB and SQLite, not {backend}.")
