"""A run that restarts begins afresh, and keeps what it has not been told yet."""

import asyncio
import contextlib
from pathlib import Path

import pytest

import tenure
from tenure._db import schema
from tenure._features.waits import signals


@pytest.mark.contract
def test_a_run_keeps_its_identity_and_its_unread_messages(sandbox, either):
    chat = either.chat.using(owner="ana", deadline=3600)
    run, *_ = [chat.send(text, 7) for text in "abcde"]
    (same,) = sandbox.work()
    assert (same.id, same.key, same.owner, same.status) == (run.id, "user:7", "ana", "waiting")
    assert (run.args(), either.heard) == ({"user": 7, "rounds": 2}, [*"abcde"])
    assert len(set(either.keys)) == 2 and run.effects() == []
    assert [each.name for each in run.records()] == ["message:0", "heard:message:0", "message:1"]
    assert "restarted" in [event.kind for event in run.history()]
    sandbox.advance(3600)
    sandbox.work()
    assert run.refresh().reason == "deadline"


@pytest.mark.contract
def test_its_rows_stop_growing(sandbox):
    @sandbox.app.job
    def child(ctx):
        pass

    @sandbox.app.job(key="k", on_interrupt="resume", keep=tenure.Keep(status=100))
    def forever(ctx):
        with ctx.stage("listen"):
            ctx.receive("message")
        ctx.wait_for("tick")
        with contextlib.suppress(tenure.WaitTimeout):
            ctx.wait_for("never", timeout=0)
        ctx.call("child", child)
        ctx.restart()

    def rows_after(turns):
        for turn in turns:
            forever.using(request_id=str(turn)).send(turn).signal("tick", turn)
            sandbox.work()
            sandbox.advance(31 * 86400)
            sandbox.app.purge()
        tables = [name for name in schema.metadata.tables if name != "tenure_metrics"]
        return {name: sandbox.sql(f"SELECT COUNT(*) FROM {name}") for name in tables}

    assert rows_after(range(2)) == rows_after(range(2, 5))
    assert [run.job for run in sandbox.app.runs()] == [forever.name]


def test_it_gets_a_new_budget_and_new_retries(sandbox):
    failed = set()

    @sandbox.app.job(budget=100, retries=1)
    def again(ctx, left: int):
        ctx.sleep(40)
        if left not in failed:
            failed.add(left)
            raise OSError
        ctx.emit(left)
        return ctx.restart(left - 1) if left else "done"

    run = sandbox.run(again, 3)
    assert (run.result(), run.attempt) == ("done", 8)
    assert [item.value for item in run.output()] == [3, 2, 1, 0]


def test_output_is_kept_and_files_of_the_same_names_are_replaced(sandbox):
    @sandbox.app.job(on_interrupt="resume")
    def again(ctx, turn: int = 0):
        ctx.step("say", lambda: ctx.emit(turn))
        ctx.step("write", lambda: write(ctx, turn))
        for batch in ctx.batches("loop", [turn]):
            batch.file("in parts").write(b"%d" % turn)
            batch.done()
        if turn < 2:
            ctx.restart(turn + 1)

    def write(ctx, turn):
        with ctx.file("latest") as file:
            file.write(b"%d" % turn)

    run = sandbox.run(again)
    assert [item.value for item in run.output(follow=True)] == [0, 1, 2]
    with run.open("latest") as latest, run.open("in parts") as in_parts:
        assert (latest.read(), in_parts.read()) == (b"2", b"2")


def test_it_keeps_only_the_signals_that_it_has_not_received(sandbox):
    @sandbox.app.job(on_interrupt="resume", renamed={"old": "new"})
    def twice(ctx, second: bool = False):
        if not second:
            ctx.wait_for("plain"), ctx.wait_for("new"), ctx.first("race", signals=["won", "lost"])
            with contextlib.suppress(tenure.WaitTimeout):
                ctx.wait_for("late", timeout=0)
            ctx.restart(True)
        return [ctx.wait_for(name) for name in ("lost", "plain", "new", "won", "late")]

    run = twice.start()
    for name in ("plain", "old", "won", "lost"):
        run.signal(name, 1)
    sandbox.work()
    for name in ("plain", "old", "won", "late"):
        run.signal(name, 2)
    sandbox.work()
    assert run.result() == [1, 2, 2, 2, 2]


def test_it_is_refused_with_a_live_child_a_doubt_or_inside_a_step(sandbox, jobs):
    @jobs.app.job(on_interrupt="resume")
    def refused(ctx, why: str):
        if why == "child":
            ctx.start("child", jobs.slow, 60)
        if why == "doubt":
            with contextlib.suppress(ZeroDivisionError):
                ctx.effect("charge", lambda _: 1 / 0)
        if why == "step":
            ctx.step("step", lambda: ctx.restart("never"))
        ctx.restart(*([] if why == "arguments" else ["never"]))

    assert "has not ended. Join it first" in sandbox.run(refused, "child").message
    doubt = sandbox.run(refused, "doubt")
    assert doubt.status == "needs_review" and "'charge' is in doubt" in doubt.message
    assert "inside a step" in sandbox.run(refused, "step").message
    assert "InvalidArguments" in sandbox.run(refused, "arguments").diagnostics()[0].trace


def test_a_doubt_that_a_cleanup_left_is_not_forgotten(sandbox, jobs):
    @jobs.app.job(on_interrupt="resume")
    async def racing(ctx, second: bool = False):
        async def doubt(_):
            raise OSError

        ctx.defer(lambda: ctx.effect("charge", doubt))
        await asyncio.sleep(0)
        await ctx.restart(True)

    run = sandbox.run(racing)
    assert (run.status, run.args()) == ("needs_review", {})
    assert [each.state for each in run.effects()] == ["in_doubt"]


def test_a_cancel_comes_before_a_restart(sandbox):
    @sandbox.app.job(on_interrupt="resume")
    def cancelled(ctx, second: bool = False):
        ctx.step("kept", lambda: 1)
        ctx.defer(lambda: ctx.run.cancel())
        ctx.restart(True)

    run = sandbox.run(cancelled)
    assert (run.status, run.args()) == ("cancelled", {})
    assert [each.name for each in run.records()] == ["kept"]


def test_it_goes_to_the_back_of_its_queue(sandbox):
    order = []

    @sandbox.app.job
    def turns(ctx, name: str, left: int):
        order.append(name)
        if left:
            ctx.restart(name, left - 1)

    turns.start("a", 2), turns.start("b", 2)
    sandbox.work()
    assert order == [*"ababab"]


def test_the_next_run_has_the_latest_arguments(sandbox, jobs):
    for text in ("a", "b", "bye", "bye"):
        jobs.chat.send(text, 7)
    assert [run.result() for run in sandbox.work()] == [1, 1]


@pytest.mark.parametrize("when", ["waiting", "restarting"])
def test_only_the_undos_since_the_last_restart_are_called(sandbox, jobs, when):
    undone = []

    @jobs.app.job(key="k", on_interrupt="resume")
    def saga(ctx, turn: int = 0):
        ctx.effect("book", lambda _: turn, undo=lambda _, booked: undone.append(booked))
        ctx.receive("message")
        if turn == 1:
            ctx.defer(ctx.run.cancel)
        ctx.restart(turn + 1)

    run = saga.send("a")
    sandbox.work()
    if when == "waiting":
        run.send("b").send("c").cancel()
    else:
        run.send("b").send("c")
    sandbox.work()
    assert (run.refresh().status, undone) == ("cancelled", [1])
    assert [each.value for each in run.messages()] == (["b", "c"] if when == "waiting" else ["c"])


@pytest.mark.contract
def test_a_stale_holders_timeout_does_not_end_the_next_wait_of_that_name(sandbox, monkeypatch):
    calls, close = [], signals.close
    monkeypatch.setattr(signals, "close", lambda db, *args: calls.append(args) or close(db, *args))

    @sandbox.app.job(on_interrupt="resume")
    def poll(ctx, patience: int = 0):
        with contextlib.suppress(tenure.WaitTimeout):
            return ctx.wait_for("stop", timeout=patience)
        ctx.restart(1000)

    run = poll.start()
    sandbox.work()
    assert not sandbox.app._runtime.database.write_one(close, *calls[0])
    run.signal("stop", "now")
    sandbox.work()
    assert run.refresh().result() == "now"


@pytest.mark.contract
def test_a_file_from_before_does_not_stand_in_for_one_that_was_half_written(sandbox):
    @sandbox.app.job(on_interrupt="resume", retries=1)
    def report(ctx, day: int = 1):
        with ctx.file("report") as file:
            ctx.step("write", lambda: file.write(b"%d" % day))
            if ctx.attempt == 2:
                raise OSError
        if day == 1:
            ctx.restart(2)

    run = sandbox.run(report)
    assert (run.status, run.reason) == ("failed", "misuse") and "was open across" in run.message


@pytest.mark.contract
def test_a_files_replaced_versions_do_not_pile_up(sandbox):
    @sandbox.app.job(on_interrupt="resume")
    def report(ctx, day: int = 1):
        sandbox.advance(1)
        with ctx.file("report") as file:
            ctx.step("write", lambda: file.write(b"%d" % day))
        if ctx.attempt == 2 and ctx.run.rerun_of is None:
            raise tenure.Failure("Not today.")
        if day < 7:
            ctx.restart(day + 1)

    failed = sandbox.run(report)
    resumed = failed.rerun(resume=True)
    sandbox.work()
    with failed.open("report") as old, resumed.open("report") as new:
        assert (old.read(), new.read()) == (b"2", b"7")
    assert sandbox.sql("SELECT COUNT(*) FROM tenure_files") == [(4,)]  # two of each run


@pytest.mark.contract
@pytest.mark.parametrize("leaves_early", [False, True])
def test_a_batch_file_begins_afresh_and_its_old_parts_are_removed(sandbox, leaves_early):
    @sandbox.app.job(on_interrupt="resume")
    def export(ctx, day: int = 1):
        sandbox.advance(1)
        ctx.receive("go")
        for loop in ("ab", "cd"):
            for batch in ctx.batches(loop, list(loop), size=1):
                with batch.transaction():
                    batch.file("report").write(f"{batch.items[0]}{day}".encode())
                if leaves_early and batch.items[0] == "d":
                    ctx.restart(day + 1)
        ctx.restart(day + 1)

    run, stored = export.start(), []
    for day in range(1, 5):
        run.send("go")
        sandbox.work()
        with run.open("report") as file:
            assert file.read().decode() == f"a{day}b{day}c{day}d{day}"
        rows = [
            len(sandbox.sql(f"SELECT * FROM tenure_{each}")) for each in ("files", "file_parts")
        ]
        ((location,), *_) = sandbox.sql("SELECT location FROM tenure_files")
        folder = Path(location.removeprefix("file://")).parent
        stored.append([*rows, sum(path.is_file() for path in folder.rglob("*"))])
    assert stored[1:] == [[4, 8, 8]] * 3  # this version and the one before it
