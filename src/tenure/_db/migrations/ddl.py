"""How each database changes tables, written as text so that it can be run or printed."""

from __future__ import annotations

import abc
import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, ClassVar

import sqlalchemy as sa
from sqlalchemy.exc import DBAPIError
from sqlalchemy.schema import CreateColumn, CreateTable

from tenure._db.connection import StoreConnection
from tenure._db.dialects.postgres import identifier, literal
from tenure._db.tables import Table
from tenure.errors import InvalidArguments


class Ddl(abc.ABC):
    """Has the standard statements. Each database overrides those that it writes differently."""

    begin: ClassVar[list[str]] = []
    """Opens the transaction that holds the whole migration, where DDL can be rolled back."""

    def __init__(self, db: StoreConnection, database: str, columns: str, names: str) -> None:
        """The query `columns` lists (table, column) pairs, and `names` the indexes and checks."""
        self._db = db
        self.dialect = sa.URL.create(database).get_dialect()(paramstyle="named")  # type: ignore[call-arg]
        self.columns: dict[str, set[str]] = {}
        """The tables that the database has now."""
        self.catalog = {name for (name,) in db.sql(names)}
        """The name of each table, index and check that it has now, and each `table.column`."""
        for table, column in db.sql(columns):
            self.columns.setdefault(table, set()).add(column)
            self.catalog |= {table, f"{table}.{column}"}

    def prepare(self, tables: Sequence[str], wait: float) -> list[str]:
        """The statements that precede the steps. `wait` bounds the wait for a lock, in seconds."""
        return []

    def blockers(self) -> str:
        """Names the sessions that may keep a table locked."""
        return ""

    def text(self, element: Any) -> str:
        if isinstance(element, str):
            return element
        options = {"literal_binds": True}
        return str(element.compile(dialect=self.dialect, compile_kwargs=options)).strip()

    def create_whole(self, table: Table) -> list[str]:
        return [*self.create_table(table), *self._create_indexes(table)]

    def create_table(self, table: Table) -> list[str]:
        return [self.text(CreateTable(table.build()))]

    def rename_table(self, table: Table, to: str) -> list[str]:
        return self._alter(table, [f"RENAME TO {to}"])

    def add_columns(self, table: Table, names: Sequence[str]) -> list[str]:
        return self._alter(table, [f"ADD COLUMN {each}" for each in self._defined(table, names)])

    def drop_columns(self, table: Table, names: Sequence[str]) -> list[str]:
        return self._alter(table, [f"DROP COLUMN {self._quoted(name)}" for name in names])

    def rename_columns(self, table: Table, names: Mapping[str, str]) -> list[str]:
        return [each for rename in self._renames(names) for each in self._alter(table, [rename])]

    @abc.abstractmethod
    def alter_columns(self, table: Table, names: Sequence[str]) -> list[str]: ...

    def create_index(self, table: Table, name: str) -> list[str]:
        index = table.indexes[name]
        kind = "UNIQUE INDEX" if index.unique else "INDEX"
        where = f" WHERE {index.where}" if index.where else ""
        return [f"CREATE {kind} {name} ON {table.name} ({self._quoted(*index.columns)}){where}"]

    def drop_index(self, table: Table, name: str) -> list[str]:
        return [f"DROP INDEX {name}"]

    @abc.abstractmethod
    def rename_index(self, table: Table, name: str, to: str) -> list[str]: ...

    def change_check(self, old: Table, new: Table, name: str) -> list[str]:
        drop = [f"DROP CONSTRAINT {name}"] if name in old.checks else []
        add = [f"ADD CONSTRAINT {name} CHECK ({new.checks[name]})"] if name in new.checks else []
        return self._alter(new, drop + add)

    @abc.abstractmethod
    def change_key(self, table: Table) -> list[str]: ...

    def _alter(self, table: Table, actions: Sequence[str]) -> list[str]:
        return [f"ALTER TABLE {table.name} {', '.join(actions)}"]

    def _create_indexes(self, table: Table) -> list[str]:
        return [each for name in table.indexes for each in self.create_index(table, name)]

    def _defined(self, table: Table, names: Sequence[str]) -> list[str]:
        built = table.build()
        return [self.text(CreateColumn(built.c[name])) for name in names]

    def _renames(self, names: Mapping[str, str]) -> list[str]:
        return [f"RENAME COLUMN {self._quoted(a)} TO {self._quoted(b)}" for a, b in names.items()]

    def _quoted(self, *names: str) -> str:
        return ", ".join(map(self.dialect.identifier_preparer.quote, names))


class PostgresDdl(Ddl):
    begin: ClassVar = ["BEGIN ISOLATION LEVEL READ COMMITTED"]

    def __init__(self, db: StoreConnection) -> None:
        if (schema := db.dialect.home.schema) is None:
            raise InvalidArguments("No schema of the search_path exists. Name one: App(schema=…).")
        self._schema = schema
        namespace = f"SELECT oid FROM pg_namespace WHERE nspname = {literal(schema)}"
        self._has_schema = bool(db.sql(namespace))
        self._ours = ours = f"starts_with(relname, 'tenure_') AND relnamespace = ({namespace})"
        indexes = f"SELECT relname FROM pg_class JOIN pg_index ON indexrelid = oid WHERE {ours}"
        self._invalid = {name for (name,) in db.sql(f"{indexes} AND NOT indisvalid")}
        super().__init__(
            db,
            "postgresql",
            "SELECT relname, attname FROM pg_class JOIN pg_attribute ON attrelid = pg_class.oid "
            f"WHERE relkind = 'r' AND attnum > 0 AND NOT attisdropped AND {ours}",
            f"{indexes} AND indisvalid UNION ALL "
            f"SELECT conname FROM pg_constraint WHERE connamespace = ({namespace})",
        )

    def prepare(self, tables: Sequence[str], wait: float) -> list[str]:
        # Even with IF NOT EXISTS, this needs a right that the owner of one schema may lack.
        create = f"CREATE SCHEMA IF NOT EXISTS {identifier(self._schema)}"
        return [
            # Behind a pooler, only a setting of the transaction is sure to apply, and not to leak.
            "SELECT set_config(name, '0', true) FROM pg_settings WHERE name IN\n"
            "('statement_timeout', 'transaction_timeout', 'idle_in_transaction_session_timeout')",
            f"SET LOCAL lock_timeout = '{round(wait * 1000)}ms'",
            "SET LOCAL enable_seqscan = on",
            *([] if self._has_schema else [create]),
            f"SET LOCAL search_path TO {identifier(self._schema)}",
            # Taking all the locks first means that no work is lost to one that cannot be had.
            *([f"LOCK TABLE {', '.join(tables)}"] if tables else []),
        ]

    def blockers(self) -> str:
        sessions = self._db.sql(
            "SELECT DISTINCT pid, usename, application_name FROM pg_locks "
            "JOIN pg_stat_activity USING (pid) JOIN pg_class ON pg_class.oid = relation "
            f"WHERE granted AND database = datid AND datname = current_database() AND {self._ours}"
        )
        return ", ".join(
            f"pid {pid} ({', '.join(filter(None, names))})" for pid, *names in sessions
        )

    def create_table(self, table: Table) -> list[str]:
        options = f" WITH ({table.postgres_options})" if table.postgres_options else ""
        return [each + options for each in super().create_table(table)]

    def rename_table(self, table: Table, to: str) -> list[str]:
        # The names that PostgreSQL made from the table's do not follow it.
        return [
            *super().rename_table(table, to),
            f"ALTER INDEX {table.name}_pkey RENAME TO {to}_pkey",
            f"ALTER SEQUENCE IF EXISTS {table.name}_seq_seq RENAME TO {to}_seq_seq",
        ]

    def alter_columns(self, table: Table, names: Sequence[str]) -> list[str]:
        actions, built = [], table.build()
        compiler = self.dialect.ddl_compiler(self.dialect, CreateTable(built))
        for column in built.c[tuple(names)]:
            default = compiler.get_column_default_string(column)
            changes = (
                f"TYPE {column.type.compile(self.dialect)}",
                "DROP NOT NULL" if column.nullable else "SET NOT NULL",
                "DROP DEFAULT" if default is None else f"SET DEFAULT {default}",
            )
            actions += [f"ALTER {self._quoted(column.name)} {change}" for change in changes]
        return self._alter(table, actions)

    def create_index(self, table: Table, name: str) -> list[str]:
        # An earlier release built indexes concurrently, and a crash then left an invalid one.
        drop = self.drop_index(table, name) if name in self._invalid else []
        self._invalid.discard(name)
        return drop + super().create_index(table, name)

    def rename_index(self, table: Table, name: str, to: str) -> list[str]:
        return [f"ALTER INDEX {name} RENAME TO {to}"]

    def change_key(self, table: Table) -> list[str]:
        add = f"ADD PRIMARY KEY ({self._quoted(*table.key)})"
        return self._alter(table, [f"DROP CONSTRAINT {table.name}_pkey", add])


class MySQLDdl(Ddl):
    def __init__(self, db: StoreConnection) -> None:
        self._mariadb = "mariadb" in db.sql("SELECT VERSION()")[0][0].lower()
        ours = "table_schema = DATABASE() AND LEFT(table_name, 7) = 'tenure_'"
        super().__init__(
            db,
            "mariadb" if self._mariadb else "mysql",
            f"SELECT table_name, column_name FROM information_schema.columns WHERE {ours}",
            f"SELECT index_name FROM information_schema.statistics WHERE {ours} UNION ALL "
            f"SELECT constraint_name FROM information_schema.table_constraints WHERE {ours}",
        )

    def prepare(self, tables: Sequence[str], wait: float) -> list[str]:
        limits = ["max_execution_time"]
        if self._mariadb:
            limits = ["max_statement_time", "idle_transaction_timeout"]
            limits += ["idle_readonly_transaction_timeout", "idle_write_transaction_timeout"]
        lifted = ", ".join(f"{name} = 0" for name in (*limits, "sql_safe_updates"))
        return [f"SET SESSION autocommit = 1, lock_wait_timeout = {math.ceil(wait)}, {lifted}"]

    def blockers(self) -> str:
        # Only performance_schema knows who holds a table's lock, and it is often off or closed.
        others = (
            "SELECT id, user, host FROM information_schema.processlist "
            "WHERE id <> CONNECTION_ID() AND db = DATABASE()"
        )
        in_transaction = "id IN (SELECT trx_mysql_thread_id FROM information_schema.innodb_trx)"
        try:
            sessions = self._db.sql(f"{others} AND {in_transaction} ORDER BY time DESC LIMIT 10")
        except DBAPIError:
            # Without the PROCESS privilege, a user sees only its own connections.
            sessions = self._db.sql(f"{others} ORDER BY time DESC LIMIT 10")
        return " or ".join(f"connection {id} ({user} at {host})" for id, user, host in sessions)

    def create_whole(self, table: Table) -> list[str]:
        # One statement is atomic, and several times quicker than one for each index.
        indexes = "".join(f",\n\t{self._index(table, name)}" for name in table.indexes)
        columns = super().create_table(table)[0].removesuffix(")").rstrip()
        # The only collations that tell apart case, accents and trailing spaces.
        exact = "utf8mb4_nopad_bin" if self._mariadb else "utf8mb4_0900_bin"
        return [f"{columns}{indexes}\n) ENGINE=InnoDB CHARSET=utf8mb4 COLLATE {exact}"]

    def create_table(self, table: Table) -> list[str]:
        return self.create_whole(table)

    def rename_columns(self, table: Table, names: Mapping[str, str]) -> list[str]:
        return self._alter(table, self._renames(names))

    def alter_columns(self, table: Table, names: Sequence[str]) -> list[str]:
        return self._alter(table, [f"MODIFY {each}" for each in self._defined(table, names)])

    def create_index(self, table: Table, name: str) -> list[str]:
        return self._alter(table, [f"ADD {self._index(table, name)}"])

    def drop_index(self, table: Table, name: str) -> list[str]:
        return self._alter(table, [f"DROP INDEX {name}"])

    def rename_index(self, table: Table, name: str, to: str) -> list[str]:
        return self._alter(table, [f"RENAME INDEX {name} TO {to}"])

    def change_key(self, table: Table) -> list[str]:
        add = f"ADD PRIMARY KEY ({self._quoted(*table.key)})"
        return self._alter(table, ["DROP PRIMARY KEY", add])

    def _index(self, table: Table, name: str) -> str:
        index = table.indexes[name]
        kind = "UNIQUE INDEX" if index.unique else "INDEX"
        return f"{kind} {name} ({self._quoted(*index.columns)})"


class SQLiteDdl(Ddl):
    begin: ClassVar = ["BEGIN IMMEDIATE"]

    def __init__(self, db: StoreConnection) -> None:
        super().__init__(
            db,
            "sqlite",
            "SELECT tables.name, columns.name FROM sqlite_master AS tables, "
            "pragma_table_info(tables.name) AS columns "
            "WHERE tables.type = 'table' AND tables.name GLOB 'tenure_*'",
            "SELECT name FROM sqlite_master WHERE type = 'index'",
        )

    def alter_columns(self, table: Table, names: Sequence[str]) -> list[str]:
        return self._rebuild(table)

    def rename_index(self, table: Table, name: str, to: str) -> list[str]:
        return self.drop_index(table, name) + self.create_index(table, to)

    def change_check(self, old: Table, new: Table, name: str) -> list[str]:
        return self._rebuild(new)

    def change_key(self, table: Table) -> list[str]:
        return self._rebuild(table)

    def _alter(self, table: Table, actions: Sequence[str]) -> list[str]:
        return [f"ALTER TABLE {table.name} {action}" for action in actions]

    def _rebuild(self, table: Table) -> list[str]:
        """SQLite cannot change a constraint, so the rows move to a new table."""
        self._require_no_cascade(table)
        new, columns = replace(table, name="tenure_rebuilt"), self._quoted(*table.columns)
        users_own = self._db.sql(
            f"SELECT sql FROM sqlite_master WHERE tbl_name = '{table.name}' AND sql IS NOT NULL "
            "AND (type = 'trigger' OR type = 'index' AND name NOT GLOB 'tenure_*')"
        )
        return [
            *self.create_table(new),
            f"INSERT INTO {new.name} ({columns}) SELECT {columns} FROM {table.name}",
            f"DROP TABLE {table.name}",
            # Otherwise the rename fails if a user's view names the table that was just dropped.
            "PRAGMA legacy_alter_table = ON",
            *self.rename_table(new, table.name),
            "PRAGMA legacy_alter_table = OFF",
            *self._create_indexes(table),
            *(sql for (sql,) in users_own),
        ]

    def _require_no_cascade(self, table: Table) -> None:
        """While foreign keys are enforced, dropping a table deletes the rows that refer to it."""
        referring = self._db.sql(
            "SELECT name FROM sqlite_master, pragma_foreign_key_list(name), pragma_foreign_keys "
            f"WHERE type = 'table' AND foreign_keys AND \"table\" = '{table.name}' COLLATE NOCASE"
        )
        if referring:
            raise InvalidArguments(
                f"The upgrade rebuilds {table.name}, to which {referring[0][0]} has a foreign key. "
                "Run `tenure migrate` with a plain sqlite:/// URL, which does not enforce the key."
            )


def ddl_for(db: StoreConnection) -> Ddl:
    backend = db.dialect.url.get_backend_name()
    if backend == "postgresql":
        return PostgresDdl(db)
    return MySQLDdl(db) if backend == "mysql" else SQLiteDdl(db)
