"""How a waiting run is stored, shown, woken and ended, whatever it waits for."""

from datetime import UTC, datetime, timedelta

import pytest

import tenure
from tenure._features.monitoring import doctor
from tenure._features.waits import signals, waits
from tenure._model.attempts import AttemptRecord
from tenure._runs.ending import attempt_ends


@pytest.fixture
def job(sandbox):
    return sandbox.app.job(name="job", on_interrupt="resume", max_pending=1)(lambda ctx: "done")


def parked(sandbox, job):
    run = job.start()
    sandbox.sql("UPDATE tenure_runs SET status = 'running', ready = 0, attempt = 1, wake_at = NULL")
    outcome = waits.as_outcome([signals.SignalWait("go")])
    record = AttemptRecord(run.id, 1, "job", outcome, 0.0)
    sandbox.app._runtime.database.write(attempt_ends.record, [record])
    return run.refresh()


def test_a_waiting_run_is_stored_as_waiting(sandbox, job):
    run = parked(sandbox, job)
    assert (run.status, run.message) == ("waiting", "Waiting for the signal 'go'.")
    assert (run.history()[-1].status, run.due_at) == ("waiting", run.created_at)
    stored = sandbox.sql("SELECT status, ready, wake_at, due_at FROM tenure_runs")
    assert stored == [("waiting", 0, None, *sandbox.sql("SELECT created_at FROM tenure_runs")[0])]
    assert set(sandbox.sql("SELECT status FROM tenure_events")) == {("running",), ("waiting",)}


@pytest.mark.contract
def test_a_waiting_run_is_no_backlog(sandbox, job):
    app, run = sandbox.app, parked(sandbox, job)
    assert [finding.kind for finding in doctor.examine(app)] == []
    other = job.start()
    assert (app.runs(status="waiting"), app.runs(status="pending")) == ([run], [other.refresh()])
    assert app.runs(status=["waiting", "failed"]) == [run]
    assert (app.stats()["job"].backlog, app.stats()["job"].waiting) == (1, 1)


def test_a_signal_gives_a_waiting_run_its_place_in_the_queue_back(sandbox, job):
    run = parked(sandbox, job).signal("go", by="ana")
    assert (run.status, run.due_at) == ("pending", run.created_at)
    assert [done.result() for done in sandbox.work()] == ["done"]


def test_cancelling_a_waiting_run_ends_it_at_once(sandbox, job):
    assert parked(sandbox, job).cancel().status == "cancelled"
    assert sandbox.sql("SELECT * FROM tenure_waits") == []


def test_a_deadline_runs_while_a_run_waits(sandbox, job):
    run = parked(sandbox, job.using(deadline=datetime.now(UTC) + timedelta(hours=1)))
    sandbox.advance(3601)
    assert sandbox.work() == []
    assert (run.refresh().status, run.refresh().reason) == ("timed_out", "deadline")


def test_wake_makes_a_delayed_run_due(sandbox, job):
    run = job.using(delay=3600).start().wake(by="ana")
    assert [done.id for done in sandbox.work()] == [run.id]
    assert [(event.kind, event.by) for event in run.history()][1] == ("woken", "ana")


def test_wake_does_not_stand_in_for_a_signal(sandbox, job):
    with pytest.raises(tenure.InvalidTransition, match="the signal 'go'"):
        parked(sandbox, job).wake()
