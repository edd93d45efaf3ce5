"""How Tenure's own connections reach the database that Django's settings describe."""

from __future__ import annotations

from typing import Any

import sqlalchemy as sa
from django.core.exceptions import ImproperlyConfigured
from django.db import connections

# These shape values and cursors for the ORM. All other parameters say how to connect.
_FOR_THE_ORM = ("conv", "context", "cursor_factory", "cursorclass", "prepare_threshold")


def url_of(connection: Any) -> sa.URL:
    given = connection.settings_dict
    name = str(given["NAME"] or "")
    if connection.vendor == "sqlite":
        path = name.removeprefix("file:").partition("?")[0] if name.startswith("file:") else name
        return sa.URL.create("sqlite", database=path)
    if connection.vendor == "postgresql":
        scheme = "postgresql"
        if connection.Database.__name__ != "psycopg":
            raise ImproperlyConfigured("Tenure needs psycopg 3. Install its `postgres` extra.")
    elif connection.vendor == "mysql":
        # The driver that Django uses, so that OPTIONS fit it and errors are of one family.
        scheme = "mysql+pymysql" if connection.Database.__name__ == "pymysql" else "mysql+mysqldb"
    else:
        raise ImproperlyConfigured(
            "Tenure runs on PostgreSQL, MySQL, MariaDB and SQLite, "
            f"and DATABASES[{connection.alias!r}] is none of them."
        )
    # Several hosts make Tenure insist on the primary.
    hosts = {"host": given["HOST"]} if "," in given["HOST"] else {}
    return sa.URL.create(
        scheme, given["USER"] or None, given["PASSWORD"] or None, database=name, query=hosts
    )


def connect_like_django(engine: sa.Engine, alias: str) -> None:
    """Asks Django at each connect, so that sockets, TLS and short-lived passwords all apply."""

    @sa.event.listens_for(engine, "do_connect")
    def connect(dialect: Any, record: Any, args: Any, ours: dict[str, Any]) -> Any:
        theirs = connections[alias].get_connection_params()
        params = ours | {name: theirs[name] for name in theirs.keys() - _FOR_THE_ORM}
        if "client_flag" in ours:
            params["client_flag"] |= ours["client_flag"]
        if "db" in params and "database" in params:
            del params["db"]
        if "passwd" in params and "password" in params:
            del params["passwd"]
        driver = dialect.connect(*args, **params)
        if role := connections.settings[alias]["OPTIONS"].get("assume_role"):
            driver.execute("SELECT set_config('role', %s, false)", [role])
            driver.commit()
        return driver
