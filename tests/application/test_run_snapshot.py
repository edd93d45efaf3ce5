"""`ctx.run`."""

import dataclasses

import pytest
import sqlalchemy as sa

import tenure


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


def test_a_job_that_never_names_its_context_gets_short_claims_and_loses_nothing(site):
    jobs = site.load("claim_sizes.py")
    runs = [jobs.ignoring.start(), jobs.naming.start()]
    site.work()
    assert [run.result() for run in runs] == [[None, "a"], ["b", "b"]]


@pytest.mark.parametrize(
    ("function", "may_read"),
    [
        (lambda ctx, number: number, False),
        (lambda ctx, number: print(number, ctx), True),
        (lambda ctx: lambda: ctx, True),
    ],
)
def test_which_functions_get_full_claims(function, may_read):
    assert tenure.App().job(function, name="j")._starter.declaration.may_read_run is may_read


def test_middleware_gives_full_claims_to_jobs_declared_before_and_after_it():
    app = tenure.App()
    before = app.job(lambda ctx: None, name="before")
    app.around_attempt(lambda ctx: (yield))
    after = app.job(lambda ctx: None, name="after")
    assert before._starter.declaration.may_read_run and after._starter.declaration.may_read_run
