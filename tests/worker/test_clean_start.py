"""An isolated run starts clean, whatever the run before it did to their process."""

import signal
import sys

import pytest

from tests.support.site import PATIENCE

pytestmark = pytest.mark.databases("sqlite")


def result_of(run):
    assert run.wait(PATIENCE).status == "completed", run.diagnostics()
    return run.result()


def states_after(site, jobs, changes):
    """By change, what the next run finds: its pid and its state. `None` is before them all."""
    looks = {None: jobs.look.start()}
    for what in changes:
        changed = jobs.change.start(what)
        looks[what] = jobs.look.start()
    site.worker("--concurrency", 1)
    result_of(changed)
    assert len(site.app.runs(status="failed")) == 0
    return {what: result_of(run) for what, run in looks.items()}


@pytest.mark.parametrize("flavour", ["sync", "async"])
def test_what_a_run_changes_is_put_back_in_the_same_runner(site, flavour):
    jobs = site.load("changing_the_process.py", flavour=flavour)
    found = states_after(site, jobs, jobs.RESTORED)
    for what in jobs.RESTORED:
        assert found[what] == found[None], what


def test_what_cannot_be_put_back_costs_the_runner(site):
    jobs = site.load("changing_the_process.py", flavour="sync")
    found = states_after(site, jobs, jobs.MAY_BE_FOR_GOOD)
    for what in jobs.MAY_BE_FOR_GOOD:
        assert found[what][1] == found[None][1], what
    log = site.workers[0].log
    assert "left its process's standard streams changed for good, so its runner is" in log
    assert "Traceback" not in log


def test_a_timer_that_a_run_left_does_not_kill_the_next(site):
    jobs = site.load("changing_the_process.py")
    runs = [jobs.arms_timers.start(), jobs.naps.start()]
    site.worker("--concurrency", 1)
    assert result_of(runs[0]) == result_of(runs[1])


def test_what_a_module_sets_as_a_run_imports_it_stays(site):
    (site.folder / "late_settings.py").write_text(
        "import os, signal, warnings\n"
        "warnings.simplefilter('once', BytesWarning)\n"
        "os.environ['API_KEY'] = 'from .env'\n"
        "signal.signal(signal.SIGUSR1, signal.SIG_IGN)\n"
    )
    runs = site.load("changing_the_process.py").imports_late.start_many([{}] * 2)
    site.worker("--concurrency", 1)
    first, second = map(result_of, runs)
    assert first == second
    assert list(second[1:]) == [None, "from .env", signal.SIG_IGN, []]


@pytest.mark.fresh
@pytest.mark.parametrize("job", ["speaks_alone", "speaks_in_company"])
def test_a_printed_line_is_written_at_once(site, monkeypatch, job):
    monkeypatch.delenv("PYTHONUNBUFFERED", raising=False)
    site.load("changing_the_process.py").app.jobs[job].start()
    worker = site.worker("--concurrency", 1)
    site.wait_for("spoke")
    assert "from Python\n" in worker.log
    assert "from C\n" in worker.log or sys.platform != "linux"
