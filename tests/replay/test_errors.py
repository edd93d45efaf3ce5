"""An error that a job has caught is raised again by each replay. One that left the job is not."""

import contextlib
import gc
import weakref

import pytest

from tests.support.round_trips import round_trips


@pytest.fixture
def jobs(deploy):
    return deploy("errors.py")


def after_a_minute(sandbox, run):
    sandbox.advance(61), sandbox.work()
    return run.refresh()


@pytest.mark.parametrize("kind", ["step", "once", "effect"])
def test_a_caught_error_is_raised_again_without_a_call(sandbox, jobs, wake, kind):
    run = sandbox.run(jobs.falls_back, kind)
    sandbox.release("card works")
    assert wake(run).result() == "wallet"
    assert (sandbox.signals("failed"), sandbox.signals("did")) == (["card"], ["wallet"])
    assert sandbox.signals("caught") == ["declined", "declined"]


@pytest.mark.parametrize(("by", "called"), [("wait", []), ("transaction", []), ("no", ["rate"])])
def test_an_error_is_a_record_once_the_job_has_gone_on(sandbox, jobs, by, called):
    run = jobs.catches_and_goes_on.start(by)
    sandbox.work(), sandbox.release("mended"), run.signal("go")
    assert after_a_minute(sandbox, run).status == "completed"
    assert sandbox.signals("did") == called


@pytest.mark.parametrize("record", [True, False])
@pytest.mark.parametrize("how", ["again", "cause", "group", "later", "after a wait"])
def test_an_error_that_leaves_the_job_is_not_replayed(sandbox, deploy, jobs, how, record):
    run = jobs.handles.start(how, record)
    sandbox.work(), sandbox.release("mended")
    jobs.handles._starter.declaration.source = "that of a deploy"
    after_a_minute(sandbox, run)
    assert after_a_minute(sandbox, run).status == "completed"
    assert sandbox.signals("did") == ["alert"] * record + ["rate", "ship"]


def test_tries_at_one_name_are_replayed_in_their_order(sandbox, jobs, wake):
    run = jobs.tries.start()
    sandbox.work(), after_a_minute(sandbox, run), sandbox.release("mended")
    after_a_minute(sandbox, run)
    assert wake(run).result() == [0, 1, "rate"]
    assert (len(sandbox.signals("failed")), sandbox.signals("did")) == (2, ["rate"])


@pytest.mark.parametrize("verify", ["applied", "not_applied"])
def test_verify_settles_a_caught_doubt_before_the_run_ends(sandbox, jobs, wake, verify):
    run = wake(sandbox.run(jobs.leaves_a_doubt, verify))
    assert run.status == "completed"
    assert {e.name: e.state for e in run.effects()} == {"card": verify, "invoice": "applied"}


@pytest.mark.parametrize("verify", [None, "unreachable"])
@pytest.mark.parametrize("applied", [True, False])
def test_a_caught_doubt_needs_review_and_keeps_its_error(sandbox, jobs, wake, verify, applied):
    run = wake(sandbox.run(jobs.leaves_a_doubt, verify))
    assert (run.status, run.reason) == ("needs_review", "effect_uncertain")
    sandbox.release("up")
    run.resolve("card", applied=applied, by="ana"), run.recover("resume", by="ana"), sandbox.work()
    assert (run.refresh().status, sandbox.signals("did")) == ("completed", ["invoice"])


def test_an_attribute_that_could_not_be_kept_has_the_run_reviewed(sandbox, jobs, wake):
    run = wake(sandbox.run(jobs.reads_a_socket))
    assert (run.status, run.reason) == ("needs_review", "diverged")
    assert "`socket` of a recorded ConnectionError" in run.message


def test_a_committed_batch_keeps_its_errors_to_itself(sandbox, jobs, wake):
    run = sandbox.run(jobs.skips_bad_rows)
    sandbox.release("mended")
    assert wake(run).status == "completed"
    assert sandbox.signals("did") == ["skip:0", "skip:1", "look"]


def test_a_resumed_rerun_inherits_caught_errors(sandbox, jobs, wake):
    old = sandbox.run(jobs.falls_back, "effect")
    old.cancel(), sandbox.release("card works")
    assert wake(old.rerun(resume=True)).result() == "wallet"
    assert wake(old.rerun()).result() == "card"


@pytest.mark.parametrize(
    ("at", "first_round"),
    [("step", ["first", "second"]), ("check", ["first", "checked"]), ("leaving", ["first"])],
)
def test_a_stage_times_out_again_where_it_did(sandbox, jobs, wake, at, first_round):
    run = sandbox.run(jobs.runs_out_of_time, at)
    done = sandbox.signals("did")
    sandbox.release("fast")
    assert wake(run).result() == [*first_round, "first", "timeout"]
    assert sandbox.signals("did") == done


def test_a_replay_does_not_time_the_stages_that_it_passes(site, flavour, full_size):
    times = 200 if full_size else 12
    jobs = site.load("outside.py", "errors.py", flavour=flavour)
    run = jobs.waits_in_stages.start(times)
    worker = site.worker()
    assert run.wait(120).status == "completed"
    worker.terminate(), worker.wait()
    assert times <= site.sql("SELECT count(*) FROM tenure_stages")[0][0] <= 3 * times


@pytest.mark.contract
def test_a_step_that_succeeds_sends_one_statement(sandbox):
    @sandbox.app.job
    def steps(ctx):
        ctx.step("first", int)
        with round_trips() as sent:
            ctx.step("second", int)
        return [str(each).split("(")[0].strip() for each in sent if "tenure_records" in str(each)]

    assert sandbox.run(steps).result() == ["INSERT INTO tenure_records"]


class Declined(Exception):
    """Unlike a built-in exception, it can be referred to weakly."""


class Download:
    """Something large, in the variables of a function that fails."""


def fail_with(kind, downloads, cycle=False):
    download = Download()
    downloads.add(download)
    if cycle:
        download.error = kind()
        raise download.error
    raise kind


@pytest.mark.parametrize("kind", [KeyError, Declined])
def test_a_caught_error_is_neither_changed_nor_kept_alive(sandbox, wake, kind):
    downloads, seen = weakref.WeakSet(), []

    @sandbox.app.job(on_interrupt="resume")
    def catches(ctx):
        try:
            ctx.step("fetch", lambda: fail_with(kind, downloads))
        except kind as error:
            seen.append(vars(error))
        ctx.step("next", int)
        seen.append(len(downloads))
        ctx.wait_for("go")

    assert wake(sandbox.run(catches)).status == "completed"
    assert seen == [{}, 0, {}, 0]


def test_errors_in_reference_cycles_do_not_pile_up_over_batches(sandbox, monkeypatch):
    monkeypatch.setattr("tenure._attempt.journal.caught._FEW", 2)
    downloads = weakref.WeakSet()

    @sandbox.app.job
    def imports(ctx):
        for batch in ctx.batches("rows", range(30), size=1):
            with contextlib.suppress(KeyError):
                ctx.step(f"row {batch.items}", lambda: fail_with(KeyError, downloads, cycle=True))
            batch.done()
        gc.collect()
        return len(downloads)

    assert sandbox.run(imports).result() <= 8
