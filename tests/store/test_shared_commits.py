"""Records share commits, and each is still fenced, and durable before its job goes on."""

import asyncio

import pytest
import sqlalchemy as sa

import tenure
from tenure._attempt.journal import shared_commits
from tenure._db.errors import Outage
from tenure._runs import records
from tests.privacy.support import NEW
from tests.support.site import PATIENCE, until

pytestmark = [pytest.mark.contract, pytest.mark.databases("sqlite", "postgres")]

TEXTS = ['say "hi"', "back\\slash", "é 😀 \u0000", "null", "", "line\nbreak", "x" * 5000]


def hold_first_commit(monkeypatch, until_queued):
    """It lasts until that many records wait for the next. Returns the names in each commit."""
    seen, save_many = [], records.save_many

    def noting(db, new):
        if not seen:
            queues = shared_commits._queues.values
            until(lambda: sum(len(queue._waiting) for queue in queues()) >= until_queued)
        seen.append([record.name for record in new])
        return save_many(db, new)

    monkeypatch.setattr(records, "save_many", noting)
    return seen


@pytest.fixture
def commits(monkeypatch):
    return hold_first_commit(monkeypatch, len(TEXTS) - 2)


def gathering(sandbox, calls):
    @sandbox.app.job(on_interrupt="resume")
    async def job(ctx):
        def step(at):
            return ctx.step(f'"{at}" é\\', lambda: calls.append(at) or TEXTS[at])

        values = await asyncio.gather(*map(step, range(len(TEXTS))))
        await ctx.wait_until("later", 60)
        return values

    return job


def test_records_that_come_during_a_commit_share_the_next_and_come_back_unchanged(sandbox, commits):
    calls = []
    run = sandbox.run(gathering(sandbox, calls))
    assert (run.result(), calls) == (TEXTS, list(range(len(TEXTS))))
    # The first step is alone, and the longest value is written by itself.
    assert [len(names) for names in commits[:2]] == [1, len(TEXTS) - 2]


def test_sealed_records_share_a_commit(sandbox, commits, monkeypatch):
    sandbox.open(tenure.App(encryption_keys=[NEW]))
    save, alone = records.save, []
    monkeypatch.setattr(
        records, "save", lambda *all, **kw: alone.append(not kw) or save(*all, **kw)
    )
    assert sandbox.run(gathering(sandbox, [])).result() == TEXTS
    assert (len(commits[1]), alone.count(True)) == (len(TEXTS) - 2, 1)
    assert "slash" not in str(sandbox.sql("SELECT value FROM tenure_records"))


def test_after_a_failed_shared_commit_each_job_writes_its_own(sandbox, monkeypatch):
    def failing(db, new):
        raise Outage("The database cannot be reached.")

    monkeypatch.setattr(records, "save_many", failing)
    calls = []
    run = sandbox.run(gathering(sandbox, calls))
    assert (run.result(), calls) == (TEXTS, list(range(len(TEXTS))))


def test_a_task_that_is_cancelled_while_it_queues_holds_up_nobody(sandbox, monkeypatch):
    hold_first_commit(monkeypatch, 1)
    calls = []

    @sandbox.app.job(on_interrupt="resume")
    async def job(ctx):
        def step(name):
            return ctx.step(name, lambda: calls.append(name) or name)

        tasks = [asyncio.ensure_future(step(name)) for name in "abc"]
        while len(calls) < 3:
            await asyncio.sleep(0)
        tasks[1].cancel()
        await asyncio.wait(tasks)
        return [tasks[0].result(), await step("b"), tasks[2].result()]

    assert (sandbox.run(job).result(), calls) == (["a", "b", "c"], ["a", "b", "c"])


@pytest.mark.databases("postgres")
@pytest.mark.parametrize("flavour", ["sync", "async"])
def test_a_locked_run_holds_up_no_other_and_a_lost_one_records_nothing(site, flavour):
    job = site.load("workflows.py", flavour=flavour).workflow
    locked, lost, *others = job.start_many({"number": number} for number in range(20))
    site.worker()
    site.wait_for("began", 20)
    with site.app.engine.begin() as db:
        lock = sa.text("SELECT 1 FROM tenure_runs WHERE id IN (:one, :other) FOR UPDATE")
        db.execute(lock, {"one": locked.id, "other": lost.id})
        site.release("go")
        assert [run.wait(PATIENCE).result() for run in others] == [3 * n for n in range(2, 20)]
        assert not {"0 0", "1 0"} & set(site.signals("recorded"))
        db.execute(sa.text("UPDATE tenure_runs SET attempt = 2 WHERE id = :id"), {"id": lost.id})
    assert locked.wait(PATIENCE).status == "completed"
    until(lambda: lost.refresh().status == "completed")
    written = site.sql("SELECT DISTINCT attempt FROM tenure_records WHERE run_id = :id", id=lost.id)
    assert [attempt for (attempt,) in written] == [lost.refresh().attempt]


def test_a_step_on_the_leaders_own_thread_does_not_wait_for_it(sandbox, monkeypatch):
    """As in a signal's handler, or in a greenlet where gevent has not patched threads."""
    interruptions, write = [], shared_commits._write

    def interrupted(*details):
        while interruptions:
            interruptions.pop()()
        return write(*details)

    monkeypatch.setattr(shared_commits, "_write", interrupted)

    @sandbox.app.job(on_interrupt="resume")
    def job(ctx):
        found = []
        interruptions.append(lambda: found.append(ctx.step("second", lambda: 2)))
        return [ctx.step("first", lambda: 1), *found]

    assert sandbox.run(job).result() == [1, 2]
