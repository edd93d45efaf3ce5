"""How Tenure's own connections reach the database that Django's settings describe."""

from __future__ import annotations

import contextlib
from os import PathLike
from typing import Any
from urllib.parse import unquote, urlsplit

import sqlalchemy as sa
from django.core.exceptions import ImproperlyConfigured
from django.db import connections

# These shape values and cursors for the ORM. All other parameters say how to connect.
_FOR_THE_ORM = ("conv", "context", "cursor_factory", "cursorclass", "prepare_threshold")
_WHERE_MYSQL_IS = ("unix_socket", "read_default_file")


def url_of(connection: Any) -> sa.URL:
    """Names the database. `connect_like_django` supplies the rest of what a connection needs."""
    if connection.vendor == "postgresql":
        return _postgres(connection)
    if connection.vendor == "mysql":
        return _mysql(connection)
    if connection.vendor != "sqlite":
        raise ImproperlyConfigured(
            "Tenure runs on PostgreSQL, MySQL, MariaDB and SQLite, "
            f"and DATABASES[{connection.alias!r}] is none of them."
        )
    name = str(connection.settings_dict["NAME"])
    path = unquote(urlsplit(name).path) if name.startswith("file:") else name
    return sa.URL.create("sqlite", database=path)


def _postgres(connection: Any) -> sa.URL:
    if connection.Database.__name__ != "psycopg":
        raise ImproperlyConfigured("Tenure needs psycopg 3. Install its `postgres` extra.")
    given = _texts(connection.get_connection_params())
    user, password, name = (given.pop(key, None) for key in ("user", "password", "dbname"))
    if "port" in given and "," not in given["port"]:
        # libpq takes one port for several hosts, and SQLAlchemy does not.
        given["port"] = ",".join([given["port"]] * (given.get("host", "").count(",") + 1))
    return sa.URL.create("postgresql", user, password, database=name, query=given)


def _mysql(connection: Any) -> sa.URL:
    # The driver that Django uses, so that OPTIONS fit it and errors are of one family.
    driver = "pymysql" if connection.Database.__name__ == "pymysql" else "mysqldb"
    params = connection.get_connection_params()
    given = _texts(params)
    query = {key: text for key, text in given.items() if key in _WHERE_MYSQL_IS}
    user, password, host, name = map(given.get, ("user", "password", "host", "database"))
    return sa.URL.create(f"mysql+{driver}", user, password, host, params.get("port"), name, query)


def _texts(params: dict[str, Any]) -> dict[str, str]:
    plain = params.keys() - _FOR_THE_ORM
    return {key: str(params[key]) for key in plain if isinstance(params[key], str | int | PathLike)}


def connect_like_django(engine: sa.Engine, alias: str) -> None:
    """Asks Django at each connect, so that sockets, TLS and short-lived passwords all apply."""

    @sa.event.listens_for(engine, "do_connect")
    def connect(dialect: Any, record: Any, args: Any, ours: dict[str, Any]) -> None:
        theirs = connections[alias].get_connection_params()
        flags = ours.get("client_flag", 0)
        ours.update({name: theirs[name] for name in theirs.keys() - _FOR_THE_ORM})
        if flags:
            ours["client_flag"] |= flags
        if "db" in ours and "database" in ours:
            del ours["db"]
        if "passwd" in ours and "password" in ours:
            del ours["passwd"]

    if role := connections.settings[alias]["OPTIONS"].get("assume_role"):

        @sa.event.listens_for(engine, "connect", insert=True)
        def assume_role(driver: Any, record: Any) -> None:
            with contextlib.closing(driver.cursor()) as cursor:
                cursor.execute("SELECT set_config('role', %s, false)", [role])
            driver.commit()
