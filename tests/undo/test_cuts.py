"""An order is ended in each way at each point, and is cut again at each point of its undos."""

import pytest

import tenure
from tenure._model.outcome import WORKER_LOST, AttemptOutcome
from tests.undo.support import assert_all_undone, calls, settle

ENDS = {"failed": "failed", "cancelled": "cancelled", "forced": "cancelled", "late": "timed_out"}


def trial(sandbox, jobs, how, first, second):
    """Cuts at two points, and ends the order at the first. Returns how many points it passed."""
    worker, passed, ended = sandbox._sandbox._worker, [], False

    def cut_at(point):
        passed.append(point)
        return len(passed) - 1 in (first, second)

    worker.cut_at = cut_at
    worker.after_cut = AttemptOutcome("failed", "failure") if how == "failed" else WORKER_LOST
    run = jobs.order.using(deadline=100).start(then="wait")
    while not (run := run.refresh()).finished_at:
        with pytest.raises(tenure.AlreadyRunning):
            jobs.order.start()
        if run.status == "needs_review":
            assert any(effect.state == "in_doubt" for effect in run.effects())
            assert how == "failed" or run.reason == "undo_failed"  # `verify` settles the charge.
            settle(sandbox, run) if run.ending else run.recover("fail", by="ana")
        elif len(passed) > first and not ended:
            ended, worker.after_cut = True, WORKER_LOST
            if how == "late":
                sandbox.advance(101)
                worker.catch_up()
            elif how != "failed":
                run.cancel(force=how == "forced")
        else:
            assert run.ending == (ENDS[how] if ended else None)
            assert worker.work_next()
            worker.after_cut = WORKER_LOST
    assert run.status == ENDS[how]
    assert_all_undone(sandbox, run)
    return len(passed), calls(sandbox, run)


@pytest.mark.slow
@pytest.mark.parametrize("how", ENDS)
def test_each_thing_that_was_done_is_undone_once(sandbox, jobs, how, full_size):
    last = 8  # before a wait: `reserve` and `charge` are done, and the wait is recorded
    for first in range(last + 1):
        points, seen = trial(sandbox, jobs, how, first, None)
        for second in range(first + 1, points):
            # Each end meets every second cut once all is done. Before that, the ends take turns.
            its_turn = first == last or (first + second) % len(ENDS) == list(ENDS).index(how)
            if its_turn and (full_size or (first, how) == (last, "cancelled")):
                trial(sandbox, jobs, how, first, second)
    assert seen == ["charge", "refund charge-id", "release shelf"]
