"""Which format a database has, and bringing it up to date."""

from __future__ import annotations

import functools
import itertools
import random
import sys
import time
from collections.abc import Callable
from contextlib import closing, suppress
from typing import TYPE_CHECKING

import sqlalchemy as sa
from sqlalchemy.exc import DBAPIError

from tenure._db.connection import StoreConnection
from tenure._db.errors import WrongSchema
from tenure._db.schema import VERSION, VERSION_TABLE
from tenure._util.logs import log
from tenure.errors import Busy

if TYPE_CHECKING:
    from tenure._db.migrations.plan import Plan

_VERSIONS = sa.Table(VERSION_TABLE, sa.MetaData(), sa.Column("version_num"))

GIVE_UP_AFTER = 120.0
"""Seconds to keep trying for one lock. It is short, since no worker runs during an upgrade."""
_LOCK_WAITS = (0.2, 0.2, 0.2, 0.2, 1.5)
"""Seconds that successive tries wait for a lock. PostgreSQL's autovacuum yields only after 1 s."""
_LOG_FIRST, _LOG_EVERY = 1.0, 15.0


def stored_version(db: StoreConnection) -> str | None:
    """`None` if the database has none of Tenure's tables."""
    if not db.dialect.located:
        db.dialect.locate(db)
    if not db.dialect.has_table(db, VERSION_TABLE):
        return None
    found: str | None = db.value(sa.select(sa.func.max(_VERSIONS.c.version_num)))
    db.dialect.located |= found is not None
    return found


def wrong_schema(found: str | None) -> WrongSchema:
    if found and found > VERSION:
        return WrongSchema(
            f"The database has format {found}, and this Tenure reads {VERSION}. Upgrade Tenure."
        )
    state = f"have a format older than {VERSION}" if found else "are not in this database yet"
    command = "manage.py migrate" if "tenure.django" in sys.modules else "tenure migrate"
    return WrongSchema(f"Tenure's tables {state}. Run `{command}`, or call app.migrate().")


def script(db: StoreConnection) -> str:
    """What an upgrade would run, for someone else to run."""
    plan = _plan(db)
    return plan.script(max(_LOCK_WAITS)) if plan else "-- Tenure's tables are up to date.\n"


def upgrade_in_transaction(db: StoreConnection) -> None:
    """For a database with one writer, whose open transaction shuts out other migrations."""
    if plan := _plan(db):
        # The transaction may be a caller's, who could commit half a migration after an error.
        db.sql("SAVEPOINT tenure_migrate")
        try:
            plan.run(wait=0)
        except BaseException:
            with suppress(Exception):  # some errors have ended the whole transaction
                db.sql("ROLLBACK TO tenure_migrate")
            raise
        db.sql("RELEASE tenure_migrate")


def upgrade_on_server(connect: Callable[[], StoreConnection]) -> None:
    """`connect` gives a connection in autocommit that nobody else will use."""
    with closing(connect()) as db:
        db.statement_timeout = None
        locked, remaining = _Waiting(), None
        for wait in itertools.cycle(_LOCK_WAITS):
            # The connection that holds this lock runs the steps. So if a killed migration's last
            # statement is still running on the server, the next migration waits for it.
            others = _Waiting()
            while not db.dialect.try_migration_lock(db):
                others.pause(lambda: "Another process is migrating Tenure's tables.")
            plan = _plan(db)
            if plan is None or _run_unless_locked(db, plan, wait):
                db.sql("COMMIT")
                return
            if len(plan.actions) != remaining:
                locked, remaining = _Waiting(), len(plan.actions)
            if locked.waited >= GIVE_UP_AFTER:
                raise Busy(f"{_blocked(plan)} End it, and migrate again.")
            locked.pause(functools.partial(_blocked, plan))


def _run_unless_locked(db: StoreConnection, plan: Plan, wait: float) -> bool:
    try:
        plan.run(wait)
    except DBAPIError as error:
        if error.orig is None or db.dialect.fault(error.orig) not in ("lock", "deadlock"):
            raise
        db.sql("ROLLBACK")
        return False
    return True


def _blocked(plan: Plan) -> str:
    who = plan.blockers() or "a session that this user cannot see"
    return f"Tenure's tables are locked by an open transaction of {who}."


class _Waiting:
    def __init__(self) -> None:
        self._began = time.monotonic()
        self._log_after = _LOG_FIRST

    @property
    def waited(self) -> float:
        return time.monotonic() - self._began

    def pause(self, reason: Callable[[], str]) -> None:
        """Sleeps a little, which lets the statements that queued behind the last try go on."""
        if self.waited >= self._log_after:
            self._log_after = self.waited + _LOG_EVERY
            log.warning("%s Still trying.", reason())
        time.sleep(random.uniform(0.1, 0.2) * min(1 + self.waited, 10))


def _plan(db: StoreConnection) -> Plan | None:
    # Most processes only read the version, and need not load this.
    from tenure._db.migrations.plan import Plan

    found = stored_version(db)
    if found and found > VERSION:
        raise wrong_schema(found)
    return None if found == VERSION else Plan(db, found)
