"""What a call and a child's end cost the database, counted in statements and rows."""

import pytest

from tenure._features.children import children
from tenure._model.ids import new_ids
from tenure._runs.ending import attempt_ends
from tenure._testing.cutter import Cutter
from tests.support.round_trips import round_trips

_ROWS_READ = (
    "SELECT seq_tup_read + idx_tup_fetch FROM pg_stat_xact_user_tables "
    "WHERE relname = 'tenure_children'"
)


@pytest.mark.databases("postgres")
def test_a_call_in_a_row_takes_few_statements(sandbox, jobs, monkeypatch):
    monkeypatch.setattr(Cutter, "before_check", lambda self: None)  # A worker's beat does this.
    worker, counts = sandbox._opened()._worker, []
    jobs.calls.start(5)
    for job in ["calls", "square"] * 4:
        lane = worker._lane(job, "default")
        ((claim,),) = worker._claimer.fill({lane.number: lane}, 1)
        with round_trips() as executing:
            end = worker._execute(claim)
        with round_trips() as recording:
            attempt_ends.commit(sandbox.app._runtime.database, [end])
        counts += [len(executing), len(recording)]
    replay_and_start, park, _, end_and_wake = counts[-4:]
    assert replay_and_start <= 10
    assert park <= 8
    assert end_and_wake <= 15


@pytest.mark.databases("postgres")
@pytest.mark.parametrize("analysed", [False, True])
def test_a_look_at_a_large_map_reads_few_of_its_children(sandbox, jobs, analysed):
    database = sandbox.app._runtime.database
    ids = new_ids(20_000)
    database.write(children.add, "parent", "all", ids, 0, ())
    database.write(children.change, ids[:10_000], state="cancelled")
    if analysed:
        sandbox.sql("ANALYZE tenure_children")

    def look(db):
        before = db.sql(_ROWS_READ)[0][0]
        found = [
            children.count(db, "parent", "all", children.UNENDED, 1),
            children.count(db, "parent", "all", children.UNSUCCESSFUL, 3),
            *(len(children.to_cancel(db, "parent", name, 1, 5)) for name in ("all", None)),
        ]
        return found, db.sql(_ROWS_READ)[0][0] - before

    # Often enough for the server to settle on a prepared plan.
    for _ in range(15):
        found, rows = database.write(look)
        assert found == [1, 3, 5, 5]
        assert 0 < rows < 50
