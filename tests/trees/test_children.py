"""`start`, `join`, `call` and `map`."""

from datetime import UTC, datetime, timedelta

import pytest
from pydantic import BaseModel

import tenure
from tenure._features.children import calls, child_starts, children, maps


def resumable(sandbox, **options):
    return sandbox.app.job(on_interrupt="resume", **options)


def test_calls_return_their_childrens_results_and_start_each_once(sandbox, either):
    run = sandbox.run(either.calls, 3)
    assert (run.result(), sandbox.signals("squared")) == ([0, 1, 4], ["0", "1", "2"])
    assert [child.parent for child in sandbox.app.runs(job="square")] == [run.id] * 3


def test_join_returns_children_however_they_ended(sandbox, either):
    sandbox.release("break-1")
    assert sandbox.run(either.joins, 3).result() == ["completed", "failed", "completed"]


@pytest.mark.parametrize("order", [list, reversed])
def test_a_childs_end_costs_no_more_in_a_larger_join(sandbox, jobs, monkeypatch, order):
    monkeypatch.setattr(calls, "_WATCHED", 4)
    worker, looked_at = sandbox._opened()._worker, []
    unended_among = children.unended_among
    monkeypatch.setattr(
        children,
        "unended_among",
        lambda db, ids: looked_at.append(len(ids)) or unended_among(db, ids),
    )
    run = jobs.joins.start(40)
    worker.work_on(run)
    assert run.refresh().message == "Waiting for 40 children."
    for child in order(run.children()[::-1]):
        worker.work_on(child), worker.work_on(run)
    assert (run.result(), max(looked_at)) == (["completed"] * 40, 4)
    assert run.refresh().attempt == 2 if order is list else run.refresh().attempt <= 4


@pytest.mark.contract
def test_a_join_waits_for_a_straggler_that_it_did_not_watch(sandbox, jobs, monkeypatch):
    monkeypatch.setattr(calls, "_WATCHED", 4)

    @resumable(sandbox)
    def parent(ctx):
        runs = [
            ctx.start(f"n:{n}", *((jobs.square, n) if n != 1 else (jobs.approval,)))
            for n in range(12)
        ]
        return ctx.join(*runs)[1].result()

    run = sandbox.run(parent)
    assert run.message == "Waiting for its child 'n:1'."
    sandbox.app.runs(job="approval")[0].signal("approved", "late"), sandbox.work()
    assert run.result() == "late"


@pytest.mark.contract
def test_a_map_gives_its_runs_in_order_and_wakes_its_parent_once(sandbox, either, monkeypatch):
    monkeypatch.setattr(maps, "CHUNK", 3)
    run = sandbox.run(either.maps, 9)
    assert (run.result(), run.attempt) == ([n * n for n in range(9)], 2)
    assert (run.stage, run.progress.done, run.progress.total) == ("squares", 9, 9)


def test_an_uncaught_failure_of_a_child_fails_its_parent(sandbox, jobs):
    sandbox.release("break-1")
    run = sandbox.run(jobs.calls, 3)
    assert (run.status, run.reason) == ("failed", "child_failed")
    assert "'square:1'" in run.message
    assert run.message.endswith("1 is broken.")


def test_a_map_past_its_tolerance_cancels_the_rest(sandbox, jobs):
    sandbox.release("break-1"), sandbox.release("break-2")
    run = sandbox.run(jobs.maps, 5, tolerate=1)
    assert (run.reason, sandbox.signals("squared")) == ("child_failed", ["0", "1", "2"])
    assert run.message.endswith("1 is broken.")
    assert len(run.children(status="cancelled")) == 2


@pytest.mark.contract
def test_a_maps_progress_counts_ended_children_while_it_waits(sandbox):
    part = resumable(sandbox, name="part")(lambda ctx, slow: slow and ctx.wait_for("go"))
    arguments = [{"slow": slow} for slow in (False, True, False)]
    whole = resumable(sandbox, name="whole")(lambda ctx: len(ctx.map("parts", part, arguments)))
    run = sandbox.run(whole)
    assert (run.status, run.progress.done, run.progress.total) == ("waiting", 2, 3)


class TestMeaning:
    @pytest.mark.parametrize("tolerate", [1, None])
    def test_a_map_returns_the_failures_that_it_tolerates(self, sandbox, jobs, tolerate):
        sandbox.release("break-1")
        assert sandbox.run(jobs.maps, 3, tolerate).result() == [0, None, 4]

    def test_an_empty_map_does_not_wait(self, sandbox, jobs):
        run = sandbox.run(jobs.maps, 0)
        assert (run.result(), run.attempt) == ([], 1)

    def test_results_of_any_size_come_back_typed_on_every_replay(self, sandbox):
        class Page(BaseModel):
            text: str

        def page(ctx, size: int):
            return Page(text="x" * size)

        page.__annotations__["return"] = Page
        page = sandbox.app.job(page)

        @resumable(sandbox)
        def book(ctx):
            pages = [ctx.call(f"page:{size}", page, size) for size in (1, 50_000)]
            parts = ctx.map("more", page, [{"size": 2}, {"size": 60_000}])
            return [len(each.text) for each in (*pages, *(part.result() for part in parts))]

        assert sandbox.run(book).result() == [1, 50_000, 2, 60_000]

    def test_a_caught_failure_is_raised_again_on_every_replay(self, sandbox, jobs):
        sandbox.release("break-1")
        seen = []

        @resumable(sandbox)
        def parent(ctx):
            try:
                ctx.call("first", jobs.square, 1)
            except tenure.ChildFailed as error:
                seen.append((error.run.id, error.run.status))
            return ctx.call("second", jobs.square, 2)

        assert sandbox.run(parent).result() == 4
        assert seen == [(seen[0][0], "failed")] * 2

    def test_a_replayed_start_gives_the_child_whatever_the_arguments(self, sandbox, jobs):
        @resumable(sandbox)
        def parent(ctx):
            child = ctx.start("child", jobs.square, ctx.attempt + 1)
            ctx.join(child)
            return [child.status, child.result()]

        assert sandbox.run(parent).result() == ["completed", 4]

    def test_a_child_takes_after_its_parent_unless_told_otherwise(self, sandbox, jobs):
        causes = []
        sandbox.app.on_start(lambda start: causes.append(start.cause))
        deadline = datetime.now(UTC) + timedelta(days=1)

        @resumable(sandbox)
        def parent(ctx):
            ctx.start("heir", jobs.square, 1)
            ctx.start("other", jobs.square.using(owner="bo", queue="slow"), 2)

        run = sandbox.run(parent.using(owner="ana", deadline=deadline, tags=["t"], meta={"a": 1}))
        other, heir = run.children()
        assert (heir.owner, heir.tags, heir.meta()) == ("ana", ("t",), {"a": 1})
        assert (other.owner, other.queue, causes) == ("bo", "slow", ["start", "child", "child"])
        assert len(sandbox.sql("SELECT DISTINCT deadline_at FROM tenure_runs")) == 1

    def test_a_retry_leaves_the_children_alone(self, sandbox, jobs):
        @resumable(sandbox, retries=1)
        def parent(ctx):
            child = ctx.start("child", jobs.sleeper, 3600)
            if ctx.attempt == 1:
                raise ValueError
            return ctx.join(child)[0].result()

        assert sandbox.run(parent).result() == "rested"

    def test_a_caught_busy_key_is_raised_again_after_the_key_is_free(self, sandbox, jobs):
        keyed = jobs.square.using(key="k")
        holder = keyed.using(delay=60).start(1)

        @resumable(sandbox)
        def parent(ctx):
            try:
                ctx.start("child", keyed, 2)
            except tenure.AlreadyRunning as error:
                ctx.wait_for("go")
                return error.run.id

        run = sandbox.run(parent)
        holder.cancel(), run.signal("go"), sandbox.work()
        assert (run.result(), run.children()) == (holder.id, [])

    def test_an_uncaught_busy_key_is_tried_again_by_a_retry(self, sandbox, jobs):
        keyed = jobs.square.using(key="k")
        holder = keyed.using(delay=3600).start(1)

        @resumable(sandbox, retries=1)
        def parent(ctx):
            ctx.defer(holder.cancel)
            return ctx.call("child", keyed, 2)

        assert sandbox.run(parent).result() == 4

    def test_children_can_be_called_inside_a_batch_loop(self, sandbox, jobs):
        @resumable(sandbox)
        def parent(ctx):
            for batch in ctx.batches("all", range(4), size=2):
                batch.count(sum=sum(ctx.call(f"n:{n}", jobs.square, n) for n in batch.items))
                batch.done()

        assert sandbox.run(parent).counts == {"sum": 14}

    def test_a_maps_source_must_not_change_until_all_are_started(self, sandbox, jobs, monkeypatch):
        monkeypatch.setattr(maps, "CHUNK", 2)

        def source(attempt):
            yield from ({"n": attempt}, {"n": 2})
            if attempt == 1:
                raise ValueError

        parent = resumable(sandbox, name="parent", retries=1)(
            lambda ctx: ctx.map("all", jobs.square, source(ctx.attempt))
        )
        assert sandbox.run(parent).reason == "source_changed"

    def test_a_tree_past_the_limit_of_depth_fails_and_names_it(self, sandbox, jobs):
        assert sandbox.run(jobs.levels, 19).result() == 20
        assert sandbox.run(jobs.levels, 20).message.endswith("at most 20 levels deep.")

    def test_a_map_past_the_limit_of_children_starts_none(self, sandbox, jobs):
        arguments = [{"n": 1}] * (child_starts.CHILDREN_LIMIT + 1)
        parent = resumable(sandbox, name="parent")(lambda ctx: ctx.map("m", jobs.square, arguments))
        run = sandbox.run(parent)
        assert (run.message, run.children()) == ("A run may have at most 1,000,000 children.", [])


def in_a_transaction(ctx, child):
    with ctx.transaction():
        ctx.wait_for("go")


def joins_after_its_batch(ctx, child):
    for batch in ctx.batches("all", [1]):
        run = ctx.start("child", child)
        batch.done()
    ctx.join(run)


MISUSES = {
    "inside a transaction": in_a_transaction,
    "inside a step": lambda ctx, child: ctx.step("s", lambda: ctx.call("c", child)),
    "inside an effect": lambda ctx, child: ctx.effect("e", lambda key: ctx.start("c", child)),
    "inside the arguments": lambda ctx, child: ctx.map("m", child, map(ctx.wait_for, "a")),
    "use ctx.map": joins_after_its_batch,
    "is not a child": lambda ctx, child: ctx.join(child.start()),
    "already used the name": lambda ctx, child: [ctx.start("c", child) for _ in "12"],
    "held by this run or an ancestor": lambda ctx, child: ctx.start("c", child.using(key="k")),
    "takes no request_id": lambda ctx, child: ctx.start("c", child.using(request_id="r")),
}


@pytest.mark.databases("sqlite")
class TestMisuse:
    @pytest.mark.parametrize("problem", MISUSES)
    def test_what_a_replay_could_not_repeat_is_refused(self, sandbox, problem):
        child = sandbox.app.job(name="child")(lambda ctx: None)
        parent = resumable(sandbox, name="parent", key="k")(
            lambda ctx: MISUSES[problem](ctx, child)
        )
        run = sandbox.run(parent)
        assert problem in "".join([run.message, *(each.trace for each in run.diagnostics())])
        assert run.reason == ("effect_uncertain" if "effect" in problem else "misuse")

    def test_a_job_that_cannot_resume_cannot_wait(self, sandbox):
        run = sandbox.run(sandbox.app.job(name="job")(lambda ctx: ctx.wait_until("nap", 1)))
        assert run.reason == "misuse"
        assert 'needs on_interrupt="resume"' in run.message

    def test_a_deferred_function_cannot_wait(self, sandbox):
        job = resumable(sandbox, name="job")(lambda ctx: ctx.defer(lambda: ctx.wait_for("go")))
        assert "inside a deferred function" in sandbox.run(job).diagnostics()[0].trace
