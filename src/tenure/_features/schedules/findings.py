"""What `doctor` finds wrong with schedules: each fault as a problem and its remedy."""

from __future__ import annotations

import shlex
from collections.abc import Iterator

from tenure._db.connection import StoreConnection
from tenure._features.monitoring.diagnoses import Diagnosis, Fleet, command, span
from tenure._features.schedules import declared, stored
from tenure._features.schedules.ticks import KEEPS_FAILING, UNSTARTABLE, TickLog
from tenure._model.ids import first_id_at
from tenure._runs.reading import reads
from tenure._util.units import SECOND, stamp

_LATE = 60 * SECOND
_ANY_TIME = 2**62


def faults(db: StoreConnection, fleet: Fleet, most: int) -> Iterator[Diagnosis]:
    yield from _in_code(db, fleet)
    yield from _failing(db, most)
    for row in stored.broken(db, most):
        yield Diagnosis(
            f"The schedule {row.id} skipped its last tick, since {row.skip_reason}",
            command("schedule pause", row.id) + "  # or save it again, with arguments that fit",
        )
    for job, earliest in stored.earliest_by_job(db).items():
        if _is_unknown(fleet, job):
            for row in stored.due_before(db, job, _ANY_TIME, most):
                yield Diagnosis(
                    f"The schedule {row.id} does not fire: no live worker knows the job {job}.",
                    command("schedule delete", row.id) + "  # if it is gone; else start its worker",
                )
        elif fleet.now - earliest > _LATE:
            for row in stored.due_before(db, job, fleet.now - _LATE, most):
                late = _lateness(fleet, row.next_tick or earliest)
                queue = f" --queue={shlex.quote(row.queue)}" if row.queue else ""
                yield Diagnosis(f"The schedule {row.id} of {job} {late}.", f"tenure worker{queue}")


def _in_code(db: StoreConnection, fleet: Fleet) -> Iterator[Diagnosis]:
    for row in declared.listing(db):
        if row.paused:
            continue
        subject = f"The schedule of {row.job} ({row.expression})"
        forget = f"tenure doctor --forget-schedule={shlex.quote(row.job)}"
        next_tick = stamp(row.next_tick, "tick")
        if _is_unknown(fleet, row.job):
            problem = f"{subject} does not fire: no live worker knows that job."
            yield Diagnosis(problem, f"{forget}  # if it is gone; else start its worker")
        elif fleet.now - next_tick > _LATE:
            problem = f"{subject} {_lateness(fleet, next_tick)}."
            yield Diagnosis(problem, f"tenure worker  # or, if it is gone: {forget}")
        elif row.skip_reason == UNSTARTABLE and _no_run_since_the_skip(row):
            problem = f"{subject} skipped its last tick: {row.skip_reason}."
            yield Diagnosis(problem, command("start", row.job) + "  # shows the error")


def _failing(db: StoreConnection, most: int) -> Iterator[Diagnosis]:
    logs: dict[str, TickLog] = {
        name: state
        for name, state in declared.states(db).items()
        if state.name == name and not state.paused and state.failed_before
    }
    logs |= {row.id: row for row in stored.failing(db, most)}
    ids = [log.last_run for log in logs.values() if log.last_run]
    last_runs = {record.row.id: record for record in reads.many(db, ids)} if ids else {}
    for name, log in logs.items():
        if (last := last_runs.get(log.last_run or "")) is None or last.rerun_as:
            continue
        if (count := log.failures_in_a_row(last.row.status)) >= KEEPS_FAILING:
            yield Diagnosis(
                f"The schedule {name} keeps failing: {count:,} runs in a row have.",
                f"tenure show {last.row.id} --diagnostics  # or: {command('schedule pause', name)}",
            )


def _no_run_since_the_skip(row: declared.Listed) -> bool:
    """A key function that hangs is given up only after later ticks have come."""
    if row.last_skipped is None or row.last_skipped == row.last_tick:
        return True
    return (row.last_run or "") < first_id_at(stamp(row.last_skipped, "tick"))


def _is_unknown(fleet: Fleet, job: str) -> bool:
    return bool(fleet.live) and not any(job in worker.jobs for worker in fleet.live)


def _lateness(fleet: Fleet, tick: int) -> str:
    why = "no live worker fires it" if fleet.live else "no worker is alive"
    return f"is {span((fleet.now - tick) / SECOND)} late: {why}"
