"""How much output is kept, in the database and in a job's memory, and who may write it."""

import threading

import pytest
import sqlalchemy as sa

import tenure
from tenure._api import deploy_check
from tenure._db import schema
from tenure._features.output import chunks, reading
from tests.output.support import values


def stored(app):
    with app.engine.connect() as db:
        return db.execute(sa.select(schema.output).order_by(schema.output.c.last_seq)).all()


@pytest.mark.contract
def test_a_run_keeps_its_newest_output_and_says_what_is_missing(sandbox, monkeypatch, full_size):
    if not full_size:
        monkeypatch.setattr(chunks, "KEPT_BYTES", 500_000)
    size = chunks.KEPT_BYTES // 100

    @sandbox.app.job
    def flood(ctx):
        for number in range(1, 151):
            ctx.emit([number, "x" * size])

    run = sandbox.run(flood)
    gap, *rest = ((item.seq, item.missed, item.value and item.value[0]) for item in run.output())
    assert 40 <= gap[0] <= 55 and gap == (gap[0], gap[0], None)
    assert rest == [(number, 0, number) for number in range(gap[0] + 1, 151)]
    assert next(run.output(after=10)).missed == gap[0] - 10
    assert not next(run.output(after=gap[0])).missed


def test_a_job_that_emits_too_fast_is_slowed(sandbox, monkeypatch):
    clock = sandbox.app._runtime.clock
    monkeypatch.setattr(clock, "intervals", clock.intervals._replace(output_write=60))

    @sandbox.app.job
    def flood(ctx):
        for _ in range(230):
            ctx.emit("x" * 10_000)
        return len(values(ctx.run))

    assert 180 <= sandbox.run(flood).result() < 230


def test_much_output_in_a_transaction_does_not_wait_for_that_transaction(sandbox):
    @sandbox.app.job
    async def flood(ctx):
        async with ctx.transaction():
            for _ in range(200):
                ctx.emit("x" * 10_000)

    assert len(values(sandbox.run(flood))) == 200


def test_a_long_step_is_withdrawn_in_several_items(sandbox):
    @sandbox.app.job(retries=1)
    def long(ctx):
        if ctx.attempt == 1:
            for number in range(25_000):
                ctx.emit(number)
            raise OSError

    items = list(sandbox.run(long).output(follow=True))
    assert len(items) > 1
    assert [seq for item in items for seq in item.withdraws] == list(range(1, 25_001))


def test_a_plain_read_is_not_mixed_up_by_a_retry_in_the_middle(sandbox):
    @sandbox.app.job(retries=1)
    def long(ctx):
        for number in range(30):
            ctx.emit([ctx.attempt, number, "x" * 20_000])
        if ctx.attempt == 1:
            raise OSError

    run = long.start()
    sandbox.work()
    items = run.output()
    first = next(items)
    sandbox.advance(600)
    sandbox.work()
    assert [item.value[:2] for item in (first, *items)] == [[1, n] for n in range(30)]
    assert [value[:2] for value in values(run)] == [[2, n] for n in range(30)]


@pytest.mark.contract
def test_a_holder_that_has_lost_the_run_writes_nothing(sandbox):
    @sandbox.app.job
    def taken(ctx):
        ctx.step("first", lambda: ctx.emit("held"))
        with sandbox.app.engine.begin() as db:
            db.execute(sa.update(schema.runs).values(attempt=2))
        ctx.emit("stale")

    run = taken.start()
    sandbox.work()
    assert values(run) == ["held"]


def test_output_goes_with_the_result(sandbox):
    @sandbox.app.job(keep=tenure.Keep(result=60))
    def brief(ctx):
        ctx.emit("hello")

    run = sandbox.run(brief)
    sandbox.advance(61)
    with pytest.raises(tenure.NoResult, match="expired"):
        values(run)
    assert stored(sandbox.app)
    sandbox.app.purge()
    assert not stored(sandbox.app)
    assert run.refresh().status == "completed"


def test_a_deploy_check_writes_and_withdraws_nothing(sandbox):
    extra = []

    @sandbox.app.job(on_interrupt="resume", retries=1)
    def checked(ctx):
        for word in extra:
            ctx.emit(word)
        ctx.step("first", lambda: ctx.emit("one"))
        ctx.emit("two")
        raise OSError

    checked.start()
    sandbox.work()
    before = stored(sandbox.app)
    extra.append("new")
    report = deploy_check.check(sandbox.app)
    assert (report.checked, report.groups, len(before)) == (1, [], 2)
    assert stored(sandbox.app) == before


def test_no_thread_outlives_the_attempt_and_its_context_cannot_emit(sandbox):
    contexts = []

    @sandbox.app.job
    def brief(ctx):
        contexts.append(ctx)
        ctx.emit("hello")

    sandbox.run(brief)
    assert "tenure-output" not in [thread.name for thread in threading.enumerate()]
    with pytest.raises(tenure.Misuse, match="is over"):
        contexts[0].emit("late")


@pytest.mark.contract
def test_two_statements_serve_the_followers_of_many_runs(sandbox, monkeypatch):
    @sandbox.app.job
    def say(ctx, number: int):
        ctx.emit(number)

    runtime = sandbox.app._runtime
    runs = [sandbox.run(say, number) for number in range(10)]
    readers = [reading.Reader(runtime, run.id, follow=True) for run in runs * 50]
    statements = []

    def counted(db):
        rows = db.rows
        monkeypatch.setattr(db, "rows", lambda *a, **k: statements.append(a) or rows(*a, **k))
        return reading.news(db, readers)

    news = runtime.database.read(counted)
    assert [[i.value for i in r.take(*news[r])] for r in readers] == [[n] for n in range(10)] * 50
    assert len(statements) == 2
