from urllib.parse import urlsplit

import pytest

import tenure

everywhere = pytest.mark.databases("sqlite", "postgres", "pgbouncer", "mysql", "mariadb")
on_servers = pytest.mark.databases("postgres", "pgbouncer", "mysql", "mariadb")
on_postgres = pytest.mark.databases("postgres", "pgbouncer")


def is_free(app, name, timeout=0):
    try:
        with app.lock(name, timeout=timeout):
            return True
    except tenure.Busy:
        return False


def admin(database, *statements):
    """Runs SQL as the superuser. `{db}` is the test's database."""
    server = getattr(database.server, "postgres", database.server)
    with server.admin() as connection, connection.cursor() as cursor:
        for statement in statements:
            cursor.execute(statement.format(db=urlsplit(database.url).path[1:]))
        return cursor.fetchall() if cursor.description else None
