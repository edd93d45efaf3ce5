"""A hook's run holds a copy of its subject's status, and is kept accordingly."""

import pytest

import tenure
from tenure._features import hooks
from tenure._features.monitoring.doctor import examine
from tenure._model.hidden_runs import ON_FINISH
from tenure._runs.purging import purge_batch

DAY = 86400


def declare(sandbox, **options):
    @sandbox.app.job(key="patient:{name}", **options)
    def treat(ctx, name: str):
        raise tenure.Failure(f"{name} has no cover.")

    return treat


def traces_of(sandbox, text):
    tables = ("runs", "diagnostics", "events", "records")
    return [name for name in tables if text in str(sandbox.sql(f"SELECT * FROM tenure_{name}"))]


def pass_time(sandbox, seconds):
    sandbox.advance(seconds)
    sandbox.app.purge()


def failed_hooks(sandbox):
    return [finding.run_id for finding in examine(sandbox.app) if finding.kind == "hook_failed"]


@pytest.fixture
def down(sandbox, monkeypatch):
    """The app's hook fails, for good, until this list is emptied."""
    monkeypatch.setattr(hooks.declaration(ON_FINISH), "retries", 0)

    @sandbox.app.on_finish
    def tell(run):
        if down:
            raise OSError(f"Cannot tell of {run.key}.")

    down = [True]
    return down


def test_a_hook_that_failed_on_friday_can_be_rerun_weeks_later(sandbox, down):
    sandbox.run(declare(sandbox), "Imogen")
    sandbox.work()
    for days in (3, 20):
        pass_time(sandbox, days * DAY)
        (hook,) = failed_hooks(sandbox)
    down.clear()
    again = sandbox.app.get(hook).rerun()
    assert again.id not in [run.id for run in sandbox.app.runs()]
    sandbox.work()
    assert (again.refresh().status, failed_hooks(sandbox)) == ("completed", [])
    pass_time(sandbox, 8 * DAY)
    assert traces_of(sandbox, "Imogen") == []


def test_a_failed_hook_is_still_reported_once_its_subject_is_forgotten(sandbox, down):
    sandbox.run(declare(sandbox, keep=tenure.Keep(status=60)), "Imogen")
    sandbox.work()
    assert traces_of(sandbox, "Imogen") == ["runs", "diagnostics", "events"]
    pass_time(sandbox, 61)
    assert traces_of(sandbox, "Imogen") == []
    pass_time(sandbox, 3 * DAY)
    (finding,) = (each for each in examine(sandbox.app) if each.kind == "hook_failed")
    assert "cannot be rerun" in finding.problem
    assert "tenure rerun" not in finding.remedy
    pass_time(sandbox, 5 * DAY)
    assert sandbox.sql("SELECT id FROM tenure_runs") == []


@pytest.mark.parametrize("kind", ["on_finish", "on_purge"])
def test_a_delivered_hook_keeps_nothing_past_its_subjects_status(sandbox, kind):
    heard = []
    getattr(sandbox.app, kind)(lambda run: heard.append(run.key))
    sandbox.run(declare(sandbox, keep=tenure.Keep(status=60)), "Imogen")
    sandbox.work()
    sandbox.advance(61)
    # As a worker does it, which leaves on_purge to a hidden run.
    purge_batch(sandbox.app._runtime, call_hooks=False)
    sandbox.work()
    sandbox.app.purge()
    assert (heard, traces_of(sandbox, "Imogen")) == (["patient:Imogen"], [])


def test_a_delivered_hook_goes_after_a_day_though_its_subject_stays(sandbox):
    sandbox.app.on_finish(lambda run: None)
    run = sandbox.run(declare(sandbox), "Imogen")
    sandbox.work()
    pass_time(sandbox, DAY + 1)
    assert sandbox.sql("SELECT id FROM tenure_runs") == [(run.id,)]
