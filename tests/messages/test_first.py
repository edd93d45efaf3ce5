"""`ctx.first`: the earliest of several things wins, and a replay agrees."""

import asyncio

import pytest

import tenure

DAY = 86400


@pytest.mark.contract
@pytest.mark.parametrize("winner", ["signal", "child", "message"])
def test_each_kind_wakes_the_run(sandbox, either, winner):
    run = either.decide.start((60, 2 * DAY), cancel_rest=True)
    sandbox.work()
    assert run.refresh().message.startswith(
        "Waiting for the signal 'approved' or the signal 'rejected' or the end of a child or a "
        "message until "
    )
    if winner == "signal":
        run.signal("unrelated").signal("rejected", {"by": "ana"})
    elif winner == "message":
        run.send("hello")
    else:
        sandbox.advance(60)
    sandbox.work()
    expected = {
        "signal": ("rejected", None, {"by": "ana"}),
        "child": (None, 60, None),
        "message": (None, None, "hello"),
    }
    assert (run.result(), run.refresh().message) == (expected[winner], None)
    first = "completed" if winner == "child" else "cancelled"
    assert [child.status for child in run.children()] == ["cancelled", first]
    assert next(each for each in run.records() if each.kind == "first").state == "done"


@pytest.mark.parametrize("order", ["rejected approved", "approved message", "message approved"])
def test_the_earliest_wins_and_only_a_winning_message_is_used_up(sandbox, jobs, order):
    run = jobs.decide.start()
    for name in order.split():
        run.send("message") if name == "message" else run.signal(name, name)
        sandbox.advance(1)
    sandbox.work()
    assert run.result()[2] == order.split()[0]
    assert len(run.messages()) == order.endswith("message")


def test_without_cancel_rest_the_losers_go_on(sandbox, jobs):
    run = jobs.decide.start((60, DAY))
    sandbox.work()
    for delay, statuses in ((60, ["waiting"] * 2), (DAY, ["completed"] * 2)):
        sandbox.advance(delay)
        sandbox.work()
        assert [run.refresh().status, run.children()[0].status] == statuses
    assert run.result() == (None, 60, None)


def test_a_timeout_cancels_all_and_a_resumed_rerun_waits_afresh(sandbox, jobs):
    run = jobs.decide.start((9 * DAY,), cancel_rest=True)
    sandbox.work()
    sandbox.advance(3 * DAY + 1)
    run.signal("approved")  # too late, though no worker has seen that yet
    sandbox.work()
    assert (run.refresh().reason, run.children()[0].status) == ("wait_timeout", "cancelled")
    assert next(each for each in run.records() if each.kind == "first").state == "timed_out"
    again = run.rerun(resume=True)
    sandbox.work()
    assert again.result() == ("approved", None, True)


def test_a_failed_winner_is_resumed_with_its_parent(sandbox):
    broken = [True]

    @sandbox.app.job
    def flaky(ctx):
        assert not broken
        return "mended"

    @sandbox.app.job(on_interrupt="resume")
    def parent(ctx):
        child = ctx.start("child", flaky)
        won = ctx.first("race", children=[child])
        return won.child.id == child.id, won.child.result()

    run = sandbox.run(parent)
    assert run.status == "failed"
    broken.clear()
    again = run.rerun(resume=True)
    sandbox.work()
    assert again.result() == (True, "mended")


def test_a_signal_may_be_renamed_and_still_be_waited_for(sandbox):
    @sandbox.app.job(on_interrupt="resume", renamed={"ok": "approved"})
    def renamed(ctx):
        won = ctx.first("race", signals=["approved", "rejected"])
        return won.signal, won.value, ctx.wait_for("approved")

    run = sandbox.run(renamed).signal("ok", 1)
    sandbox.work()
    assert run.result() == ("approved", 1, 1)


def test_a_losers_timeout_of_days_does_not_keep_the_run_open(sandbox):
    @sandbox.app.job(on_interrupt="resume")
    async def by_hand(ctx):
        waits = ctx.receive("message", timeout=9 * DAY), ctx.wait_for("go", timeout=9 * DAY)
        tasks = [asyncio.ensure_future(each) for each in waits]
        _, pending = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
        for task in pending:
            task.cancel()

    runs = sandbox.run(by_hand).signal("go"), sandbox.run(by_hand).send("hello")
    sandbox.work()
    assert [run.refresh().status for run in runs] == ["completed"] * 2


def test_bad_races_are_refused(sandbox, jobs):
    stranger = jobs.slow.start(1)

    @jobs.app.job(on_interrupt="resume")
    def bad(ctx):
        for options, error, text in (
            ({}, tenure.Misuse, "needs `signals`"),
            ({"signals": "approved"}, tenure.InvalidArguments, "a list of names"),
            ({"signals": map(str, range(1001))}, tenure.Misuse, "at most 1,000"),
            ({"children": [stranger]}, tenure.Misuse, "not a child"),
            ({"children": ["id"]}, tenure.InvalidArguments, "ctx.start"),
            ({"message": True, "note": 7}, tenure.InvalidArguments, "note"),
        ):
            with pytest.raises(error, match=text):
                ctx.first("race", **options)

    assert sandbox.run(bad).status == "completed"


@pytest.mark.parametrize("wait", ["wait_for", "wait_until", "receive", "first"])
def test_a_note_is_the_runs_message_whatever_looks_at_the_run(sandbox, wait):
    options = {"wait_until": {"when": DAY}, "first": {"message": True}}.get(wait, {})

    @sandbox.app.job(on_interrupt="resume")
    def doubtful(ctx):
        ctx.effect("charge", lambda _: 1 / 0)

    @sandbox.app.job(on_interrupt="resume")
    async def noted(ctx):
        await ctx.start("child", doubtful)
        await getattr(ctx, wait)("name", note="Over to you.", **options)

    run = noted.start()
    sandbox.work()
    (child,) = run.children()
    assert run.refresh().message == f"Over to you. Its descendant {child.id} needs review."
    child.recover("fail", by="olga")
    assert run.refresh().message == "Over to you."
