"""Makes a used database as good as a newly migrated one, which costs far less than a copy.

It is dropped instead if its schema or settings have changed, or if the test has left a thread
running, which might come back to it.
"""

import re
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from tests.support.servers import Postgres, Server, name_in
from tests.support.templates import migrated_on

_FEW_ROWS = 100
"""With more, a table is rebuilt, so that its size and statistics do not sway a query's plan."""

_POSTGRES_SHAPE = """
    SELECT concat_ws(' ', oid::regclass, relkind, relowner, relacl, reloptions, relrowsecurity)
      FROM pg_class WHERE oid >= 16384 AND relnamespace <> 'pg_toast'::regnamespace
    UNION ALL SELECT concat_ws(' ', attrelid::regclass, attname, atttypid, attnotnull, atthasdef)
      FROM pg_attribute WHERE attrelid >= 16384 AND attnum > 0
    UNION ALL SELECT concat_ws(' ', oid, conname) FROM pg_constraint WHERE oid >= 16384
    UNION ALL SELECT concat_ws(' ', nspname, nspacl) FROM pg_namespace WHERE nspname !~ '^pg_'
    UNION ALL SELECT tgname::text FROM pg_trigger
    UNION ALL SELECT proname::text FROM pg_proc WHERE oid >= 16384
    UNION ALL SELECT typname::text FROM pg_type WHERE oid >= 16384
    UNION ALL SELECT 'analysed' FROM pg_statistic WHERE starelid >= 16384
    UNION ALL SELECT concat_ws(' ', datdba, datacl, datconnlimit, encoding, setconfig)
      FROM pg_database LEFT JOIN pg_db_role_setting ON setdatabase = oid
      WHERE datname = current_database()
    ORDER BY 1
"""
_END_OTHERS = """
    SELECT pg_terminate_backend(pid) FROM pg_stat_activity
    WHERE datname = current_database() AND pid <> pg_backend_pid()
"""
_INNODB_EXTRAS = """
    SELECT 1 FROM information_schema.triggers WHERE event_object_schema = DATABASE()
    UNION ALL SELECT 1 FROM information_schema.routines WHERE routine_schema = DATABASE()
    UNION ALL SELECT 1 FROM information_schema.views WHERE table_schema = DATABASE()
"""


class Recycler:
    """Lends one process the migrated databases of one server."""

    def __init__(self, server: Server) -> None:
        self._server = server
        self._kind = _OnPostgres if isinstance(self._server, Postgres) else _OnInnoDB
        self._spare: tuple[str, _OnPostgres | _OnInnoDB] | None = None

    @contextmanager
    def lend(self) -> Iterator[str]:
        spare, self._spare = self._spare, None
        if spare is None:
            name = name_in(migrated_on(self._server))
            spare = name, self._kind(self._server, name)
        name, original = spare
        threads = set(threading.enumerate())
        yield self._server.url_of(name)
        if all(map(_is_harmless, set(threading.enumerate()) - threads)) and original.restore():
            self._spare = spare
        else:
            self._server.drop_database(self._server.url_of(name))

    def close(self) -> None:
        if self._spare:
            self._server.drop_database(self._server.url_of(self._spare[0]))


def _is_harmless(thread: threading.Thread) -> bool:
    """Two of Tenure's threads only close connections, and one ends by itself after a commit."""
    if thread.name == "tenure-announcer":
        thread.join(1)
    return thread.name in ("tenure-pool", "tenure-watchdog") or thread not in threading.enumerate()


class _OnPostgres:
    """Remembers how a new database was."""

    def __init__(self, server: Any, name: str) -> None:
        self._server, self._name = server, name
        with server.admin(name) as db:
            self._shape = db.execute(_POSTGRES_SHAPE).fetchall()
            self._rows = {
                table: db.execute(f"SELECT json_agg(t)::text FROM {table} t").fetchone()[0]
                for table in self._tables(db)
            }

    def restore(self) -> bool:
        with self._server.admin(self._name) as db:
            while db.execute(_END_OTHERS).fetchall():
                time.sleep(0.002)
            db.execute("SET default_transaction_read_only = off")
            tables = self._tables(db)
            if foreign := [table for table in tables if table not in self._rows]:
                db.execute(f"DROP TABLE {', '.join(foreign)} CASCADE")
            if db.execute(_POSTGRES_SHAPE).fetchall() != self._shape:
                return False
            used = [table for table, rows in self._rows.items() if rows or tables[table]]
            db.execute(f"TRUNCATE {', '.join(used)} RESTART IDENTITY")
            for table, rows in self._rows.items():
                if rows:
                    source = f"json_populate_recordset(NULL::{table}, %s)"
                    db.execute(f"INSERT INTO {table} SELECT * FROM {source}", [rows])
            db.execute("SELECT pg_stat_reset()")  # or autovacuum would count earlier tests' rows
        return True

    @staticmethod
    def _tables(db: Any) -> dict[str, int]:
        """With their sizes."""
        query = "SELECT oid::regclass::text, pg_relation_size(oid) FROM pg_class"
        where = "relkind = 'r' AND relnamespace = to_regnamespace('public')"
        return dict(db.execute(f"{query} WHERE {where}").fetchall())


class _OnInnoDB:
    """Remembers how a new database was."""

    def __init__(self, server: Any, name: str) -> None:
        self._server, self._name = server, name
        with server.admin() as db, db.cursor() as cursor:
            db.select_db(name)
            tables = [table for (table,) in _rows(cursor, "SHOW TABLES")]
            self._shapes = {table: _definition(cursor, table) for table in tables}
            self._rows = {table: _rows(cursor, f"SELECT * FROM {table}") for table in tables}

    def restore(self) -> bool:
        self._server.end_connections(self._name)
        with self._server.admin() as db, db.cursor() as cursor:
            db.select_db(self._name)
            tables = {table for (table,) in _rows(cursor, "SHOW TABLES")}
            if not tables.issuperset(self._shapes) or _rows(cursor, _INNODB_EXTRAS):
                return False
            if foreign := tables.difference(self._shapes):
                cursor.execute("SET foreign_key_checks = 0")
                cursor.execute(f"DROP TABLE `{'`, `'.join(foreign)}`")
            return all(self._restore_table(cursor, table) for table in self._shapes)

    def _restore_table(self, cursor: Any, table: str) -> bool:
        shape, counted = re.subn(r" AUTO_INCREMENT=\d+", "", _definition(cursor, table))
        if shape != self._shapes[table]:
            return False
        if counted or cursor.execute(f"DELETE FROM {table} LIMIT {_FEW_ROWS}") == _FEW_ROWS:
            cursor.execute(f"TRUNCATE {table}")
        for row in self._rows[table]:
            cursor.execute(f"INSERT INTO {table} VALUES %s", [row])
        return True


def _definition(cursor: Any, table: str) -> str:
    return _rows(cursor, f"SHOW CREATE TABLE {table}")[0][1]


def _rows(cursor: Any, query: str) -> Any:
    cursor.execute(query)
    return cursor.fetchall()
