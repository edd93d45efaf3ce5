"""`assert_interruptible` around children, signals and waits."""

import pytest

import tenure
from tenure._features.children import maps

pytestmark = pytest.mark.databases("sqlite")


@pytest.mark.slow
def test_a_tree_is_cut_at_every_start_wait_and_effect(sandbox, jobs, monkeypatch):
    monkeypatch.setattr(maps, "CHUNK", 2)
    paid = []
    pay = sandbox.app.job(name="pay", on_interrupt="resume")(lambda c: c.effect("pay", paid.append))

    @sandbox.app.job(on_interrupt="resume")
    def order(ctx):
        parts = ctx.map("parts", jobs.square, [{"n": n} for n in range(3)])
        ctx.wait_until("nap", 60)
        with pytest.raises(tenure.WaitTimeout):
            ctx.wait_for("veto", timeout=60)
        ctx.call("pay", pay)
        return [ctx.wait_for("approved"), *(part.result() for part in parts)]

    def check(run):
        assert (run.result(), len(paid), len(run.children())) == (["yes", 0, 1, 4], 1, 4)

    cuts = sandbox.assert_interruptible(
        order, check=check, reset=paid.clear, signals={"approved": "yes"}
    )
    assert {
        "after the chunk of map 'parts' that ends at child 2",
        "before the start of child 'pay'",
        "before a wait",
        "before the record of the end of wait 'approved'",
        "after the call of effect 'pay', before its record",
    } <= set(cuts)


def test_a_run_started_outside_the_context_is_caught(sandbox, jobs):
    @sandbox.app.job(on_interrupt="resume")
    def job(ctx):
        ctx.wait_until("nap", 60)
        jobs.square.start(1)

    with pytest.raises(AssertionError, match=r"Cut \d+ of"):
        sandbox.assert_interruptible(job, check=lambda run: len(sandbox.started(jobs.square)) == 1)
