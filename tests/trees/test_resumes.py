"""A resumed rerun that has children to start again."""

import pytest

import tenure
from tenure._features.children import resumes
from tests.support.round_trips import round_trips

DAY = 86400
WEEK = tenure.Keep(status=7 * DAY)


@pytest.fixture
def broken():
    return {3}


@pytest.fixture
def written():
    return []


@pytest.fixture
def write(sandbox, broken, written):
    @sandbox.app.job(keep=WEEK, on_interrupt="resume")
    def write(ctx, n: int):
        first = ctx.step("first", lambda: written.append(f"began {n}") or n)
        if n in broken:
            raise tenure.Failure("It is broken.")
        written.append(n)
        return first

    return write


def mapping(sandbox, child, flavour="sync", **options):
    def sync(ctx, size: int):
        return len(ctx.map("rows", child, [{"n": n} for n in range(size)], **options))

    async def asynchronous(ctx, size: int):
        return len(await ctx.map("rows", child, [{"n": n} for n in range(size)], **options))

    function = sync if flavour == "sync" else asynchronous
    return sandbox.app.job(name="whole", on_interrupt="resume", keep=WEEK)(function)


def resume_after_the_old_run_is_purged(sandbox, old):
    sandbox.advance(6 * DAY), sandbox.app.pause("default")
    new = old.rerun(resume=True)
    for _ in range(3):
        sandbox.advance(5 * DAY), sandbox.app.purge()
    with pytest.raises(tenure.NotFound):
        old.refresh()
    sandbox.app.unpause("default"), sandbox.work()
    return new


@pytest.mark.contract
def test_children_outlast_their_old_parent_while_its_resumed_rerun_is_queued(
    sandbox, write, broken, written, flavour
):
    old = sandbox.run(mapping(sandbox, write, flavour), 10)
    broken.clear()
    assert resume_after_the_old_run_is_purged(sandbox, old).result() == 10
    assert sorted(n for n in written if isinstance(n, int)) == list(range(10))
    assert written.count("began 3") == 1


def test_so_do_the_children_of_a_child_that_is_yet_to_be_resumed(sandbox, write, broken, written):
    middle = mapping(sandbox, write)
    root = sandbox.app.job(name="root", on_interrupt="resume", keep=WEEK)(
        lambda ctx: ctx.call("middle", middle, 5)
    )
    old = sandbox.run(root)
    broken.clear()
    assert resume_after_the_old_run_is_purged(sandbox, old).result() == 5
    assert sorted(n for n in written if isinstance(n, int)) == list(range(5))


@pytest.mark.parametrize("tolerate", [0, None])
def test_a_map_that_has_lost_a_child_fails_and_says_so(sandbox, write, flavour, tolerate):
    whole = mapping(sandbox, write.using(delay=60), flavour, tolerate=tolerate)
    old = whole.start(3)
    sandbox.work()
    new = old.cancel().rerun(resume=True)
    lost = old.children()[0].id
    sandbox.sql(f"DELETE FROM tenure_children WHERE run_id = '{lost}'")
    sandbox.work()
    assert new.refresh().status == "failed"
    assert "1 of the 3 children" in new.diagnostics()[-1].trace


@pytest.mark.parametrize("keyed", [False, True])
def test_starting_children_again_takes_no_more_statements_for_more_of_them(sandbox, keyed):
    @sandbox.app.job(key="part:{n}" if keyed else None, on_interrupt="resume")
    def part(ctx, n: int):
        ctx.wait_for("go")

    whole, counts = mapping(sandbox, part), []
    for size in (2, 30):
        old = sandbox.run(whole, size).cancel()
        new = old.rerun(resume=True)
        with round_trips() as sent:
            sandbox._opened()._worker.work_next()
        counts.append(len(sent))
        assert [child.status for child in new.children()] == ["pending"] * size
        new.cancel()
    assert counts[1] <= counts[0] + 2


def test_a_cancel_is_heeded_while_children_are_started_again(sandbox, write, monkeypatch):
    monkeypatch.setattr(resumes, "_RESUME_CHUNK", 2)
    old = mapping(sandbox, write.using(delay=60)).start(8)
    sandbox.work()
    new, causes = old.cancel().rerun(resume=True), []
    sandbox.app.on_start(lambda start: causes.append(start.cause) or new.cancel())
    sandbox.work()
    assert (new.refresh().status, causes) == ("cancelled", ["rerun"] * 2)
