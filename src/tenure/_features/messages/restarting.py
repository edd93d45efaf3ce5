"""`ctx.restart`, and finding the runs that should call it.

`_runs/ending/restarts.py` has what the store does at a restart.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import Any, NoReturn

import sqlalchemy as sa

from tenure._attempt.attempt import Attempt
from tenure._attempt.journal.steps import Steps
from tenure._db.connection import StoreConnection
from tenure._db.schema import runs, slow_replays
from tenure._features.monitoring.diagnoses import Diagnosis, Fleet
from tenure._features.monitoring.wording import span
from tenure._features.waits.waiter import enclosing
from tenure._model.outcome import AttemptOutcome
from tenure._model.states import HELD
from tenure._runs.ending import restarts
from tenure._util.units import SECOND
from tenure.errors import Misuse


def restart(attempt: Attempt, args: tuple[Any, ...], kwargs: Mapping[str, Any]) -> NoReturn:
    if within := enclosing(attempt):
        raise Misuse(f"ctx.restart cannot be used inside {within}. Move it after.")
    _, arguments = attempt.job.arguments.check(args, kwargs)
    attempt.check()
    attempt.let_effects_finish(attempt.job.grace)
    if steps := Steps.find(attempt):
        steps.verify_caught(returned=True)
    attempt.before_record()
    if obstacle := attempt.read(restarts.obstacle, attempt.run_id):
        raise Misuse(obstacle)
    for extension in attempt.extensions.values():
        extension.before_end(None)
    raise attempt.abort(AttemptOutcome("restarted", arguments=arguments))


def diagnose_slow_replays(db: StoreConnection, fleet: Fleet, most: int) -> Iterator[Diagnosis]:
    """For `doctor`: the active runs whose latest replay was slow."""
    # A held run's latest replay may still be under way, so the one before it counts too.
    latest = runs.c.attempt - sa.case((runs.c.status.in_(HELD), 1), else_=0)
    query = sa.select(runs.c.id, runs.c.job, slow_replays.c.took)
    query = query.join_from(slow_replays, runs, runs.c.id == slow_replays.c.run_id)
    query = query.where(runs.c.finished_at.is_(None), slow_replays.c.attempt >= latest)
    for run in db.rows(query.order_by(slow_replays.c.run_id).limit(most)):
        yield Diagnosis(
            f"Run {run.id} of {run.job} took {span(run.took / SECOND)} to replay its past, and "
            "does that whenever it is woken.",
            f"tenure show {run.id} --records  # call ctx.restart, or move slow code into a step",
            run_id=run.id,
        )
