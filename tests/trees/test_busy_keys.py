"""Children in line for a key, and trees that wait for each other's keys."""

import pytest

from tenure._features.children.deadlocks import Queued, victims


@pytest.mark.parametrize("if_running", ["join", "follow", "replace", "queue"])
def test_children_with_a_busy_key_queue_and_displace_nothing(sandbox, jobs, if_running):
    keyed = jobs.square.using(key="k", if_running=if_running)
    holder = keyed.using(delay=60).start(9)

    @sandbox.app.job(on_interrupt="resume")
    def parent(ctx):
        return [part.result() for part in ctx.map("all", keyed, [{"n": 2}, {"n": 2}, {"n": 3}])]

    run = sandbox.run(parent)
    assert [child.status for child in run.children()] == ["waiting"] * 3
    sandbox.advance(61), sandbox.work()
    assert (holder.result(), run.result()) == (81, [4, 4, 9])


def test_a_resumed_child_waits_for_its_key(sandbox, jobs):
    keyed = jobs.square.using(key="k")
    parent = sandbox.app.job(name="p", on_interrupt="resume")(lambda c: c.call("child", keyed, 2))
    sandbox.release("break-2")
    old = sandbox.run(parent)
    (sandbox.folder / "break-2").unlink()
    keyed.using(delay=60).start(9)
    new = old.rerun(resume=True)
    sandbox.work(), sandbox.advance(61), sandbox.work()
    assert new.result() == 4


@pytest.mark.contract
def test_the_sweep_breaks_a_cycle_by_failing_its_newest_queued_child(sandbox, jobs):
    @sandbox.app.job(on_interrupt="resume", key="{own}")
    def transfer(ctx, own: str, other: str):
        return ctx.call("other side", jobs.square.using(key=other, if_running="queue"), 3)

    first, second = transfer.start("a", "b"), transfer.start("b", "a")
    sandbox.work()
    assert (first.result(), second.refresh().reason) == (9, "child_failed")
    assert [(child.status, child.reason) for child in second.children()] == [("failed", "deadlock")]


def test_only_a_child_in_a_cycle_is_a_victim():
    ring = [Queued("1", ["x", "a"], "b"), Queued("3", ["b"], "c"), Queued("2", ["c"], "a")]
    outside = [Queued("9", ["d"], "a"), Queued("8", ["a"], "e")]
    assert victims(ring + outside) == {"3"}
    assert victims(ring[1:] + outside) == set()
