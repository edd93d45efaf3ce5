"""An async job's races end the same way in each replay."""

import pytest

from tenure._attempt.journal import async_order


@pytest.fixture
def jobs(sandbox):
    return sandbox.load("outside.py", "races.py", flavour="async")


def arrive(sandbox, run, over, side):
    if over == "signals":
        run.signal(side)
    elif over == "timers":
        sandbox.advance(61 if side == "reject" else 600)
    elif over != "steps":
        sandbox.app.runs(key=side)[0].signal("vote")
    sandbox.work()


@pytest.mark.parametrize(("by", "cancel"), [("wait", False), ("as_completed", True)])
@pytest.mark.parametrize("over", ["signals", "timers", "calls", "maps", "joins", "steps"])
def test_the_winner_of_a_race_stays_the_winner(sandbox, jobs, wake, over, by, cancel):
    run = jobs.race.start(over, by, cancel)
    sandbox.work()
    arrive(sandbox, run, over, "reject"), arrive(sandbox, run, over, "approve")
    assert wake(run).result() == "reject"
    assert sandbox.signals("did") == ["old", "reject"]


@pytest.mark.parametrize("change", ["step added", "step removed"])
def test_the_winner_outlasts_a_change_of_steps_with_no_delay(
    sandbox, jobs, wake, change, monkeypatch
):
    monkeypatch.setattr(async_order, "PATIENCE", 600)
    run = sandbox.run(jobs.race, "signals")
    arrive(sandbox, run, "signals", "reject"), sandbox.release(change)
    arrive(sandbox, run, "signals", "approve")
    assert wake(run).result() == "reject"


def test_cutting_the_losing_timer_short_does_not_make_it_win(sandbox, jobs, wake):
    run = jobs.race.start("timers")
    sandbox.work(), arrive(sandbox, run, "timers", "reject"), run.wake(), sandbox.work()
    assert wake(run).result() == "reject"


def test_gathered_results_arrive_in_the_order_that_they_first_did(sandbox, jobs, wake):
    first, replayed = wake(sandbox.run(jobs.collects, 40)).result()
    assert first == replayed != sorted(first)


def test_a_task_that_is_busy_elsewhere_is_waited_for_once(sandbox, jobs, wake, monkeypatch):
    monkeypatch.setattr(async_order, "PATIENCE", 0.1)
    run = sandbox.run(jobs.beside_a_busy_task)
    sandbox.release("step removed")
    assert (wake(run).status, len(sandbox.signals("did"))) == ("completed", 20)


def test_patched_must_be_awaited(sandbox, jobs):
    run = sandbox.run(jobs.forgets_await)
    assert (run.reason, "await ctx.patched" in run.message) == ("misuse", True)
