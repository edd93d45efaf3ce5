"""`ctx.run`."""

import dataclasses

import pytest
import sqlalchemy as sa


def without_clock_readings(run):
    """On MySQL the claim reads its run just before it writes these."""
    return dataclasses.asdict(run) | {"started_at": None, "heartbeat_at": None}


@pytest.mark.contract
def test_it_is_what_a_read_would_give_as_each_attempt_begins(sandbox):
    pairs = []

    @sandbox.open().job(key="k", queue="slow", retries=1)
    def work(ctx):
        pairs.append((ctx.run, sandbox.app.get(ctx.run_id)))
        for batch in ctx.batches("rows", [1, 2, 3], size=2):
            batch.count(rows=1)
            batch.done()
            raise OSError

    first = sandbox.run(work.using(owner="ana", tags=["b", "a"], delay=5))
    first.rerun()
    sandbox.work()
    assert [(own.attempt, own.progress.done) for own, _ in pairs[:2]] == [(1, 0), (2, 2)]
    assert (pairs[0][0].tags, pairs[2][0].rerun_of) == (("a", "b"), first.id)
    for own, read in pairs:
        assert without_clock_readings(own) == without_clock_readings(read) | {"health": "ok"}
        assert own.created_at <= own.started_at <= read.started_at


def test_reading_it_takes_no_connection(sandbox):
    @sandbox.open().job
    def work(ctx):
        taken = []

        def note(*_):
            taken.append(True)

        sa.event.listen(sa.Pool, "checkout", note)
        try:
            counts = [ctx.run.owner, len(taken), ctx.run.refresh().owner, len(taken)]
        finally:
            sa.event.remove(sa.Pool, "checkout", note)
        return counts

    assert sandbox.run(work.using(owner="ana")).result() == ["ana", 0, "ana", 1]
