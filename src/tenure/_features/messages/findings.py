"""What `doctor` says of messages that nobody will receive, and of runs that should restart."""

from __future__ import annotations

from collections.abc import Iterator

import sqlalchemy as sa

from tenure._db.connection import StoreConnection
from tenure._db.schema import messages, runs, slow_replays
from tenure._features.messages import inbox
from tenure._features.monitoring.diagnoses import Diagnosis, Fleet
from tenure._features.monitoring.wording import counted, span
from tenure._model.states import HELD
from tenure._util.units import SECOND


def unread(db: StoreConnection, fleet: Fleet, most: int) -> Iterator[Diagnosis]:
    each = runs.c.id, runs.c.job, runs.c.status
    query = sa.select(*each, sa.func.count().label("unread")).group_by(*each)
    query = query.join_from(messages, runs, runs.c.id == messages.c.run_id)
    # Not by the status, whose index would have the database read every ended run.
    query = query.where(runs.c.finished_at.is_not(None), ~inbox.LEFT_OVER)
    # Without this, SQLite reads every run in the order of the ids.
    query = query.where(runs.c.id.in_(sa.select(messages.c.run_id).correlate(None)))
    for run in db.rows(query.order_by(runs.c.id).limit(most)):
        left = counted(run.unread, "unread message")
        yield Diagnosis(
            f"Run {run.id} of {run.job} is {run.status}, and has {left}.",
            f"tenure rerun {run.id}  # the new run takes them; else they expire with the result",
            run_id=run.id,
        )


def slow(db: StoreConnection, fleet: Fleet, most: int) -> Iterator[Diagnosis]:
    """The active runs whose latest replay was slow. That of a held run may still be under way."""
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
