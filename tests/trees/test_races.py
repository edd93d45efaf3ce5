"""Each race between a wait and what it waits for, forced by holding a transaction open."""

import contextlib
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from tenure._db.errors import CommitInDoubt
from tenure._features.children.endings import TreeRevisits
from tenure._features.waits import revisits, signals
from tenure._runs import rows
from tenure._runs.ending import attempt_ends
from tests.support.site import PATIENCE

servers = pytest.mark.databases("postgres", "mysql", "mariadb")


def executed(sandbox, run):
    """Executes an attempt of the run, and returns its end, which is still to be recorded."""
    worker = sandbox._opened()._worker
    lane = worker._lane(run.job, run.queue, run.id)
    ((claim,),) = worker._claimer.fill({lane.number: lane}, 1)
    assert claim.id == run.id
    return worker._execute(claim)


def record(sandbox, *ends):
    sandbox.app._runtime.database.write(attempt_ends.record, ends)


@contextlib.contextmanager
def uncommitted(sandbox, work, *args):
    """Does the store's `work` in a transaction that commits when the block ends."""
    done, commit = threading.Event(), threading.Event()

    def hold(db):
        work(db, *args)
        done.set()
        assert commit.wait(PATIENCE)

    with ThreadPoolExecutor(1) as thread:
        writing = thread.submit(sandbox.app._runtime.database.write, hold)
        try:
            assert done.wait(PATIENCE)
            yield
        finally:
            commit.set()
            writing.result()


def woken(sandbox, run):
    """How often the run was woken, once the listed runs have been revisited."""
    sandbox._opened()._worker.catch_up()
    return [event.kind for event in run.history()].count("woken")


@pytest.fixture(params=["joins", "maps"])
def parent(request, jobs):
    return getattr(jobs, request.param)


@pytest.mark.contract
def test_a_child_ends_between_its_parents_look_and_its_parking(sandbox, parent):
    run = parent.start(1)
    parking = executed(sandbox, run)
    record(sandbox, executed(sandbox, run.children()[0]))
    record(sandbox, parking)
    assert woken(sandbox, run) == 1


@pytest.mark.contract
@servers
def test_a_child_ends_while_its_parents_parking_is_uncommitted(sandbox, parent):
    run = parent.start(1)
    parking = executed(sandbox, run)
    end = executed(sandbox, run.children()[0])
    with uncommitted(sandbox, attempt_ends.record, [parking]):
        record(sandbox, end)
        sandbox._opened()._worker.catch_up()  # It cannot lock the parent, and must keep it listed.
    assert woken(sandbox, run) == 1


@pytest.mark.contract
@pytest.mark.parametrize("order", [list, reversed])
def test_a_child_ends_in_the_commit_that_parks_its_parent(sandbox, parent, order):
    run = parent.start(1)
    record(sandbox, *order([executed(sandbox, run), executed(sandbox, run.children()[0])]))
    assert woken(sandbox, run) == 1


def test_another_child_needs_review_between_its_parents_look_and_its_parking(sandbox, jobs):
    doubtful = sandbox.app.job(name="doubtful")(lambda ctx: ctx.effect("pay", lambda key: 1 / 0))

    @sandbox.app.job(on_interrupt="resume")
    def parent(ctx):
        ctx.start("other", doubtful), ctx.call("joined", jobs.square, 2)

    run = parent.start()
    parking = executed(sandbox, run)
    record(sandbox, executed(sandbox, sandbox.app.runs(job=doubtful)[0]))
    record(sandbox, parking)
    assert run.refresh().reason == "child_needs_review"


def test_a_deadline_passes_between_the_look_and_the_parking(sandbox, jobs):
    parent = sandbox.app.job(name="parent", on_interrupt="resume")(
        lambda ctx: ctx.call("child", jobs.square.using(deadline=3600), 2)
    )
    run = parent.using(deadline=60).start()
    parking = executed(sandbox, run)
    sandbox.advance(61), record(sandbox, parking)
    assert (woken(sandbox, run), run.refresh().reason) == (0, "deadline")


@pytest.mark.contract
@servers
@pytest.mark.parametrize("cancelled", [True, False])
def test_a_parent_ends_no_earlier_than_a_child_that_ends_while_it_is_looked_at(
    sandbox, jobs, monkeypatch, cancelled
):
    @sandbox.app.job(on_interrupt="resume")
    def parent(ctx):
        ctx.start("child", jobs.square, 2)

    run = parent.start()
    returned = executed(sandbox, run)
    (child,) = run.children()
    end = executed(sandbox, child)
    if cancelled:
        record(sandbox, returned)

    def after_the_childs_end(listed, db, now):
        monkeypatch.undo()
        with ThreadPoolExecutor(1) as thread:
            thread.submit(record, sandbox, end).result()
        listed.add(run.id, [child.id])
        return listed.next_moves(db, now)

    monkeypatch.setattr(TreeRevisits, "next_moves", after_the_childs_end)
    run.cancel() if cancelled else record(sandbox, returned)
    assert run.refresh().status == ("cancelled" if cancelled else "completed")
    assert run.refresh().finished_at >= child.refresh().finished_at


@pytest.mark.contract
@servers
def test_the_last_two_children_commit_together(sandbox, parent):
    run = parent.start(2)
    record(sandbox, executed(sandbox, run))
    first, second = (executed(sandbox, child) for child in run.children())
    with (
        uncommitted(sandbox, attempt_ends.record, [first]),
        uncommitted(sandbox, attempt_ends.record, [second]),
    ):
        assert run.refresh().status == "waiting"
    assert woken(sandbox, run) == 1


@pytest.mark.contract
def test_an_end_that_is_recorded_twice_counts_once(sandbox, jobs):
    run = jobs.maps.start(2)
    record(sandbox, executed(sandbox, run))
    end = executed(sandbox, run.children()[0])
    record(sandbox, end), record(sandbox, end)
    assert (woken(sandbox, run), run.refresh().progress.done) == (0, 1)


@pytest.mark.contract
def test_a_child_that_is_recovered_as_failed_wakes_its_parent(sandbox, parent):
    run = parent.start(1)
    record(sandbox, executed(sandbox, run))
    executed(sandbox, run.children()[0])
    run.children()[0].recover("fail", by="ana")
    assert woken(sandbox, run) == 1


@pytest.mark.contract
@servers
def test_a_cascade_comes_back_for_a_child_that_was_locked(sandbox, jobs):
    run = jobs.maps.start(2)
    record(sandbox, executed(sandbox, run))
    with uncommitted(sandbox, rows.lock, run.children()[0].id):
        assert run.cancel().status == "waiting"
    sandbox._opened()._worker.catch_up()
    assert [each.status for each in sandbox.app.runs()] == ["cancelled"] * 3


@pytest.mark.contract
@pytest.mark.parametrize("force", [False, True])
def test_a_running_child_is_asked_to_cancel_and_holds_its_parent_back(sandbox, jobs, force):
    run = jobs.calls.start(1)
    record(sandbox, executed(sandbox, run))
    end = executed(sandbox, run.children()[0])
    assert run.cancel().cancel(force=force).status == "waiting"
    kinds = [event.kind for event in run.children()[0].history()]
    assert kinds[2:] == ["cancel_requested", *["cancel_forced"] * force]
    record(sandbox, end)
    assert (run.refresh().status, run.children()[0].status) == ("cancelled", "completed")


@pytest.mark.contract
def test_a_signal_comes_between_the_look_and_the_parking(sandbox, jobs):
    run = jobs.approval.start()
    parking = executed(sandbox, run)
    run.signal("approved"), record(sandbox, parking)
    assert woken(sandbox, run) == 1


@pytest.mark.contract
@servers
def test_a_callers_signal_commits_after_the_parking_and_locks_no_run(sandbox, jobs):
    run = jobs.approval.start()
    parking = executed(sandbox, run)
    with sandbox.app.engine.begin() as db:
        run.signal("approved", connection=db)
        record(sandbox, parking)
        assert woken(sandbox, run) == 0
    assert woken(sandbox, run) == 1


@pytest.mark.contract
@servers
def test_an_uncommitted_signal_holds_up_no_other_runs_wake_up(sandbox, jobs):
    *others, run = (sandbox.run(jobs.approval) for _ in range(4))
    with sandbox.app.engine.begin() as slow:
        run.signal("approved", connection=slow)
        with sandbox.app.engine.begin() as db:
            for other in others:
                other.signal("approved", connection=db)
        assert [woken(sandbox, other) for other in others] == [1, 1, 1]


@pytest.mark.contract
@servers
def test_an_uncommitted_start_in_a_line_holds_up_no_wake_up(sandbox, jobs):
    runs = [sandbox.run(jobs.approval) for _ in range(5)]
    in_line = jobs.approval.using(key="k", if_running="queue", deadline=3600)
    with sandbox.app.engine.begin() as slow:
        in_line.using(connection=slow).start()
        with sandbox.app.engine.begin() as db:
            for run in runs:
                run.signal("approved", connection=db)
        assert [woken(sandbox, run) for run in runs] == [1] * 5


def test_a_child_that_is_purged_before_its_parent_is_revisited_wakes_it(sandbox, jobs):
    run, database = jobs.maps.start(1), sandbox.app._runtime.database
    record(sandbox, executed(sandbox, run))
    database.write(revisits.leave, {run.id: [run.children()[0].id]})
    sandbox.sql("DELETE FROM tenure_runs WHERE parent IS NOT NULL")

    assert woken(sandbox, run) == 1


@pytest.mark.contract
@servers
def test_a_signal_that_was_accepted_beats_a_timeout_before_its_commit(sandbox, jobs, monkeypatch):
    run, closing, close = sandbox.run(jobs.approval, 60), threading.Event(), signals.close
    monkeypatch.setattr(signals, "close", lambda *args: closing.set() or close(*args))
    with ThreadPoolExecutor(1) as thread, sandbox.app.engine.begin() as db:
        run.signal("approved", "in time", connection=db)
        sandbox.advance(61)
        working = thread.submit(sandbox.work)
        assert closing.wait(PATIENCE)
    assert [done.result() for done in working.result()] == ["in time"]


@pytest.mark.contract
@pytest.mark.parametrize("call", ["start", "wait_for"])
def test_a_stale_holder_starts_no_child_and_takes_no_signal(sandbox, jobs, call):
    @sandbox.app.job(on_interrupt="resume")
    def job(ctx):
        if ctx.attempt == 1:
            sandbox.app.get(ctx.run_id).signal("go", 3).recover("resume", by="ana", force=True)
            ctx.start("child", jobs.square, 1) if call == "start" else ctx.wait_for("go")
            pytest.fail("The stale holder went on.")
        return ctx.call("child", jobs.square, ctx.wait_for("go"))

    run = sandbox.run(job)
    assert (run.result(), sandbox.signals("squared")) == (9, ["3"])


@pytest.mark.contract
def test_a_start_whose_reply_was_lost_is_not_made_again(sandbox, jobs, monkeypatch):
    database, lost = sandbox.app._runtime.database, []
    write = database.write

    def lose_one_reply(work, *args):
        outcome = write(work, *args)
        if args == (False,) and not lost:
            lost.append(work)
            raise CommitInDoubt("The connection broke.")
        return outcome

    monkeypatch.setattr(database, "write", lose_one_reply)
    run = sandbox.run(jobs.maps, 2)
    assert (len(lost), run.result(), len(run.children())) == (1, [0, 1], 2)


def test_a_child_that_falls_due_as_its_parent_times_out_stays_cancelled(sandbox, jobs):
    parent = sandbox.app.job(name="parent", on_interrupt="resume")(
        lambda ctx: ctx.call("child", jobs.square.using(delay=30, deadline=3600), 2)
    )
    run = parent.using(deadline=60).start()
    sandbox.work(), sandbox.advance(61), sandbox.work()
    assert (run.refresh().status, run.children()[0].status) == ("timed_out", "cancelled")
    assert sandbox.sql("SELECT id FROM tenure_runs WHERE ready = 1 OR wake_at IS NOT NULL") == []
