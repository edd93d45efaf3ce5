"""An accepted message is received once and in order, or is shown as unread."""

import asyncio
from decimal import Decimal

import pytest
import sqlalchemy as sa

import tenure
from tenure._features.messages import sending


def unread(run):
    return [message.value for message in run.messages()]


@pytest.mark.contract
def test_yes_no_yes_arrives_as_it_was_sent(sandbox, either):
    run = either.listen.send("yes", user=7, turns=4)
    assert (run.status, run.key, unread(run)) == ("pending", "user:7", ["yes"])
    sandbox.work()
    assert run.refresh().message == "Waiting for a message."
    assert either.listen.send("no", 7).id == run.id
    assert run.send("yes", by="ana").status == "pending"
    assert [(each.value, each.by) for each in run.messages()] == [("no", None), ("yes", "ana")]
    sandbox.work()
    run.send((Decimal("1.5"), None))
    sandbox.work()
    assert run.result() == either.heard == ["yes", "no", "yes", (Decimal("1.5"), None)]
    assert unread(run) == []
    assert [each.by for each in run.history() if each.kind == "message_sent"][2] == "ana"
    with pytest.raises(tenure.InvalidTransition, match="It has ended: it is completed"):
        run.send("late")


def test_a_misfit_is_used_up_and_a_timeout_leaves_a_later_message(sandbox, either):
    run = either.numbers.start()
    run.send("seven")
    sandbox.work()
    sandbox.advance(61)
    run.send("7")  # after the timeout, though before any worker has seen that
    sandbox.work()
    sandbox.advance(1)
    sandbox.work()
    assert run.result() == ["InvalidArguments", "WaitTimeout", 7]


def test_an_uncaught_timeout_ends_the_run_and_a_resumed_rerun_waits_afresh(sandbox, jobs):
    run = jobs.listen.send("first", 1, turns=2, timeout=60)
    sandbox.work()
    sandbox.advance(61)
    sandbox.work()
    assert (run.refresh().status, run.refresh().reason) == ("timed_out", "wait_timeout")
    again = run.rerun(resume=True)
    sandbox.work()
    again.send("second")
    sandbox.work()
    assert again.result() == jobs.heard == ["first", "second"]


def test_a_timeout_of_zero_takes_only_what_is_there(sandbox, jobs):
    run = jobs.listen.send("there", 1, turns=2, timeout=0)
    sandbox.work()
    assert (run.refresh().status, run.refresh().attempt, jobs.heard) == ("timed_out", 1, ["there"])


@pytest.mark.contract
def test_what_a_completed_run_left_goes_to_a_new_one(sandbox, jobs):
    chosen = jobs.listen.using(owner="ana", tags="vip", meta={"price": Decimal(1)}, queue="talk")
    first, *_ = [chosen.send(text, 7, turns=2) for text in "abcde"]
    _, second, third = sandbox.work()
    assert (first.result(), second.result(), third.status) == (["a", "b"], ["c", "d"], "waiting")
    assert (third.key, third.owner, third.tags, third.queue) == ("user:7", "ana", ("vip",), "talk")
    assert (third.meta(), third.args(), third.rerun_of) == (first.meta(), first.args(), None)
    assert first.history()[-1].note == f"Its unread messages went to run {second.id}."


def test_the_new_run_of_a_child_has_no_parent(sandbox, jobs):
    @jobs.app.job(on_interrupt="resume")
    def parent(ctx):
        return ctx.call("child", jobs.listen, 7)

    run = parent.start()
    sandbox.work()
    for text in "ab":
        jobs.listen.send(text, 7)
    sandbox.work()
    assert (run.result(), jobs.heard) == (["a"], ["a", "b"])
    assert [each.parent for each in jobs.app.runs(job=jobs.listen)] == [None, run.id]


@pytest.mark.contract
@pytest.mark.parametrize("in_line", ["listen", "deaf"])
def test_runs_in_line_keep_their_turn(sandbox, jobs, in_line):
    for text in "ab":
        jobs.listen.send(text, 7)
    queued = getattr(jobs, in_line).using(if_running="queue").start(7)
    worked = sandbox.work()
    assert jobs.heard == ["a", "b"] and worked[1].id == queued.id
    assert len(worked) == (2 if in_line == "listen" else 3)
    assert sandbox.sql("SELECT COUNT(*) FROM tenure_revisits") == [(0,)]


@pytest.mark.contract
@pytest.mark.parametrize("resume", [False, True])
def test_after_another_end_they_stay_until_a_rerun(sandbox, jobs, resume):
    run, *_ = [jobs.listen.send(text, 7) for text in ("fail", "kept")]
    assert [each.status for each in sandbox.work()] == ["failed"]
    other = jobs.listen.send("new", 7)
    sandbox.work()
    assert (other.result(), unread(run)) == (["new"], ["kept"])
    again = run.rerun(resume=resume)
    assert (unread(run), unread(again)) == ([], ["kept"])


def test_they_stay_with_a_run_that_has_no_key_or_never_asked(sandbox, jobs):
    keyless, deaf = jobs.keyless.start().send("a").send("b"), jobs.deaf.send("c", 7)
    assert len(sandbox.work()) == 2
    assert (unread(keyless), unread(deaf)) == (["b"], ["c"])


def test_send_needs_a_key_that_no_other_job_holds(jobs):
    with pytest.raises(tenure.InvalidArguments, match=r"job .*keyless has none"):
        jobs.keyless.send("a")
    assert jobs.keyless.using(key="k").send("a").key == "k"
    holder = jobs.deaf.start(7)
    with pytest.raises(tenure.AlreadyRunning) as refused:
        jobs.listen.send("a", 7)
    assert (refused.value.run.id, unread(holder)) == (holder.id, [])
    with pytest.raises(tenure.InvalidArguments, match="user"):
        jobs.listen.send("a", "seven")


def test_on_start_is_called_only_for_a_send_that_starts(jobs):
    starts = []
    jobs.app.on_start(starts.append)
    for text in "ab":
        jobs.listen.send(text, 7)
    assert len(starts) == 1


@pytest.mark.contract
def test_a_request_id_adds_one_message_whatever_happened_since(sandbox, jobs):
    once = jobs.chat.using(request_id="event-1")
    run = once.send("a", 7)
    for _ in range(2):
        run.send("b", request_id="event-1")
    sandbox.work()  # It restarts.
    assert once.send("a", 7).id == run.id
    run.send("bye")
    sandbox.work()
    assert once.send("a", 7).status == run.send("b", request_id="event-1").status == "completed"
    with pytest.raises(tenure.InvalidArguments, match="another value"):
        once.send("other", 7)
    assert (jobs.heard, len(jobs.app.runs())) == (["a", "b", "bye"], 1)


@pytest.mark.contract
def test_a_send_commits_or_rolls_back_with_its_caller(sandbox, jobs):
    with jobs.app.engine.connect() as db:
        jobs.listen.using(connection=db, request_id="1").send("lost", 7)
        db.rollback()
        assert jobs.app.runs() == []
        inside = jobs.listen.using(connection=db, request_id="1")
        run = inside.send("a", 7, turns=3)
        assert inside.send("a", 7).id == jobs.listen.using(connection=db).send("b", 7).id == run.id
        db.commit()
        sandbox.work()
        run.send("c", connection=db)
        db.commit()
    sandbox.work()
    assert run.result() == ["a", "b", "c"]


@pytest.mark.contract
def test_async_callers(sandbox, jobs):
    async def main():
        engine = jobs.app._runtime.database.async_engine()
        run = await jobs.listen.asend("a", 7, turns=4)
        await run.asend("b")
        async with engine.begin() as db:
            await jobs.listen.using(connection=db).asend("c", 7)
            await run.asend("d", connection=db)
        await engine.dispose()
        return run

    assert unread(asyncio.run(main())) == ["a", "b", "c", "d"]


@pytest.mark.contract
def test_past_a_limit_nothing_is_recorded(sandbox, jobs, full_size, monkeypatch):
    with pytest.raises(tenure.InvalidArguments, match="1,000,000"):
        jobs.listen.send("x" * 1_000_001, 7)
    with pytest.raises(tenure.InvalidArguments, match="The message"):
        jobs.listen.send(object(), 7)
    assert jobs.app.runs() == []
    run, limit = jobs.listen.send(0, 7), 10_000 if full_size else 5
    assert sending.UNREAD_LIMIT == 10_000
    monkeypatch.setattr(sending, "UNREAD_LIMIT", limit)
    with jobs.app.engine.begin() as db:
        row = {"run": run.id, "value": db.scalar(sa.text("SELECT value FROM tenure_messages"))}
        more = "INSERT INTO tenure_messages (run_id, value, at) VALUES (:run, :value, 1)"
        db.execute(sa.text(more), [row] * (limit - 2))
    run.send("last")
    with jobs.app.engine.begin() as db:
        for job in (jobs.listen, jobs.listen.using(connection=db)):
            with pytest.raises(tenure.QueueFull, match=f"limit of {limit:,} unread messages"):
                job.using(request_id="full").send("more", 7)
    assert len(run.messages()) == limit
    assert sandbox.sql("SELECT COUNT(*) FROM tenure_requests") == [(0,)]


def test_a_send_that_would_start_heeds_max_pending(sandbox):
    @sandbox.app.job(key="{user}", max_pending=1)
    def narrow(ctx, user: int):
        pass

    run, *_ = [narrow.send(text, 1) for text in "ab"]
    with pytest.raises(tenure.QueueFull):
        narrow.send("c", 2)
    assert (unread(run), len(sandbox.app.runs())) == (["a", "b"], 1)


def test_a_replay_does_not_send_again(sandbox, jobs):
    target, ended = jobs.listen.start(1, turns=9), jobs.deaf.start(3)
    sandbox.work()

    @jobs.app.job(on_interrupt="resume")
    def plain(ctx):
        for turn in range(2):
            target.send("same")
            jobs.listen.send("same", 1)
            with pytest.raises(tenure.InvalidTransition):
                ended.send("late")
            ctx.wait_until(f"pause:{turn}", 1)

    @jobs.app.job(on_interrupt="resume")
    async def awaited(ctx):
        await asyncio.gather(target.asend("async"), ctx.wait_until("pause", 1))
        await jobs.listen.asend("async", 1)
        await ctx.wait_until("again", 1)

    assert sandbox.run(plain).status == sandbox.run(awaited).status == "completed"
    sandbox.work()
    assert jobs.heard == ["same"] * 4 + ["async"] * 2


def test_tasks_that_receive_at_once_get_a_message_each(sandbox):
    @sandbox.app.job(on_interrupt="resume")
    async def many(ctx):
        values = await asyncio.gather(*(ctx.receive(f"message:{n}") for n in range(4)))
        before = await ctx.step("before", lambda: values)
        await ctx.wait_until("pause", 1)
        return sorted(values), values == before

    run = many.start().send(1).send(2)
    sandbox.work()
    run.send(3).send(4)
    sandbox.work()
    sandbox.advance(1)
    sandbox.work()
    assert run.result() == ([1, 2, 3, 4], True)


def test_receive_is_refused_where_a_wait_is(sandbox):
    @sandbox.app.job
    def not_resumable(ctx):
        ctx.receive("message")

    @sandbox.app.job(on_interrupt="resume")
    def in_a_step(ctx):
        ctx.step("step", lambda: ctx.receive("message"))

    runs = [job.start().send("kept") for job in (not_resumable, in_a_step)]
    assert [run.reason for run in sandbox.work()] == ["misuse"] * 2
    assert [unread(run) for run in runs] == [["kept"]] * 2


def test_messages_expire_with_the_result(sandbox, jobs):
    run = jobs.deaf.send("a", 7)
    sandbox.work()
    sandbox.advance(8 * 86400)
    with pytest.raises(tenure.NoResult, match="expired"):
        run.messages()
    jobs.app.purge()
    assert sandbox.sql("SELECT COUNT(*) FROM tenure_messages") == [(0,)]
