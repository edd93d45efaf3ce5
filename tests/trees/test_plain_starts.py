"""A job starts runs that are not its children, and is then replayed."""

import asyncio
from datetime import UTC, datetime

import pytest

import tenure


def resumable(sandbox, **options):
    return sandbox.app.job(on_interrupt="resume", **options)


@pytest.fixture
def other(sandbox):
    return sandbox.app.job(name="other")(lambda ctx, value=None: value)


def values(sandbox, job):
    return [each["value"] for each in sandbox.started(job)]


def test_a_start_before_two_waits_makes_one_run(sandbox, other, flavour):
    seen = []

    def sync(ctx):
        seen.append([other.using(at=datetime.now(UTC)).start(n).id for n in (1, 1, 2)])
        ctx.wait_until("one", 1), ctx.wait_until("two", 1)

    async def asynchronous(ctx):
        seen.append([(await other.astart(1)).id, other.start(1).id, (await other.astart(2)).id])
        await ctx.wait_until("one", 1), await ctx.wait_until("two", 1)

    run = sandbox.run(resumable(sandbox)(sync if flavour == "sync" else asynchronous))
    assert (run.status, values(sandbox, other)) == ("completed", [1, 1, 2])
    assert (seen, len(set(seen[0]))) == ([seen[0]] * 3, 3)


def test_start_many_gives_each_item_its_run_in_whatever_order(sandbox, other, flavour):
    def items(ctx):
        return [{"value": value} for value in ("abc" if ctx.attempt == 1 else "cab")]

    def sync(ctx):
        runs = other.start_many(items(ctx))
        ctx.wait_until("nap", 1)
        return [run.id for run in runs]

    async def asynchronous(ctx):
        runs = await other.astart_many(items(ctx))
        await ctx.wait_until("nap", 1)
        return [run.id for run in runs]

    run = sandbox.run(resumable(sandbox)(sync if flavour == "sync" else asynchronous))
    assert [sandbox.app.get(id).args()["value"] for id in run.result()] == list("cab")
    assert values(sandbox, other) == list("abc")


def test_a_start_that_matches_none_is_new(sandbox, other):
    @resumable(sandbox)
    def parent(ctx):
        for value in "ab" if ctx.attempt == 1 else "bc":
            other.start(value), other.using(key=value).start("keyed")
        ctx.wait_until("one", 1), ctx.wait_until("two", 1)

    sandbox.run(parent)
    assert values(sandbox, other) == ["a", "keyed", "b", "keyed", "c", "keyed"]


def test_a_start_after_the_replay_has_caught_up_is_new(sandbox, other):
    @resumable(sandbox)
    def parent(ctx):
        if ctx.attempt == 1:
            other.start()
        ctx.wait_until("one", 1)
        other.start()
        ctx.wait_until("two", 1)

    sandbox.run(parent)
    assert len(sandbox.started(other)) == 2


@pytest.mark.parametrize("each_time", [1, 120])
def test_a_job_that_puts_itself_back_starts_again_each_time(sandbox, other, each_time):
    @resumable(sandbox)
    def poll(ctx):
        ctx.step("first", lambda: other.start().id)
        for _ in range(each_time):
            other.start()
        if ctx.attempt < 2:
            raise tenure.Later(1)

    sandbox.run(poll)
    assert sandbox.app.select(job=other).count() == 1 + 2 * each_time


def test_a_retry_does_not_repeat_a_start_before_a_record(sandbox, other):
    @sandbox.app.job(retries=1)
    def parent(ctx):
        other.start()
        ctx.once("write", lambda db: None)
        if ctx.attempt == 1:
            raise ValueError

    assert (sandbox.run(parent).status, len(sandbox.started(other))) == ("completed", 1)


def test_a_job_without_records_writes_none_for_its_starts(sandbox, other):
    sandbox.run(sandbox.app.job(name="parent")(lambda ctx: other.start().id))
    assert sandbox.sql("SELECT name FROM tenure_records") == []


def test_starts_in_steps_and_batches_are_not_mistaken_for_others(sandbox, other):
    @resumable(sandbox)
    def parent(ctx):
        ctx.step("step", lambda: other.start().id)
        for batch in ctx.batches("rows", range(3), size=1):
            other.start(), batch.done()
            ctx.wait_until(f"nap:{batch.items[0]}", 1)
        other.start()
        ctx.wait_until("last", 1)

    sandbox.run(parent)
    assert len(sandbox.started(other)) == 5


def test_a_start_in_the_source_of_a_map_is_not_repeated(sandbox, other):
    child = sandbox.app.job(name="child")(lambda ctx: None)
    parent = resumable(sandbox, name="parent")(
        lambda ctx: len(ctx.map("all", child, (other.start(n) and {} for n in range(2))))
    )
    assert (sandbox.run(parent).result(), values(sandbox, other)) == (2, [0, 1])


@pytest.mark.parametrize("refusal", [tenure.AlreadyRunning, tenure.QueueFull])
def test_a_caught_refusal_is_raised_again(sandbox, refusal):
    options = {"key": "one"} if refusal is tenure.AlreadyRunning else {"max_pending": 1}
    other = sandbox.app.job(name="other", **options)(lambda ctx: None)
    holder = other.using(delay=3600).start()

    @resumable(sandbox)
    def parent(ctx):
        with pytest.raises(refusal) as caught:
            other.start()
        ctx.wait_for("go")
        return getattr(caught.value, "run", holder).id

    run = sandbox.run(parent)
    holder.cancel(), run.signal("go"), sandbox.work()
    assert (run.result(), len(sandbox.started(other))) == (holder.id, 1)


def test_a_run_that_has_been_purged_is_not_started_again(sandbox):
    other = sandbox.app.job(name="other", keep=tenure.Keep(status=0))(lambda ctx: None)
    seen = []

    @resumable(sandbox)
    def parent(ctx):
        seen.append(other.start().id)
        ctx.wait_for("go")

    run = parent.start()
    sandbox.work(), sandbox.advance(1), sandbox.app.purge(), run.signal("go"), sandbox.work()
    assert (run.refresh().status, seen, sandbox.started(other)) == ("completed", [seen[0]] * 2, [])


def test_a_start_is_remembered_when_its_job_is_renamed(sandbox):
    def deploy(**names):
        app = tenure.App()
        other = app.job(**names)(lambda ctx: None)
        app.job(name="parent", on_interrupt="resume")(
            lambda ctx: other.start() and ctx.wait_for("go")
        )
        return sandbox.open(app)

    run = sandbox.run(deploy(name="old").jobs["parent"])
    app = deploy(name="new", aliases=["old"])
    run.signal("go"), sandbox.work()
    assert (run.refresh().status, len(app.runs())) == ("completed", 2)


def test_a_start_made_while_another_task_waits_is_remembered(sandbox, other):
    @resumable(sandbox)
    async def parent(ctx):
        waiting = asyncio.create_task(ctx.wait_for("go"))
        await ctx.step("first", lambda: None)
        await other.astart()
        await waiting

    run = sandbox.run(parent)
    run.signal("go"), sandbox.work()
    assert (run.refresh().status, len(sandbox.started(other))) == ("completed", 1)


def test_a_job_that_was_asked_to_cancel_can_still_start_a_run(sandbox, other):
    @resumable(sandbox)
    def parent(ctx):
        ctx.run.cancel()
        other.start("before")
        try:
            ctx.check()
        finally:
            other.start("after")

    assert (sandbox.run(parent).status, values(sandbox, other)) == (
        "cancelled",
        ["before", "after"],
    )
