"""What a database still needs, as statements to run or to print.

On PostgreSQL and SQLite a migration is one transaction, so a crash leaves nothing to go on from.
MySQL commits each change to a table at once. There, `tenure_migration` records how many steps of
each stage are done, and how far a conversion has come, in the transaction that changes the rows.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

import sqlalchemy as sa

from tenure._db.connection import StoreConnection
from tenure._db.migrations import formats, older_workers
from tenure._db.migrations.ddl import ddl_for
from tenure._db.migrations.steps import Alter, Batches, Execute, RequireNoWorkers
from tenure._db.schema import PROGRESS_TABLE, REVISION_TABLE, VERSION, VERSION_TABLE
from tenure.errors import InvalidArguments

_HEADER = """\
-- Takes Tenure's tables to format {version}. Stop the workers of older formats first.
-- Run it as the tables' owner, and stop at the first error (for sqlite3, pass -bail).
-- If a statement fails, as it does when a table stays locked, print this again to get the rest.
"""


@dataclass(frozen=True)
class _Conversion:
    """A step that runs in Python, and its place in the migration."""

    batches: Batches
    stage: str
    steps_before: int
    position: str | None


_Action = str | _Conversion | RequireNoWorkers


class Plan:
    """Takes the database from the format `found` to `target`."""

    def __init__(self, db: StoreConnection, found: str | None, target: str = VERSION) -> None:
        self._db, self._found, self._target = db, found, target
        self._ddl = ddl_for(db)
        self._final, self._steps = formats.declared(self._ddl.dialect.name, target)
        self._keeps_progress = db.dialect.ddl_commits
        self._progress: dict[str, tuple[int, str | None]] = {}
        if PROGRESS_TABLE in self._ddl.catalog:
            rows = db.sql(f"SELECT stage, steps, position FROM {PROGRESS_TABLE}")
            self._progress = {stage: (steps, position) for stage, steps, position in rows}
        self.actions = [*self._bookkeeping(), *self._changes(), *self._record()]

    def run(self, wait: float) -> None:
        """Runs in the open transaction, if the database has one for DDL, and does not commit it."""
        self._refuse_early()
        for action in (*self._preparation(wait), *self.actions):
            if isinstance(action, str):
                self._db.sql(action)
            elif isinstance(action, _Conversion):
                self._convert(action)
            else:
                older_workers.require_none(self._db)

    def script(self, wait: float) -> str:
        statements = [*self._ddl.begin, *self._preparation(wait)]
        waits_for_workers = self._waits_for_workers()
        if waits_for_workers and self._db.dialect.has_server:
            statements.append(older_workers.require_none_in_sql(self._db))
        elif waits_for_workers:
            older_workers.require_none(self._db)  # SQLite's workers beat in files, unseen by SQL
        for action in self.actions:
            if isinstance(action, _Conversion):
                raise InvalidArguments(
                    f"This upgrade converts the rows of {action.batches.table.name} in Python, so "
                    "it cannot be printed as SQL. Run `tenure migrate` as the tables' owner."
                )
            if isinstance(action, str):
                statements.append(action)
            elif self._db.dialect.has_server:
                statements.append(older_workers.require_none_in_sql(self._db))
        body = "".join(f"\n{statement};\n" for statement in (*statements, "COMMIT"))
        return _HEADER.format(version=self._target) + body

    def blockers(self) -> str:
        return self._ddl.blockers()

    def _waits_for_workers(self) -> bool:
        return bool(self._found) and any(isinstance(a, RequireNoWorkers) for a in self.actions)

    def _refuse_early(self) -> None:
        """The step itself comes later, once no worker can start. This refusal changes nothing."""
        if self._waits_for_workers():
            older_workers.require_none(self._db)

    def _preparation(self, wait: float) -> list[str]:
        return self._ddl.prepare(sorted(self._final.table_names & self._ddl.columns.keys()), wait)

    def _bookkeeping(self) -> Iterator[str]:
        wanted = {VERSION_TABLE: "version_num"}
        if self._target > "0001":
            wanted[REVISION_TABLE] = "revision"
        for table, column in wanted.items():
            if table not in self._ddl.catalog:
                yield (
                    f"CREATE TABLE {table} ({column} VARCHAR(32) NOT NULL, "
                    f"CONSTRAINT {table}_pkc PRIMARY KEY ({column}))"
                )

    def _changes(self) -> Iterator[_Action]:
        if self._is_new():
            for table in self._final.tables.values():
                if table.name not in self._ddl.catalog:
                    yield from self._ddl.create_whole(table)
            return
        if self._keeps_progress and PROGRESS_TABLE not in self._ddl.catalog:
            yield (
                f"CREATE TABLE {PROGRESS_TABLE} "
                "(stage VARCHAR(32) PRIMARY KEY, steps INTEGER NOT NULL, position TEXT) "
                "ENGINE=InnoDB"
            )
        yield from self._remaining_steps()

    def _is_new(self) -> bool:
        """True also if the first migration was cut short, having made some of the final tables."""
        final, present = self._final.tables, self._ddl.columns
        return not (self._found or self._progress) and all(
            name in final and present[name] == final[name].columns.keys()
            for name in self._final.table_names & present.keys()
        )

    def _remaining_steps(self) -> Iterator[_Action]:
        # A crash may have come between the first of these steps and the record that it was done.
        unsure = self._keeps_progress
        for stage, steps in self._steps.items():
            if self._found and stage.version <= self._found:
                continue
            done, position = self._progress.get(stage.name, (0, None))
            for number, step in enumerate(steps[done:], done):
                record = self._progress_to(stage.name, number + 1)
                if isinstance(step, Alter):
                    if not ((unsure or stage.only_adds) and step.shows_in(self._ddl.catalog)):
                        yield from step.statements(self._ddl)
                elif isinstance(step, Execute):
                    yield from self._atomically([*map(self._ddl.text, step.statements), *record])
                    record = []
                elif isinstance(step, Batches):
                    yield _Conversion(step, stage.name, number, position)
                else:
                    yield step
                yield from record
                unsure, position = False, None

    def _record(self) -> list[str]:
        revisions = {stage.version for stage in self._steps} - {"0001"}
        new = sorted(version for version in revisions if version > (self._found or ""))
        return self._atomically(
            [
                f"DELETE FROM {VERSION_TABLE}",
                f"INSERT INTO {VERSION_TABLE} VALUES ('{self._final.oldest_admitted}')",
                *(f"INSERT INTO {REVISION_TABLE} VALUES ('{version}')" for version in new),
            ]
        )

    def _convert(self, conversion: _Conversion) -> None:
        db, position = self._db, conversion.position
        progress = sa.text(f"REPLACE INTO {PROGRESS_TABLE} VALUES (:stage, :steps, :position)")
        place = {"stage": conversion.stage, "steps": conversion.steps_before}
        while True:
            if self._keeps_progress:
                db.sql("BEGIN")
            position = conversion.batches.run_one(db, position)
            if self._keeps_progress:
                if position is not None:
                    db.change(progress, **place, position=position)
                db.sql("COMMIT")
            if position is None:
                return

    def _progress_to(self, stage: str, steps: int) -> list[str]:
        statement = f"REPLACE INTO {PROGRESS_TABLE} VALUES ('{stage}', {steps}, NULL)"
        return [statement] if self._keeps_progress else []

    def _atomically(self, statements: list[str]) -> list[str]:
        return ["BEGIN", *statements, "COMMIT"] if self._keeps_progress else statements
