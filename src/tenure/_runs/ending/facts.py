"""Reading what `decide` needs to know of locked runs."""

from __future__ import annotations

from collections.abc import Sequence

import sqlalchemy as sa

from tenure._db.connection import StoreConnection, built_once
from tenure._db.dialects.base import Dialect
from tenure._db.schema import runs
from tenure._features.children import children
from tenure._features.waits import waits
from tenure._model.hidden_runs import is_hidden
from tenure._model.outcome import Facts
from tenure._runs import records
from tenure._runs.rows import RunRow


def facts_of(db: StoreConnection, locked: Sequence[RunRow]) -> dict[str, Facts]:
    """By each run's id. Runs with children cost one query, and so do those without."""
    doubtful = records.with_doubts(db, [run.id for run in locked if not run.children])
    ids = [run.id for run in locked if run.children]
    parents = db.rows(_of_parents(db.dialect), ids=db.dialect.pack(ids)) if ids else ()
    doubtful.update(row.id for row in parents if row.in_doubt)
    live = {row.id for row in parents if row.live or row.review or row.resume}
    under_way = {row.id: row.live for row in parents if not row.review}
    ending = waits.read(db, [run.id for run in locked if run.waiting == "end"])
    return {
        run.id: Facts(
            on_interrupt=run.on_interrupt,
            cancel_asked=bool(run.cancel),
            in_doubt=run.id in doubtful,
            deaths=run.deaths,
            hook=is_hidden(run.job),
            live_children=run.id in live,
            child_under_way=under_way.get(run.id),
            outcome=ending[run.id].outcome if run.id in ending else None,
        )
        for run in locked
    }


@built_once
def _of_parents(dialect: Dialect) -> sa.Executable:
    found = (children.one_in(dialect, state).label(state) for state in children.UNENDED)
    query = sa.select(runs.c.id, records.HAS_DOUBT.label("in_doubt"), *found)
    return query.where(dialect.among(runs.c.id, "ids"))
