"""What `doctor` finds wrong with schedules: each fault as a problem and its remedy."""

from __future__ import annotations

import shlex
from collections.abc import Iterator

import sqlalchemy as sa

from tenure._db.connection import StoreConnection
from tenure._db.schema import SCHEDULE_FIRES, schedules
from tenure._features.monitoring.diagnoses import Diagnosis, Fleet
from tenure._features.monitoring.wording import command, span
from tenure._features.schedules import table
from tenure._features.schedules.table import KEEPS_FAILING, ScheduleRow
from tenure._model.ids import first_id_at
from tenure._runs.reading import reads
from tenure._util.units import SECOND

_LATE = 60 * SECOND


def faults(db: StoreConnection, fleet: Fleet, most: int) -> Iterator[Diagnosis]:
    yield from _failing(db, most)
    yield from _broken(db, most)
    yield from _not_firing(db, fleet, most)


def _failing(db: StoreConnection, most: int) -> Iterator[Diagnosis]:
    failed = schedules.c.failed_before
    found = table.select(
        db, SCHEDULE_FIRES, failed >= KEEPS_FAILING - 1, order=[failed.desc()], limit=most
    )
    ids = [row.last_run for row in found if row.last_run]
    last_runs = {record.row.id: record for record in reads.many(db, ids)} if ids else {}
    for row in found:
        if (last := last_runs.get(row.last_run or "")) is None or last.rerun_as:
            continue
        if (count := row.failures_in_a_row(last.row.status)) >= KEEPS_FAILING:
            pause = command("schedule pause", row.id)
            yield Diagnosis(
                f"The schedule {row.id} keeps failing: {count:,} runs in a row have.",
                f"tenure show {last.row.id} --diagnostics  # or: {pause}",
            )


def _broken(db: StoreConnection, most: int) -> Iterator[Diagnosis]:
    for row in table.select(db, SCHEDULE_FIRES, schedules.c.broken == 1, limit=most):
        if _has_run_since_the_skip(row):
            continue
        if row.in_code:
            remedy = command("start", row.job) + "  # shows the error"
        else:
            pause = command("schedule pause", row.id)
            remedy = f"{pause}  # or save it again, with arguments that fit"
        yield Diagnosis(f"{_subject(row)} skipped its last tick, since {row.skip_reason}", remedy)


def _has_run_since_the_skip(row: ScheduleRow) -> bool:
    """A skip can be noted after later ticks have run, if its key function hung for that long."""
    if row.last_skipped is None or row.last_skipped >= (row.last_tick or 0):
        return False
    return (row.last_run or "") >= first_id_at(row.last_skipped)


def _not_firing(db: StoreConnection, fleet: Fleet, most: int) -> Iterator[Diagnosis]:
    job, next_tick = schedules.c.job, schedules.c.next_tick
    earliest = (
        sa.select(job, sa.func.min(next_tick)).where(SCHEDULE_FIRES).group_by(job).order_by(job)
    )
    for name, tick in db.rows(earliest):
        if fleet.live and not any(name in worker.jobs for worker in fleet.live):
            for row in table.select(db, SCHEDULE_FIRES, job == name, order=[next_tick], limit=most):
                yield Diagnosis(
                    f"{_subject(row)} does not fire: no live worker knows the job {name}.",
                    f"{_removal(row)}  # if it is gone; else start its worker",
                )
        elif fleet.now - tick > _LATE:
            late = job == name, next_tick < fleet.now - _LATE
            for row in table.select(db, SCHEDULE_FIRES, *late, order=[next_tick], limit=most):
                yield _late(row, fleet)


def _late(row: ScheduleRow, fleet: Fleet) -> Diagnosis:
    why = "no live worker fires it" if fleet.live else "no worker is alive"
    lateness = f"is {span((fleet.now - (row.next_tick or 0)) / SECOND)} late: {why}."
    if row.in_code:
        remedy = f"tenure worker  # or, if it is gone: {_removal(row)}"
        return Diagnosis(f"{_subject(row)} {lateness}", remedy)
    queue = f" --queue={shlex.quote(row.queue)}" if row.queue else ""
    return Diagnosis(f"{_subject(row)} of {row.job} {lateness}", f"tenure worker{queue}")


def _subject(row: ScheduleRow) -> str:
    if row.in_code:
        return f"The schedule of {row.job} ({row.expression})"
    return f"The schedule {row.id}"


def _removal(row: ScheduleRow) -> str:
    if row.in_code:
        return f"tenure doctor --forget-schedule={shlex.quote(row.job)}"
    return command("schedule delete", row.id)
