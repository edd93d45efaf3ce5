"""A failed child that someone reruns by hand, before its parent is continued."""

import pytest

import tenure


@pytest.mark.parametrize("way", ["call", "map"])
@pytest.mark.parametrize(
    "rerun_is",
    ["completed", "pending", "failed", pytest.param("continued", marks=pytest.mark.contract)],
)
def test_the_rerun_takes_the_childs_place_and_its_work_is_done_once(sandbox, way, rerun_is):
    app, done, broken = sandbox.load().app, [], {"pack", "send"}

    def work(name):
        if name in broken:
            raise tenure.Failure("Not now.")
        done.append(name)

    @app.job(on_interrupt="resume", queue="boxes")
    def deliver(ctx, box: int):
        for name in ("pack", "send"):
            ctx.step(name, lambda name=name: work(name))
        return box

    @app.job(on_interrupt="resume")
    def order(ctx):
        if way == "call":
            return ctx.call("deliver", deliver, 7)
        return sum(run.result() for run in ctx.map("deliver", deliver, [{"box": 7}]))

    parent = order.start()
    sandbox.work()
    broken -= {"pack", "send"} if rerun_is in ("completed", "pending") else {"pack"}
    (child,) = parent.children()
    rerun = child.rerun()
    if rerun_is == "pending":
        app.pause("boxes")
    sandbox.work()
    broken.clear()
    if rerun_is == "continued":
        rerun.rerun(resume=True)
        sandbox.work()
    continued = parent.refresh().rerun(resume=True)
    sandbox.work()
    if rerun_is == "pending":
        assert continued.refresh().status == "waiting"
        app.unpause("boxes")
        sandbox.work()
    assert (continued.refresh().result(), done) == (7, ["pack", "send"])
    assert [run.status for run in continued.children(status="completed")] == ["completed"]
