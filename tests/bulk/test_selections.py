"""`app.select`."""

import subprocess
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime

import pytest

import tenure
from tests.support import warm


@pytest.fixture
def jobs(sandbox):
    return sandbox.load("invoices.py")


def outcome(result):
    return result.done, result.skipped


def cancelled(jobs, count):
    runs = jobs.send.start_many({"number": number} for number in range(count))
    jobs.app.select(job="send", status="pending").cancel()
    return runs


@pytest.mark.contract
def test_cancel_skips_what_has_ended_and_signs_each_history(sandbox, jobs):
    sandbox.run(jobs.send)
    runs = jobs.send.start_many([{}] * 1100)
    other = jobs.keyed.start(1)
    assert outcome(jobs.app.select(job=jobs.send).cancel(by="ana", note="wrong")) == (1100, 1)
    assert jobs.app.select(status="cancelled").count() == 1100
    last = runs[7].history()[-1]
    assert (last.kind, last.by, last.note) == ("cancelled", "ana", "wrong")
    assert other.refresh().status == "pending"


@pytest.mark.contract
def test_two_operators_rerun_each_run_once(jobs):
    runs = cancelled(jobs, 230)
    selection = jobs.app.select(status="cancelled")
    with ThreadPoolExecutor(2) as pool:
        results = list(pool.map(lambda by: selection.rerun(by=by), ["ana", "bob"]))
    assert sum(result.done for result in results) == sum(r.skipped for r in results) == 230
    again = jobs.app.runs(status="pending", limit=1000)
    assert sorted(run.rerun_of for run in again) == [run.id for run in runs]
    assert again[0].args() == jobs.app.get(again[0].rerun_of).args()
    assert [event.note for event in again[0].history()] == [None, f"Rerun from {again[0].rerun_of}"]
    assert runs[0].history()[-1].note == f"Rerun as {runs[0].refresh().rerun_as}"


def test_a_repeat_with_the_same_before_leaves_the_reruns_that_failed_too(sandbox, jobs):
    sandbox.run(jobs.send)
    first = jobs.app.select(status="failed")
    assert outcome(first.rerun()) == (1, 0)
    sandbox.work()
    assert outcome(jobs.app.select(status="failed", before=first.before).rerun()) == (0, 1)
    assert outcome(jobs.app.select(status="failed").rerun()) == (1, 1)


@pytest.mark.parametrize("future", [datetime(2999, 1, 1, tzinfo=UTC), "f" * 26])
def test_a_before_in_the_future_selects_no_later_run(sandbox, jobs, future):
    sandbox.run(jobs.send)
    selection = jobs.app.select(status="failed", before=future)
    sandbox.run(jobs.send)
    assert (selection.count(), outcome(selection.rerun())) == (1, (1, 0))
    sandbox.work()
    assert outcome(selection.rerun()) == (0, 1)


def test_a_before_in_the_future_wakes_no_run_twice(sandbox, jobs):
    jobs.flaky.using(delay=3600).start()
    selection = jobs.app.select(job="flaky", before=datetime(2999, 1, 1, tzinfo=UTC))
    assert outcome(selection.wake()) == (1, 0)
    sandbox.work()
    assert outcome(jobs.app.select(job="flaky", before=selection.before).wake()) == (0, 1)


@pytest.mark.databases("sqlite")
@pytest.mark.parametrize("before", ["yesterday", "20200101", "1700000000"])
def test_a_before_that_is_neither_an_id_nor_a_time_is_refused(jobs, before):
    with pytest.raises(tenure.InvalidArguments, match="before must be a run's id or a time"):
        jobs.app.select(job="send", before=before)


def test_a_busy_key_skips_only_its_own_run(jobs):
    for shop in (1, 1, 2, 3):
        jobs.keyed.start(shop).cancel()
    jobs.keyed.start(2)
    assert outcome(jobs.app.select(status="cancelled").rerun()) == (2, 2)
    assert sorted(run.key for run in jobs.app.runs(status="pending")) == [
        f"shop:{shop}" for shop in (1, 2, 3)
    ]


def test_a_run_whose_arguments_have_expired_is_skipped(sandbox, jobs):
    cancelled(jobs, 1)
    sandbox.advance(8 * 86400)
    cancelled(jobs, 1)
    assert outcome(jobs.app.select(job="send").rerun()) == (1, 1)


@pytest.fixture(params=["now", "a run", "a purged run"])
def before(request, sandbox, jobs):
    def before():
        if request.param == "now":
            return None
        run = jobs.keyed.start(1).cancel()
        if request.param == "a purged run":
            sandbox.sql("DELETE FROM tenure_runs WHERE job = 'keyed'")
        return run.id

    return before


def test_recover_does_no_run_twice(sandbox, jobs, before):
    run = sandbox.run(jobs.charge)
    selection = jobs.app.select(status="needs_review", before=before())
    assert outcome(selection.recover("resume", by="ana")) == (0, 1)  # its effect is in doubt
    run.resolve("card", applied=False, by="ana")
    assert outcome(selection.recover("resume", by="ana")) == (1, 0)
    assert [run.status for run in sandbox.work()] == ["needs_review"]
    assert outcome(selection.recover("fail", by="ana")) == (0, 1)
    assert outcome(jobs.app.select(job="charge").recover("fail", by="ana")) == (1, 0)


@pytest.mark.contract
def test_wake_does_no_run_twice(sandbox, jobs, before):
    run = jobs.flaky.using(delay=3600).start()
    selection = jobs.app.select(job="flaky", before=before())
    assert outcome(selection.wake(by="ana")) == (1, 0)
    sandbox.work()
    assert outcome(selection.wake(by="ana")) == (0, 1)
    assert (run.refresh().attempt, run.refresh().status) == (1, "pending")


@pytest.mark.databases("sqlite")
def test_an_action_needs_a_filter_that_exists(jobs):
    run = jobs.send.start()
    for filters in ({}, {"job": None, "tags": []}):
        with pytest.raises(tenure.InvalidArguments, match="at least one filter"):
            jobs.app.select(**filters).cancel()
    with pytest.raises(TypeError, match="no filter 'staus'"):
        jobs.app.select(job="send", staus="failed")
    assert run.refresh().status == "pending"


@pytest.mark.parametrize("resume", [False, True])
def test_one_rerun_is_safe_to_repeat_with_a_request_id(jobs, resume):
    old = jobs.keyed.start(1).cancel()
    with ThreadPoolExecutor(3) as pool:
        found = set(pool.map(lambda _: old.rerun(resume=resume, request_id="r").id, range(4)))
    assert found == {old.refresh().rerun_as}
    assert [event.kind for event in old.history()].count("rerun") == 1
    with pytest.raises(tenure.InvalidArguments, match="another `resume`"):
        old.rerun(resume=not resume, request_id="r")


def test_each_rerun_keeps_its_own_runs_options(jobs):
    for number in range(6):
        options = {
            "owner": f"o{number % 2}",
            "tags": [f"t{number % 3}"],
            "meta": {"n": number // 4},
        }
        jobs.send.using(**options).start(number).cancel()
    jobs.app.select(status="cancelled").rerun()

    def options_of(run):
        return run.owner, run.tags, run.meta(), run.args()

    again = jobs.app.runs(status="pending")
    assert [options_of(run) for run in again] == [
        options_of(jobs.app.get(run.rerun_of)) for run in again
    ]
    assert (len(again), len(jobs.app.runs(tags="t0"))) == (6, 4)


@pytest.mark.databases("sqlite")
def test_a_hook_that_refuses_a_rerun_skips_only_that_run(jobs):
    cancelled(jobs, 3)
    jobs.app.on_start(lambda start: 1 / start.args["number"])
    assert outcome(jobs.app.select(job="send").rerun()) == (2, 1)


def test_children_are_rerun_only_when_their_parent_is_a_filter(sandbox, jobs):
    parent = sandbox.run(jobs.send_all)
    assert outcome(jobs.app.select(job="send").rerun()) == (0, 2)
    assert outcome(jobs.app.select(parent=parent).rerun()) == (2, 0)


def test_waiting_runs_are_told_from_pending_ones(sandbox, jobs):
    waiting = jobs.patient.start()
    sandbox.work()
    pending = jobs.patient.start_many([{}] * 5)[-1]
    assert [run.id for run in jobs.app.runs(status="waiting", limit=1)] == [waiting.id]
    assert jobs.app.runs(status="pending", limit=1) == [pending]
    assert outcome(jobs.app.select(status="waiting").wake()) == (1, 0)


def test_a_rerun_that_is_killed_and_repeated_does_each_run_once(site):
    jobs = site.load("invoices.py", "pausing.py")
    runs = cancelled(jobs, 250)
    arguments = ["rerun", "--job", "send", "--yes"]
    with warm.Popen(site.command(*arguments), stderr=subprocess.PIPE, text=True) as killed:
        try:
            before = next(line for line in killed.stderr if "--before" in line).split()[-1]
            site.wait_for("half way")
        finally:
            killed.kill()
    assert jobs.app.select(status="pending").count() == 100
    jobs.app.select(status="pending").cancel()
    site.release("go on")
    assert site.cli(*arguments, "--before", before).stdout == "Done: 150. Skipped: 100.\n"
    origins = [run.rerun_of for run in jobs.app.runs(limit=1000) if run.rerun_of]
    assert sorted(origins) == [run.id for run in runs]
