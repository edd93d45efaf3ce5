"""When a run's undos are called, and what becomes of the run if they cannot be."""

import asyncio
import contextlib

import pytest

import tenure
from tenure._features.monitoring import failures
from tenure._util.text import KEY_LIMIT
from tests.limits.support import outcome
from tests.undo.support import calls, settle, stock_moves
from tests.web.support import Served

UNDONE = ["charge", "refund charge-id", "release shelf"]


def worked(sandbox, run):
    sandbox.work()
    return run.refresh()


@pytest.mark.contract
def test_a_failed_run_undoes_newest_first(sandbox, jobs):
    run = sandbox.run(jobs.order, then="fail")
    assert (*outcome(run), run.message, run.ending) == ("failed", "failure", "Turned down.", None)
    assert (calls(sandbox), stock_moves(sandbox, run)) == (UNDONE, [-1, 1])
    charge, refund = run.effects()
    assert (refund.name, refund.state) == ("tenure:undo:charge", "applied")
    assert refund.result == "refund-id" and refund.key != charge.key
    assert [each.name for each in run.records()][2:] == [refund.name, "tenure:undo:reserve"]
    assert sandbox.sql("SELECT * FROM tenure_waits") == []


@pytest.mark.contract
def test_the_error_that_failed_the_run_stays_its_cause(sandbox, jobs):
    jobs.script["refund"] = [tenure.NotApplied()]
    run = sandbox.run(jobs.order, then="raise")
    assert (outcome(run), calls(sandbox)) == (("failed", "error"), UNDONE)
    database = jobs.app._runtime.database
    assert database.read(failures.key_of, run.id).kind == "KeyError"
    assert database.read(failures.causes, [run.id]) == {run.id: "KeyError: 'lost'"}


def test_a_retry_a_wait_and_a_success_undo_nothing(sandbox, jobs):
    assert sandbox.run(jobs.retried).status == "completed"
    assert calls(sandbox) == ["charge"]


@pytest.mark.contract
def test_a_cancel_while_it_waits_keeps_the_key_and_does_not_stop_the_undos(sandbox, jobs):
    run = sandbox.run(jobs.order, then="wait").cancel(by="ana")
    for run in (run, run.cancel(force=True)):  # noqa: B020
        assert (run.status, run.ending, run.finished_at) == ("pending", "cancelled", None)
    with pytest.raises(tenure.AlreadyRunning):
        jobs.order.start()
    run = worked(sandbox, run)
    assert (run.status, calls(sandbox), run.history()[-1].by) == ("cancelled", UNDONE, "ana")


@pytest.mark.contract
def test_undos_outlive_the_deadline_even_when_they_are_retried(sandbox, jobs):
    jobs.script["refund"] = [tenure.NotApplied(retry_after=30)]
    run = jobs.order.using(deadline=60).start(then="wait")
    sandbox.work()
    sandbox.advance(61)
    assert worked(sandbox, run).ending == "timed_out"
    sandbox.advance(31)
    assert (outcome(worked(sandbox, run)), calls(sandbox)) == (("timed_out", "deadline"), UNDONE)


def test_undos_get_a_fresh_budget(sandbox, jobs):
    run = sandbox.run(jobs.order, then="sleep")
    assert (outcome(run), calls(sandbox)) == (("timed_out", "budget"), UNDONE)


@pytest.mark.contract
def test_a_parent_undoes_after_its_children(sandbox, jobs):
    run = sandbox.run(jobs.parent).cancel()
    assert (run.status, run.ending) == ("waiting", "cancelled")
    assert worked(sandbox, run).status == "cancelled"
    assert calls(sandbox) == ["book", *UNDONE, "unbook book-id"]


@pytest.mark.contract
def test_a_resumed_parent_starts_an_undone_child_afresh(sandbox, jobs):
    run = worked(sandbox, sandbox.run(jobs.parent, own_undo=False).cancel())
    resumed = worked(sandbox, run.rerun(resume=True))
    (child,) = resumed.children()
    child.signal("approved")
    assert worked(sandbox, resumed).status == "completed"
    assert calls(sandbox) == [*UNDONE, "charge", "ship"]
    assert child.effects()[0].key != run.children()[0].effects()[0].key


def test_an_undone_run_can_be_rerun_only_from_its_start(sandbox, jobs):
    run = sandbox.run(jobs.order, then="fail")
    with pytest.raises(tenure.InvalidTransition, match="has undone some of its work"):
        run.rerun(resume=True)
    worked(sandbox, run.rerun())
    assert calls(sandbox) == 2 * UNDONE


@pytest.mark.parametrize(
    ("policy", "name", "error"),
    [
        ("verify", 1, KeyError),
        ("idempotent", "refund", KeyError),
        ("verify", "refund", tenure.NotApplied),
    ],
)
def test_an_undo_that_is_safe_to_repeat_is_tried_five_times(sandbox, jobs, policy, name, error):
    jobs.script[name] = [error() for _ in range(6)]
    run = sandbox.run(jobs.order, then="fail", policy=policy)
    assert (*outcome(run), run.ending) == ("needs_review", "undo_failed", "failed")
    assert len(jobs.script[name]) == 1 and "5 times" in run.message
    worked(sandbox, settle(sandbox, run))
    sandbox.advance(2)
    run = worked(sandbox, run)
    assert (outcome(run), calls(sandbox)) == (("failed", "failure"), UNDONE)
    assert stock_moves(sandbox, run) == [-1, 1]


def test_any_other_error_leaves_the_undo_in_doubt_and_a_person_may_give_up(sandbox, jobs):
    jobs.script["refund"] = [ConnectionError("reset")]
    run = sandbox.run(jobs.order, then="fail")
    assert (outcome(run), run.effects()[-1].state) == (("needs_review", "undo_failed"), "in_doubt")
    assert "ConnectionError: reset" in run.diagnostics()[-1].trace and "reset" not in run.message
    run = run.recover("fail", by="ana")
    assert (*outcome(run), run.ending, calls(sandbox)) == ("failed", "recovered", None, ["charge"])
    assert "gave up the undos" in run.message


@pytest.mark.parametrize("action", ["fail", "cancel"])
def test_a_recovery_begins_the_undos_but_a_doubt_comes_first(sandbox, jobs, action):
    jobs.script["ship"] = [ConnectionError()]
    run = sandbox.run(jobs.order)
    assert (*outcome(run), run.ending) == ("needs_review", "effect_uncertain", None)
    run = worked(sandbox, run.recover(action, by="ana"))
    assert (outcome(run), calls(sandbox)) == (("needs_review", "effect_uncertain"), ["charge"])
    run.resolve("ship", applied=False, by="ana")
    run = worked(sandbox, run.recover(action, by="ana"))
    assert (run.status, calls(sandbox)) == ({"fail": "failed"}.get(action, "cancelled"), UNDONE)


def test_verify_settles_the_charge_that_failed_the_run(sandbox, jobs):
    jobs.script["charge"] = [ConnectionError()]
    run = sandbox.run(jobs.order)
    assert (outcome(run), calls(sandbox)) == (("failed", "error"), ["release shelf"])


@pytest.mark.parametrize("change", ["detour", "return"])
def test_a_replay_that_cannot_reach_an_undo_does_nothing(sandbox, jobs, change):
    run = sandbox.run(jobs.fickle).cancel()
    jobs.script[change] = True
    run = worked(sandbox, run)
    assert (outcome(run), calls(sandbox)) == (("needs_review", "undo_failed"), ["charge"])
    assert "did not reach the undo of 'reserve'" in run.message
    jobs.script.clear()
    assert worked(sandbox, run.recover("resume", by="ana")).status == "cancelled"
    assert calls(sandbox) == UNDONE


def test_of_several_tries_at_a_name_the_one_that_worked_is_undone(sandbox, jobs):
    jobs.script["first"] = [tenure.NotApplied()]
    assert sandbox.run(jobs.two_providers).status == "failed"
    assert calls(sandbox) == ["second", "refund-second second-id"]


def test_an_undo_is_called_before_the_job_is_unwound(sandbox, jobs):
    assert sandbox.run(jobs.with_a_client).effects()[-1].result == [True, 5000, True]


def test_an_undo_that_no_replay_could_reach_is_a_misuse(sandbox, jobs):
    runs = {how: sandbox.run(jobs.misused, how) for how in ("a step", "a batch loop")}
    runs['on_interrupt="resume"'] = sandbox.run(jobs.not_resumable)
    for text, run in runs.items():
        assert outcome(run) == ("failed", "misuse") and text in run.message
    assert calls(sandbox) == []


def test_what_an_undo_emits_is_output(sandbox):
    @sandbox.app.job(on_interrupt="resume")
    def talk(ctx):
        ctx.emit("begun")
        ctx.effect("charge", lambda key: ctx.emit("charged"), undo=lambda *_: ctx.emit("refunded"))
        ctx.step("later", lambda: None)
        raise tenure.Failure("Turned down.")

    assert [item.value for item in sandbox.run(talk).output()] == ["begun", "charged", "refunded"]


def test_a_jobs_other_tasks_neither_go_on_nor_break_off_the_undos(sandbox):
    seen = []

    async def undo(key, name):
        await asyncio.sleep(0.05)
        seen.append(f"undo {name}")

    @sandbox.app.job(on_interrupt="resume")
    async def trip(ctx):
        async def book(name, then):
            await ctx.effect(name, lambda key: name, undo=undo)
            await then()

        async def give_up():
            await asyncio.sleep(0.3 if ctx.attempt == 1 else 0.02)
            raise tenure.Failure("No car.")

        async def confirm():
            await asyncio.sleep(600 if ctx.attempt == 1 else 0)
            await ctx.effect("confirm", seen.append)

        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(book("flight", confirm))
            tasks.create_task(book("hotel", give_up))
            tasks.create_task(book("train", give_up))

    run = sandbox.run(trip)
    booked = [each.name for each in run.records()[:3]]
    assert (run.status, seen) == ("failed", [f"undo {name}" for name in reversed(booked)])


def test_a_restart_forgets_the_undos(sandbox):
    undone = []

    @sandbox.app.job(on_interrupt="resume")
    def turns(ctx, turn: int = 1):
        ctx.effect("charge", lambda key: turn, undo=lambda key, paid: undone.append(paid))
        if turn == 2:
            raise tenure.Failure("Turned down.")
        ctx.restart(turn=2)

    assert (sandbox.run(turns).status, undone) == ("failed", [2])


def test_assert_interruptible_fails_the_job_at_each_point(sandbox):
    ledger, refund, balances = [], [-30], []

    @sandbox.app.job(on_interrupt="resume")
    def pay(ctx):
        ctx.effect(
            "charge", lambda key: ledger.append(30), undo=lambda *_: ledger.append(refund[0])
        )
        ctx.wait_until("pause", 5)

    def prove(**checks):
        sandbox.assert_interruptible(
            pay, check=lambda _: ledger == [30], reset=ledger.clear, **checks
        )

    prove(check_undone=lambda run: balances.append((run.status, *ledger)))
    assert set(balances) == {("failed",), ("failed", 30, -30)}
    refund[0] = -20
    with pytest.raises(AssertionError, match=r"Failure 2 of .* the check returned False"):
        prove(check_undone=lambda run: sum(ledger) == 0)
    refund.clear()
    with pytest.raises(AssertionError, match=r"(?s)Failure 2 of .*needs_review.*IndexError"):
        prove()


def test_a_run_that_is_undoing_takes_no_signal(sandbox, jobs):
    run = sandbox.run(jobs.order, then="wait").cancel()
    with pytest.raises(tenure.InvalidTransition, match="is ending"):
        run.signal("approved", True)


@pytest.mark.parametrize("retries", [0, 1])
def test_an_undo_in_the_handler_of_the_error_that_ends_the_run_is_called(sandbox, retries):
    done = []

    def primary():
        done.append("primary")
        raise OSError

    @sandbox.app.job(on_interrupt="resume", retries=retries)
    def book(ctx):
        try:
            ctx.step("primary", primary)
        except OSError:
            ctx.effect("backup", str, undo=lambda key, result: done.append("undone"))
            raise

    assert outcome(sandbox.run(book)) == ("failed", "error")
    assert done == ["primary"] * (retries + 1) + ["undone"]


def test_a_map_that_was_still_starting_does_not_keep_another_task_from_its_undos(sandbox):
    undone, started = [], 0

    @sandbox.app.job(on_interrupt="resume", max_pending=1)
    def child(ctx, number: int):
        ctx.wait_for("never")

    @sandbox.app.job(on_interrupt="resume")
    async def saga(ctx):
        async def pay():
            await ctx.wait_for("go")
            if started:
                await asyncio.sleep(0.3)  # The map gets to its next start first.
            await ctx.effect("charge", str, undo=lambda key, result: undone.append("charge"))

        items = [{"number": number} for number in range(9)]
        await asyncio.gather(ctx.map("all", child, items, tolerate=None), pay())

    run = saga.start()
    sandbox.work()
    run.signal("go", True)
    sandbox.work()
    started = len(run.cancel().children())
    assert (worked(sandbox, run).status, undone) == ("cancelled", ["charge"])
    assert len(run.children()) == started < 9


def test_a_start_that_a_replay_meets_sooner_does_not_keep_a_task_from_its_undos(sandbox):
    done = []

    @sandbox.app.job
    def notify(ctx):
        done.append("notified")

    @sandbox.app.job(on_interrupt="resume")
    async def saga(ctx):
        charged = asyncio.Event()

        async def tell():
            if ctx.attempt == 1:
                await charged.wait()
            await notify.astart()

        async def pay():
            await asyncio.sleep(0.2 * (ctx.attempt - 1))
            await ctx.effect("charge", str, undo=lambda key, result: done.append("refunded"))
            charged.set()

        await asyncio.gather(pay(), tell())
        raise tenure.Failure("Turned down.")

    run = saga.start()
    assert (worked(sandbox, run).status, sorted(done)) == ("failed", ["notified", "refunded"])


def test_a_start_or_a_send_in_a_finally_is_not_repeated_by_the_undos(sandbox, jobs):
    @jobs.app.around_attempt
    def audit(ctx):
        try:
            yield
        finally:
            if ctx.run.job == jobs.tells.name:
                jobs.told.start("audit")

    jobs.script["refund"] = [tenure.NotApplied(retry_after=0)]
    run = jobs.tells.start()
    assert (worked(sandbox, run).status, run.refresh().attempt) == ("failed", 3)
    assert calls(sandbox, run) == ["charge", "refund charge-id"]
    told = sorted(each.args()["what"] for each in jobs.app.runs(job=jobs.told.name))
    assert told == ["audit"] * 3 + ["deferred"] * 3 + ["failed", "over", "undone"]
    assert [each.value for each in jobs.app.runs(key="inbox")[0].messages()] == ["over"]


def test_the_undo_of_an_effect_with_the_longest_name_can_be_resolved(sandbox):
    def refund(key, result):
        raise TimeoutError

    @sandbox.app.job(on_interrupt="resume")
    def pay(ctx):
        ctx.effect("n" * KEY_LIMIT, str, undo=refund)
        raise tenure.Failure("Turned down.")

    run = sandbox.run(pay)
    assert outcome(run) == ("needs_review", "undo_failed")
    with contextlib.ExitStack() as stack:
        body = {"effect": run.effects()[1].name, "applied": True}
        reply = Served(stack, sandbox.app).olga.post(f"/api/runs/{run.id}/resolve", json=body)
    assert reply.status_code == 200
    assert worked(sandbox, run.recover("resume", by="ana")).status == "failed"
