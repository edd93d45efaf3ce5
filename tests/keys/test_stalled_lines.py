"""Lines whose holder was ended by the first release, which knew nothing of them."""

import pytest

from tenure._features.waits.sweep import Sweep
from tests.keys.support import begin, states


def end_as_the_release_does(sandbox, run):
    sandbox.sql(
        "UPDATE tenure_runs SET status = 'completed', active_key = NULL, ready = 0 WHERE id = :id",
        id=run.id,
    )


@pytest.mark.contract
def test_a_line_waits_for_a_run_that_an_old_process_slipped_in(sandbox, sync, ran):
    holder, waiting = sync.using(if_running="queue").start_many([{}, {"n": 1}])
    end_as_the_release_does(sandbox, begin(holder))
    intruder = sync.start(shop="elsewhere")
    ((key,),) = sandbox.sql("SELECT key_hash FROM tenure_lines")
    sandbox.sql(
        "UPDATE tenure_runs SET key_hash = :key, active_key = :key WHERE id = :id",
        key=key,
        id=intruder.id,
    )
    assert Sweep(sandbox.app._runtime.database).run() == 1
    assert states(waiting) == ["waiting"]
    intruder.cancel()
    assert states(waiting) == ["pending"]


@pytest.mark.contract
def test_the_sweep_reaches_stalled_lines_behind_a_long_one(sandbox, sync, monkeypatch):
    monkeypatch.setattr("tenure._features.keys.settling.PAGE", 3)
    calls = [{"shop": shop} for shop in "abcd" for _ in range(6)]
    runs = sync.using(if_running="queue").start_many(calls)
    sweep = Sweep(sandbox.app._runtime.database)
    assert sweep.run() == 0
    for holder in runs[::6]:
        end_as_the_release_does(sandbox, holder)
    assert sweep.run() == 4
    assert states(*runs[1::6]) == ["pending"] * 4
