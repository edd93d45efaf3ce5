"""How errors, stops and people leave an effect, and what follows from each."""

import pytest

import tenure
from tests.limits.support import FLAVOURS, Supplier, ended, outcome
from tests.support.site import PATIENCE, until

REVIEW = ("needs_review", "effect_uncertain")


def states(run):
    return [effect.state for effect in run.effects()]


@pytest.fixture
def pay(sandbox):
    return sandbox.load("scripted_payment.py").pay


def worked(sandbox, run):
    sandbox.work()
    return run.refresh()


# What each call does, the job's options, and then the status, the effect's state and the calls.
CASES = {
    "refused": (["refuse", "ok"], {}, ("completed", "applied", 2)),
    "broken": (["break"], {}, ("needs_review", "in_doubt", 1)),
    "caught": (["break"], {"catch": True}, ("needs_review", "in_doubt", 1)),
    "repeated": (["break", "ok"], {"policy": "idempotent"}, ("completed", "applied", 2)),
    "undone": (["break", "refuse"], {"policy": "idempotent"}, ("needs_review", "in_doubt", 2)),
    "unverified": (["break", "ok"], {"policy": "verify"}, ("needs_review", "in_doubt", 1)),
}


@pytest.mark.parametrize("name", CASES)
def test_an_error_leaves_a_doubt_unless_the_call_is_safe_to_repeat(sandbox, pay, name):
    script, options, expected = CASES[name]
    run = sandbox.run(pay, name, script, **options)
    assert (run.status, *states(run), len(sandbox.signals(name))) == expected
    assert set(sandbox.signals(name)) == {run.effects()[0].key}


def test_a_run_in_doubt_keeps_its_key_and_cannot_be_cancelled_or_rerun(sandbox, pay):
    run = sandbox.run(pay, "card", ["break"])
    with pytest.raises(tenure.AlreadyRunning):
        pay.start("card", [])
    for refused in (run.cancel, run.rerun):
        with pytest.raises(tenure.InvalidTransition):
            refused()


@pytest.mark.contract
def test_one_verdict_lifts_a_doubt(sandbox, pay):
    run = sandbox.run(pay, "card", ["break"])
    with pytest.raises(tenure.NotFound):
        run.resolve("refund", applied=True, by="ana")
    assert outcome(run.resolve("pay", applied=True, by="ana", result={"n": 7})) == REVIEW
    with pytest.raises(tenure.InvalidTransition, match="not in doubt"):
        run.resolve("pay", applied=False, by="ben")
    with pytest.raises(tenure.InvalidTransition, match="not in doubt"):
        run.resolve("pay", applied=True, by="ben", result={"n": 7})  # He agrees after all.
    assert worked(sandbox, run.recover("resume", by="ben")).result() == {"n": 7}
    people = [(e.kind, e.by) for e in run.history() if e.by in ("ana", "ben")]
    assert people == [("resolved", "ana"), ("disputed", "ben"), ("recovered", "ben")]


def test_a_resumed_rerun_inherits_the_doubt_and_the_key_and_a_plain_one_does_not(sandbox, pay):
    failed = sandbox.run(pay, "card", ["break", "ok", "ok"]).recover("fail", by="ana")
    heir = worked(sandbox, failed.rerun(resume=True))
    assert (failed.status, outcome(heir), len(sandbox.signals("card"))) == ("failed", REVIEW, 1)
    with pytest.raises(tenure.InvalidTransition, match="took over"):
        failed.resolve("pay", applied=False, by="ana")
    heir.resolve("pay", applied=False, by="ana")
    heir = worked(sandbox, heir.recover("resume", by="ana"))
    assert heir.result() == worked(sandbox, heir.rerun()).result() == "paid"
    first, second, third = sandbox.signals("card")
    assert first == second != third


@FLAVOURS
def test_a_request_waits_for_an_effect_and_a_limit_or_force_leaves_it_in_doubt(site, flavour):
    jobs = site.load("hanging_payment.py", flavour=flavour)
    site.worker()
    with Supplier() as supplier:
        runs = {"asked": jobs.pay.start(), "forced": jobs.pay.start(supplier.url)}
        site.wait_for("calling")
        until(lambda: supplier.held)
        with pytest.raises(tenure.InvalidTransition, match="still running"):
            runs["forced"].resolve("pay", applied=False, by="ana")
        runs["late"] = jobs.pay.using(budget=2).start(supplier.url)
        runs["asked"].cancel(by="ana")
        runs["forced"].cancel(by="ana", force=True)
        runs = ended(runs)

    assert (runs["asked"].status, states(runs["asked"])) == ("cancelled", ["applied"])
    for name in ("forced", "late"):
        assert (outcome(runs[name]), states(runs[name])) == (REVIEW, ["in_doubt"])
        runs[name].resolve("pay", applied=True, by="ben", result="vouched")
    assert "time budget" in runs["late"].message
    # Neither the cancel nor the spent budget is forgotten in the review.
    assert runs["forced"].recover("resume", by="ben").status == "cancelled"
    late = runs["late"].recover("resume", by="ben").wait(PATIENCE)
    assert outcome(late) == ("timed_out", "budget")
    assert late.rerun(resume=True).wait(PATIENCE).result() == "vouched"
    assert list(supplier.calls.values()) == [1, 1]
