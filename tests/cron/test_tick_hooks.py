"""Ticks that need the app's code: `on_start`, or a key function."""

import json

import pytest

from tenure._features.monitoring.doctor import examine
from tenure._features.schedules.scheduler import Scheduler
from tenure._runs import workers

YEAR = 366 * 86400


@pytest.fixture(params=["in code", "stored"])
def declare(sandbox, request):
    """Declares a job with a yearly schedule, whose id is `yearly`."""

    def declare(**options):
        cron = "@yearly" if request.param == "in code" else None
        job = sandbox.app.job(
            lambda ctx: None, name="yearly", cron=cron, on_interrupt="fail", **options
        )
        if cron is None:
            job.schedule("yearly", cron="@yearly")
        sandbox.work()
        sandbox.advance(YEAR)
        return job

    return declare


def supervise(app):
    Scheduler(app._runtime, ()).tick()


def test_a_tick_passes_through_on_start_outside_the_supervisor(sandbox, declare):
    causes = []

    @sandbox.app.on_start
    def note(start):
        causes.append(start.cause)
        start.tags.add("seen")

    declare()
    supervise(sandbox.app)
    assert causes == []
    (run,) = sandbox.work()
    assert (causes, run.tags, run.due_at.timetuple()[1:6]) == (["tick"], ("seen",), (1, 1, 0, 0, 0))
    assert sandbox.app.get_schedule("yearly").last_run == run.id


def test_a_key_function_is_called_outside_the_supervisor(sandbox, declare):
    calls = []
    declare(key=lambda: calls.append(1) or "mine")
    calls.clear()
    supervise(sandbox.app)
    assert calls == []
    assert [run.key for run in sandbox.work()] == ["mine"]


def test_a_refusal_skips_the_tick_and_is_no_fault(sandbox, declare):
    sandbox.app.on_start(lambda start: 1 / 0)
    declare()
    assert sandbox.work() == sandbox.app.runs() == examine(sandbox.app) == []
    assert "refused it: ZeroDivisionError" in sandbox.app.get_schedule("yearly")._row.skip_reason


def test_a_key_function_that_fails_is_a_fault(sandbox, declare):
    keys = ["fine when it is saved"]
    declare(key=lambda: keys[0])
    keys.clear()
    assert sandbox.work() == []
    assert [finding.kind for finding in examine(sandbox.app)] == ["schedule"]


@pytest.mark.contract
def test_a_hidden_run_that_is_tried_again_fires_its_tick_once(sandbox, declare):
    sandbox.app.on_start(lambda start: None)
    declare()
    sandbox.work()
    sandbox.sql(
        "UPDATE tenure_runs SET status = 'pending', ready = 1, finished_at = NULL "
        "WHERE job = 'tenure:tick:yearly'"
    )
    sandbox.work()
    assert {run.attempt for run in sandbox.app.runs(job="tenure:tick:yearly")} == {2}
    assert len(sandbox.app.runs()) == len(sandbox.app.runs(job="tenure:tick:yearly"))


def test_a_pause_stops_a_tick_that_still_waits_for_its_runner(sandbox, declare):
    sandbox.app.on_start(lambda start: None)
    declare()
    supervise(sandbox.app)
    sandbox.app.get_schedule("yearly").pause()
    assert sandbox.work() == []


@pytest.mark.parametrize("if_running", ["refuse", "join", "follow", "queue"])
def test_ticks_that_waited_for_a_slot_still_meet_the_busy_key(sandbox, declare, if_running):
    declare(key=lambda: "mine", if_running=if_running)
    for wait in (YEAR, YEAR, 1):
        supervise(sandbox.app)
        sandbox.advance(wait)
    assert len(sandbox.work()) == (3 if if_running == "queue" else 1)


def test_a_tick_still_fires_once_when_the_last_hook_has_left_the_code(sandbox, declare):
    sandbox.app.on_start(lambda start: None)
    declare()
    supervise(sandbox.app)
    sandbox.app._runtime.registry.on_start.clear()
    (run,) = sandbox.work()
    assert run.due_at.timetuple()[1:6] == (1, 1, 0, 0, 0)
    assert sandbox.app.get_schedule("yearly").last_run == run.id
    assert sandbox.work() == sandbox.app.runs(job="tenure:tick:yearly", status="pending") == []


def test_a_tick_is_left_to_a_live_worker_that_still_has_the_hook(sandbox, declare):
    sandbox.app.on_start(lambda start: None)
    declare()
    supervise(sandbox.app)
    sandbox.app._runtime.registry.on_start.clear()
    jobs = json.dumps({"tenure:tick:yearly": {"name": "tenure:tick:yearly"}})
    other = {"id": "other", "host": "h", "pid": 1, "jobs": jobs, "queues": "[]", "lease": 10**9}
    sandbox.app._runtime.database.write(workers.register, other | {"draining": 0, "fault": None})
    assert sandbox.work() == []
    sandbox.sql("DELETE FROM tenure_workers WHERE id = 'other'")
    assert len(sandbox.work()) == 1


@pytest.mark.parametrize("options", [{}, {"key": "mine", "if_running": "queue"}])
def test_ticks_that_wait_for_a_slot_count_towards_max_pending(sandbox, declare, options):
    sandbox.app.on_start(lambda start: None)
    declare(max_pending=2, **options)
    for wait in (YEAR, YEAR, YEAR, 1):
        supervise(sandbox.app)
        sandbox.advance(wait)
    assert len(sandbox.app.runs(job="tenure:tick:yearly")) == 2
    row = sandbox.app.get_schedule("yearly")._row
    assert (row.skipped, row.skip_reason) == (2, "its backlog was at max_pending")
    assert len(sandbox.work()) == 2
