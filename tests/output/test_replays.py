"""Whatever is done again, a reader ends up with each item once."""

import asyncio
import contextlib
import threading
from decimal import Decimal

import pytest

import tenure
from tests.output.support import kept, values


@pytest.mark.contract
def test_a_retried_step_withdraws_its_tokens(sandbox):
    @sandbox.app.job(on_interrupt="resume", retries=1)
    def answer(ctx):
        def stream():
            for token in range(10):
                ctx.emit(f"{ctx.attempt}:{token}")
            if ctx.attempt == 1:
                raise OSError

        ctx.emit("hello")
        ctx.step("think", lambda: ctx.emit(Decimal("1.5")))
        ctx.step("answer", stream)
        ctx.emit(None)

    run = sandbox.run(answer)
    expected = ["hello", Decimal("1.5"), *(f"2:{token}" for token in range(10)), None]
    assert values(run) == kept(run.output(follow=True)) == expected
    assert [item.step for item in run.output()] == [None, "think", *["answer"] * 10, None]
    withdrawal, *rest = run.output(after=12)
    assert (withdrawal.seq, withdrawal.withdraws) == (13, tuple(range(3, 13)))
    assert [item.value for item in rest] == expected[2:]


def test_every_cut_leaves_each_item_once(sandbox):
    @sandbox.app.job(on_interrupt="resume")
    def child(ctx):
        pass

    @sandbox.app.job(on_interrupt="resume")
    def everything(ctx):
        def rows():
            for row in range(4):
                ctx.emit(f"read {row}")
                yield row

        def outer():
            ctx.emit("outer")
            ctx.step("inner", lambda: None)

        ctx.emit("begin")
        ctx.step("outer", outer)
        ctx.once("once", lambda db: ctx.emit("once"))
        ctx.emit("before the effect")
        ctx.effect("effect", lambda key: ctx.emit("effect"), idempotent=True)
        for batch in ctx.batches("rows", rows(), size=2):
            ctx.emit(batch.items)
            batch.done()
        ctx.emit("before the wait")
        ctx.wait_until("later", 60)
        ctx.emit("before the child")
        ctx.call("child", child)
        ctx.emit("end")

    expected = ["begin", "outer", "once", "before the effect", "effect"]
    expected += ["read 0", "read 1", [0, 1], "read 2", "read 3", [2, 3]]
    expected += ["before the wait", "before the child", "end"]

    def check(run):
        assert values(run) == kept(run.output(follow=True)) == expected

    assert len(sandbox.assert_interruptible(everything, check=check)) > 15


def test_tasks_that_emit_their_results_lose_none(sandbox):
    @sandbox.app.job(on_interrupt="resume")
    async def fan_out(ctx):
        async def one(number):
            ctx.emit(await ctx.step(f"step:{number}", lambda: number))

        await asyncio.gather(*map(one, range(3)))

    def check(run):
        assert sorted(values(run)) == [0, 1, 2]

    sandbox.assert_interruptible(fan_out, check=check)


@pytest.mark.contract
def test_two_tasks_each_keep_their_order(sandbox):
    @sandbox.app.job(on_interrupt="resume", retries=1)
    async def both(ctx):
        async def stream(name):
            for number in range(50):
                await ctx.emit((name, number))
                await asyncio.sleep(0)
            if (name, ctx.attempt) == ("b", 1):
                raise OSError

        await asyncio.gather(*(ctx.step(name, lambda n=name: stream(n)) for name in "ab"))

    async def read(run):
        return [item async for item in run.aoutput()]

    items = asyncio.run(read(sandbox.run(both)))
    for name in "ab":
        assert [i.value for i in items if i.step == name] == [(name, n) for n in range(50)]


def test_a_plain_threads_items_belong_to_the_step_around_it(sandbox):
    @sandbox.app.job(on_interrupt="resume", retries=1)
    def threaded(ctx):
        def work():
            thread = threading.Thread(target=ctx.emit, args=["from a thread"])
            thread.start()
            thread.join()
            if ctx.attempt == 1:
                raise OSError

        ctx.step("work", work)

    assert [(i.step, i.value) for i in sandbox.run(threaded).output()] == [
        ("work", "from a thread")
    ]


def test_another_try_withdraws_and_a_replayed_error_does_not(sandbox):
    @sandbox.app.job(on_interrupt="resume")
    def tries(ctx):
        def fail(word):
            ctx.emit(word)
            raise OSError

        for word in ("first", "second"):
            with contextlib.suppress(OSError):
                ctx.step("try", lambda word=word: fail(word))
        ctx.wait_until("later", 60)

    run = sandbox.run(tries)
    assert (run.attempt, values(run)) == (2, ["second"])


def test_a_retry_that_says_nothing_still_withdraws(sandbox):
    @sandbox.app.job(retries=1)
    def quiet(ctx):
        if ctx.attempt == 1:
            ctx.emit("wrong")
            raise OSError

    run = sandbox.run(quiet)
    assert (run.status, values(run)) == ("completed", [])


@pytest.mark.contract
def test_a_resumed_rerun_takes_the_output_over(sandbox):
    @sandbox.app.job(on_interrupt="resume")
    def report(ctx):
        def second():
            ctx.emit("two")
            if not ctx.run.rerun_of:
                raise OSError

        ctx.step("first", lambda: ctx.emit("one"))
        ctx.step("second", second)

    failed = sandbox.run(report)
    resumed = failed.rerun(resume=True)
    sandbox.work()
    assert values(failed) == values(resumed) == ["one", "two"]


@pytest.mark.contract
def test_output_survives_a_restart(sandbox):
    @sandbox.app.job(on_interrupt="resume", retries=1)
    def chat(ctx, turn: int = 0):
        def answer():
            ctx.emit(f"answer {turn}")
            if ctx.attempt == 2:
                raise OSError

        ctx.emit(f"turn {turn}")
        ctx.step("answer", answer)
        ctx.emit(f"end {turn}")
        if turn < 2:
            ctx.restart(turn + 1)

    run = sandbox.run(chat)
    expected = [f"{word} {turn}" for turn in range(3) for word in ("turn", "answer", "end")]
    assert (run.attempt, values(run), kept(run.output(follow=True))) == (4, expected, expected)


def test_undoing_keeps_the_output_and_adds_that_of_the_undos(sandbox):
    @sandbox.app.job(on_interrupt="resume")
    def order(ctx):
        ctx.emit("begin")
        ctx.once("reserve", lambda db: None, undo=lambda db, result: ctx.emit("released"))
        ctx.emit("reserved")
        raise tenure.Failure("No.")

    run = sandbox.run(order)
    assert (run.status, values(run)) == ("failed", ["begin", "reserved", "released"])


def test_a_stopped_job_and_its_cleanup_are_heard(sandbox):
    @sandbox.app.job(budget=5)
    def slow(ctx):
        ctx.defer(lambda: ctx.emit("tidied"))
        ctx.emit("begun")
        ctx.sleep(10)

    run = sandbox.run(slow)
    assert (run.status, values(run)) == ("timed_out", ["begun", "tidied"])


@pytest.mark.parametrize("value", [object(), "x" * 1_000_001], ids=["object", "large"])
def test_a_value_that_cannot_be_stored_is_a_misuse(sandbox, value):
    @sandbox.app.job
    def wrong(ctx):
        ctx.emit("fine")
        ctx.emit(value)

    run = sandbox.run(wrong)
    assert (run.reason, values(run)) == ("misuse", ["fine"])
    assert "ctx.emit" in run.message
    with pytest.raises(tenure.InvalidArguments, match="after"):
        next(run.output(after=-1))
