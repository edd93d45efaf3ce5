"""What a database still needs, as statements to run or to print.

On PostgreSQL and SQLite a migration is one transaction, so a crash leaves nothing to go on from.
MySQL commits each change to a table at once. There, `tenure_migration` records how many steps of
each stage are done, and how far a conversion has come, in the transaction that changes the rows.
"""

from __future__ import annotations

import time
from collections.abc import Iterator
from dataclasses import dataclass

import sqlalchemy as sa

from tenure._db.connection import StoreConnection
from tenure._db.errors import WrongSchema
from tenure._db.migrations import formats
from tenure._db.migrations.changes import Alter, Batches, Execute, RequireNoWorkers
from tenure._db.migrations.ddl import ddl_for
from tenure._db.schema import PROGRESS_TABLE, VERSION, VERSION_TABLE
from tenure._model.attempts import is_lost, presence_lock
from tenure._util.units import SECOND
from tenure.errors import InvalidArguments

_COLUMNS = ("id", "host", "pid", "lease", "beat_at")
_WORKERS = sa.Table("tenure_workers", sa.MetaData(), *(sa.Column(name) for name in _COLUMNS))
"""Has only the columns that every older format has."""

_HEADER = """\
-- Takes Tenure's tables to format {version}. Stop the workers of older formats first.
-- Run it as the tables' owner, and stop at the first error (for sqlite3, pass -bail).
-- If a statement fails, as it does when a table stays locked, print this again to get the rest.
"""


@dataclass(frozen=True)
class _Conversion:
    """A step that runs in Python, and how far the migration had come."""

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
        if self._waits_for_workers():
            # Refusing now changes nothing. A step checks again later, once no worker can start.
            _require_no_workers(self._db)
        for action in (*self._preparation(wait), *self.actions):
            if isinstance(action, str):
                self._db.sql(action)
            elif isinstance(action, _Conversion):
                self._convert(action)
            else:
                _require_no_workers(self._db)

    def script(self, wait: float) -> str:
        statements = [*self._ddl.begin, *self._preparation(wait)]
        waits_for_workers = self._waits_for_workers()
        if waits_for_workers and self._db.dialect.has_server:
            statements.append(_require_no_workers_in_sql(self._db))
        elif waits_for_workers:
            _require_no_workers(self._db)  # SQLite's workers beat in files, unseen by SQL
        for action in self.actions:
            if isinstance(action, _Conversion):
                raise InvalidArguments(
                    f"This upgrade converts the rows of {action.batches.table.name} in Python, so "
                    "it cannot be printed as SQL. Run `tenure migrate` as the tables' owner."
                )
            if isinstance(action, str):
                statements.append(action)
            elif self._db.dialect.has_server:
                statements.append(_require_no_workers_in_sql(self._db))
        body = "".join(f"\n{statement};\n" for statement in (*statements, "COMMIT"))
        return _HEADER.format(version=self._target) + body

    def blockers(self) -> str:
        return self._ddl.blockers()

    def _waits_for_workers(self) -> bool:
        return bool(self._found) and any(isinstance(a, RequireNoWorkers) for a in self.actions)

    def _preparation(self, wait: float) -> list[str]:
        return self._ddl.prepare(sorted(self._final.table_names & self._ddl.columns.keys()), wait)

    def _bookkeeping(self) -> Iterator[str]:
        if VERSION_TABLE not in self._ddl.catalog:
            yield (
                f"CREATE TABLE {VERSION_TABLE} (version_num VARCHAR(32) NOT NULL, "
                f"CONSTRAINT {VERSION_TABLE}_pkc PRIMARY KEY (version_num))"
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
            if self._found and (stage.proved_by or stage.version) <= self._found:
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
        insert = f"INSERT INTO {VERSION_TABLE} VALUES ('{self._target}')"
        return self._atomically([f"DELETE FROM {VERSION_TABLE}", insert])

    def _convert(self, conversion: _Conversion) -> None:
        db, position = self._db, conversion.position
        progress = sa.text(f"REPLACE INTO {PROGRESS_TABLE} VALUES (:stage, :steps, :position)")
        reached = {"stage": conversion.stage, "steps": conversion.steps_before}
        while True:
            if self._keeps_progress:
                db.sql("BEGIN")
            position = conversion.batches.run_one(db, position)
            if self._keeps_progress:
                if position is not None:
                    db.change(progress, **reached, position=position)
                db.sql("COMMIT")
            if position is None:
                return

    def _progress_to(self, stage: str, steps: int) -> list[str]:
        statement = f"REPLACE INTO {PROGRESS_TABLE} VALUES ('{stage}', {steps}, NULL)"
        return [statement] if self._keeps_progress else []

    def _atomically(self, statements: list[str]) -> list[str]:
        return ["BEGIN", *statements, "COMMIT"] if self._keeps_progress else statements


def _require_no_workers(db: StoreConnection) -> None:
    give_up = time.monotonic() + db.dialect.clock.intervals.absent_after + 0.5
    while alive := _live_workers(db):
        # A worker that was killed just now has lost its lock, and will soon count as dead.
        if any(alive.values()) or time.monotonic() > give_up:
            raise WrongSchema(
                "Tenure's tables cannot be upgraded while workers of an older version are alive: "
                f"{'; '.join(alive)}. Stop them, and migrate again."
            )
        time.sleep(0.1)


def _require_no_workers_in_sql(db: StoreConnection) -> str:
    """For a printed script, on a server: a statement that fails if a worker has beaten lately."""
    return (
        "-- This fails with 'more than one row' if a worker has beaten within its lease.\n"
        f"SELECT (SELECT 1 UNION ALL SELECT 1 FROM {_WORKERS.name}\n"
        f"WHERE beat_at + lease > {db.dialect.now}) AS stop_the_workers_first"
    )


def _live_workers(db: StoreConnection) -> dict[str, bool]:
    """Describes each live worker, and says whether it holds its presence lock."""
    dialect = db.dialect
    rows = db.rows(sa.select(_WORKERS, dialect.now.label("now")).order_by(_WORKERS.c.id))
    if not rows:
        return {}
    held, uptime = dialect.held(db, [presence_lock(row.id) for row in rows]), dialect.uptime(db)
    alive = {}
    for row in rows:
        name = f"{row.id} (pid {row.pid} on {row.host})"
        silent, lease = (row.now - row.beat_at) / SECOND, row.lease / SECOND
        if presence_lock(row.id) in held:
            # Even a frozen worker counts, since it may wake. But a server can take hours to notice
            # that a connection's machine has gone.
            if dialect.has_server and silent > lease:
                name += f", which is silent (if it is gone, delete its row from {_WORKERS.name})"
            alive[name] = True
        elif dialect.has_server and not is_lost(
            silent=silent,
            present=False,
            lease=lease,
            healthy_for=uptime,
            absent_after=dialect.clock.intervals.absent_after,
        ):
            alive[name] = False
    return alive
