"""Deploys under runs that are under way: which stop for review, and which simply go on."""

import pytest

import tenure
from tenure._attempt.attempt import Attempt
from tenure._model.outcome import WORKER_LOST


def assert_diverged(run, *names):
    assert (run.status, run.reason) == ("needs_review", "diverged")
    assert all(repr(name) in run.message for name in names)


RENAMES = [
    ("charge", "pay", "effect"),
    ("charge:7", "pay:7", "effect"),
    ("charge", "pay", "once"),
    ("rows", "lines", "loop"),
    ("parcel", "shipment", "child"),
]


@pytest.mark.parametrize(("old", "new", "kind"), [*RENAMES, ("charge", "charge:7", "effect")])
def test_a_rename_stops_a_waiting_run(sandbox, deploy, wake, old, new, kind):
    run = sandbox.run(deploy("before.py").renames, old, new, kind)
    done = sandbox.signals("did")
    deploy("after.py")
    assert_diverged(wake(run), old, new)
    assert sandbox.signals("did") == [*done, "added"]


@pytest.mark.parametrize(("old", "new", "kind"), RENAMES)
def test_with_renamed_the_old_record_serves(sandbox, deploy, wake, old, new, kind):
    run = sandbox.run(deploy("before.py").renames, old, new, kind)
    done = sandbox.signals("did")
    deploy("after.py")
    deploy("renames.py", "after.py")
    assert wake(run).status == "completed"
    assert sandbox.signals("did") == [*done, "added"]


@pytest.mark.parametrize("killed", [False, True])
@pytest.mark.parametrize("then", ["wait", "yield"])
def test_a_rename_stops_a_run_however_it_was_interrupted(sandbox, deploy, wake, then, killed):
    run = deploy("before.py").renames.start("charge", "pay", then=then)
    sandbox.work()
    assert run.refresh().status == ("waiting" if then == "wait" else "pending")
    deploy("after.py").app.unpause("default")
    if killed:
        sandbox.release("kill")
    run = wake(run)
    assert_diverged(run, "charge", "pay")
    assert (run.attempt, sandbox.signals("did")) == (2 + killed, ["price", "charge", "added"])


def test_a_rename_stops_a_run_whose_first_replay_is_killed(site, flavour):
    run = site.load("outside.py", "before.py", flavour=flavour).renames.start("charge", "pay")
    site.work()
    site.load("outside.py", "after.py", flavour=flavour)
    site.release("kill -9"), run.signal("go"), site.work()
    assert_diverged(run.refresh(), "charge", "pay")
    assert (run.refresh().attempt, site.signals("did")) == (3, ["price", "charge", "added"])


def test_resuming_accepts_the_difference(sandbox, deploy, wake):
    run = sandbox.run(deploy("before.py").renames, "charge", "pay")
    deploy("after.py")
    wake(run).recover("resume", by="ana"), sandbox.work()
    assert run.refresh().status == "completed"
    assert sandbox.signals("did") == ["price", "charge", "added", "charge"]


def test_a_rename_that_was_rolled_back_stops_the_run_again(sandbox, deploy, wake):
    run = sandbox.run(deploy("rolled_back.py").subscribe)
    sandbox.release("renamed")
    run = wake(run)
    (sandbox.folder / "renamed").unlink()
    run.recover("resume", by="ana"), sandbox.work()
    sandbox.release("renamed")
    assert_diverged(wake(run, "again"), "charge", "pay")
    assert sandbox.signals("did") == ["charge"]


def test_resuming_accepts_no_difference_that_was_not_shown(sandbox, deploy, wake, monkeypatch):
    """Each attempt strays, and dies before it can say so."""
    run = sandbox.run(deploy("rolled_back.py").subscribe)
    sandbox.release("renamed")
    with monkeypatch.context() as patch:
        patch.setattr(Attempt, "let_effects_finish", die)
        run = wake(run)
    assert run.reason == "crash_loop"
    run.recover("resume", by="ana"), sandbox.work()
    assert_diverged(run.refresh(), "charge", "pay")
    assert sandbox.signals("did") == ["charge"]


def die(attempt, grace):
    raise attempt.abort(WORKER_LOST)


def test_a_renamed_effect_keeps_its_key(sandbox, deploy):
    run = deploy("before.py").in_doubt.start()
    sandbox.work(), deploy("renames.py", "after.py"), sandbox.advance(61), sandbox.work()
    first, second = sandbox.signals("keys")
    assert (run.refresh().status, first) == ("completed", second)


@pytest.mark.parametrize(
    ("files", "sent"),
    [((), "accepted"), (("renames.py",), "accepted"), (("renames.py",), "approved")],
)
def test_a_renamed_signal_reaches_a_run_that_waits(sandbox, deploy, files, sent):
    run = sandbox.run(deploy("before.py").approval)
    deploy(*files, "after.py")
    run.signal(sent, 7), sandbox.work()
    assert (run.refresh().result(), sandbox.signals("did")) == (7, ["ask"])


@pytest.mark.parametrize("wait", ["signal", "join"])
def test_a_flag_that_changes_during_a_wait_stops_the_run(sandbox, deploy, wake, wait):
    run = sandbox.run(deploy("before.py").by_flag, wait)
    sandbox.release("flag")
    wake(sandbox.app.runs(job="approval")[0], "approved")
    assert_diverged(wake(run), "a", "b")
    assert "b" not in sandbox.signals("did")


def test_steps_may_come_go_and_move_and_effects_may_move_and_be_added(sandbox, deploy, wake):
    run = sandbox.run(deploy("before.py").harmless)
    done = sandbox.signals("did")
    deploy("after.py")
    assert wake(run).status == "completed"
    assert sandbox.signals("did") == [*done, "added", "inserted", "thank"]


@pytest.mark.parametrize("deployed", [False, True])
@pytest.mark.parametrize("then", ["wait", "stop"])
def test_names_that_are_made_from_data_may_come_and_go(sandbox, deploy, wake, then, deployed):
    run = deploy("before.py").mails.start(then)
    sandbox.work(), sandbox.release("paid")
    if deployed:
        deploy("after.py")
    sandbox.advance(61)
    assert wake(run).status == "completed"
    assert sandbox.signals("did") == ["mail:1", "mail:2", "mail:3"]


def test_a_job_may_skip_an_effect_that_has_worked(sandbox, deploy, wake):
    jobs = deploy("before.py")
    run = jobs.skips_what_worked.start()
    sandbox.work(), sandbox.release("paid"), sandbox.advance(61), sandbox.work()
    jobs.skips_what_worked._starter.declaration.source = "that of a deploy"
    assert wake(run).status == "completed"
    assert sandbox.signals("did") == ["charge", "ship", "thank"]


def test_a_mended_job_need_not_enter_the_handler_of_its_bug(sandbox, deploy):
    run = sandbox.run(deploy("before.py").has_a_bug)
    deploy("after.py").app.get(run.id).rerun(resume=True)
    assert [each.status for each in sandbox.work()] == ["completed"]
    assert sandbox.signals("did") == ["charge", "alert", "ship"]


def test_patched_is_false_only_for_a_run_that_has_passed_the_point(sandbox, deploy, wake):
    jobs = deploy("before.py")
    passed, not_yet = wake(sandbox.run(jobs.patches), "first"), sandbox.run(jobs.patches)
    new = sandbox.run(deploy("after.py").patches)
    wake(not_yet, "first"), wake(new, "first")
    results = [wake(run).result() for run in (passed, not_yet, new)]
    assert results == [[False, True], [True, True], [True, True]]
    assert sandbox.signals("did") == ["letter", "mail", "mail"]


@pytest.mark.parametrize("renamed", [["a"], {"a": ""}, {"a": "a"}, {"a": "b", "b": "a"}])
def test_renames_that_make_no_sense_are_refused(renamed):
    with pytest.raises(tenure.InvalidArguments, match="renamed"):
        tenure.App("sqlite://").job(renamed=renamed)(lambda ctx: None)
