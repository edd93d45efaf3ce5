"""No child outlives its parent, and a resumed tree repeats nothing."""

import pytest

import tenure
from tenure._features.children import endings
from tenure._runs.ending import transitions


def statuses(sandbox):
    return [run.status for run in reversed(sandbox.app.runs())]


@pytest.fixture
def doubtful(sandbox, jobs):
    """A root whose grandchild needs review."""

    @sandbox.app.job(on_interrupt="resume")
    def leaf(ctx):
        ctx.effect("pay", lambda key: 1 / 0)

    middle = sandbox.app.job(name="middle", on_interrupt="resume")(lambda c: c.call("leaf", leaf))
    root = sandbox.app.job(name="root", on_interrupt="resume")(lambda c: c.call("middle", middle))
    return sandbox.run(root), sandbox.app.runs(job=leaf)[0]


def test_a_job_that_returns_waits_for_its_children_with_its_key(sandbox, jobs):
    finished = []
    jobs.leaves_children.on_finish(lambda run: finished.append(run.status))
    run = sandbox.run(jobs.leaves_children.using(key="k"))
    sandbox.work()
    with pytest.raises(tenure.AlreadyRunning, match="is waiting"):
        jobs.square.using(key="k").start(1)
    with pytest.raises(tenure.NoResult, match="it is waiting"):
        run.result()
    run.children()[0].signal("approved"), sandbox.work()
    assert (run.result(), finished) == ("returned", ["completed"])
    assert len(sandbox.signals("parent called")) == 1


def test_cancelling_the_root_stops_every_descendant_and_calls_no_job(sandbox, jobs):
    run = sandbox.run(jobs.leaves_children, below=2)
    calls = sandbox.signals("parent called"), sandbox.signals("called")
    assert run.cancel(by="ana").status == "cancelled"
    assert (sandbox.work(), statuses(sandbox)) == ([], ["cancelled"] * 4)
    assert (sandbox.signals("parent called"), sandbox.signals("called")) == calls
    assert {each.history()[-1].by for each in sandbox.app.runs()} == {"ana"}


@pytest.mark.contract
def test_a_cascade_goes_in_chunks(sandbox, jobs, monkeypatch):
    monkeypatch.setattr(endings, "CASCADE_CHUNK", 2)
    run = jobs.maps.start(5)
    sandbox._opened()._worker.work_on(run)
    assert run.cancel().status == "waiting"
    assert statuses(sandbox).count("cancelled") == 2
    assert (sandbox.work(), statuses(sandbox)) == ([], ["cancelled"] * 6)


@pytest.mark.contract
def test_a_child_that_needs_review_is_named_by_its_ancestors(sandbox, doubtful):
    root, leaf = doubtful
    for run in (root.wait(0), sandbox.app.get(leaf.parent)):
        assert (run.status, run.reason) == ("waiting", "child_needs_review")
        assert leaf.id in run.message
    leaf.resolve("pay", applied=True, by="ana").recover("resume", by="ana")
    assert root.refresh().reason is None
    sandbox.work()
    assert statuses(sandbox) == ["completed"] * 3


def test_no_cascade_moves_a_child_that_needs_review(sandbox, doubtful):
    root, leaf = doubtful
    assert root.cancel(force=True).reason == "child_needs_review"
    assert statuses(sandbox) == ["waiting", "waiting", "needs_review"]
    leaf.recover("fail", by="ana")
    assert statuses(sandbox) == ["cancelled", "cancelled", "failed"]


def test_resuming_a_map_repeats_no_child_that_had_completed(sandbox, jobs):
    sandbox.release("break-2")
    old = sandbox.run(jobs.maps, 5)
    (sandbox.folder / "break-2").unlink()
    new = old.rerun(resume=True)
    sandbox.work()
    assert (new.result(), sandbox.signals("squared")) == ([0, 1, 4, 9, 16], list("012234"))
    assert [child.status for child in new.children()] == ["completed"] * 5
    assert {child.rerun_of for child in new.children()} == {None, *(c.id for c in old.children())}


@pytest.mark.contract
def test_resuming_a_cancelled_tree_resumes_every_level_with_its_signals(sandbox, jobs):
    old = sandbox.run(jobs.leaves_children, below=1)
    sandbox.app.runs(job="approval")[0].signal("approved", 1)
    old.cancel().rerun(resume=True), sandbox.work()
    assert statuses(sandbox) == ["cancelled"] * 3 + ["completed"] * 3


class TestMeaning:
    def test_a_parent_that_fails_cancels_its_children(self, sandbox, jobs):
        run = sandbox.run(jobs.leaves_children, "fail")
        assert (run.message, statuses(sandbox)) == ("It gave up.", ["failed", "cancelled"])

    def test_the_failure_of_a_child_that_nobody_joined_does_not_fail_its_parent(
        self, sandbox, jobs
    ):
        run = sandbox.run(jobs.leaves_children)
        run.children()[0].cancel()
        assert run.result() == "returned"

    def test_a_deadline_overtakes_a_completion(self, sandbox, jobs):
        run = sandbox.run(jobs.leaves_children.using(deadline=60))
        sandbox.advance(61), sandbox.work()
        assert (run.refresh().reason, statuses(sandbox)) == ("deadline", ["timed_out"] * 2)

    def test_a_cancel_does_not_overtake_a_failure(self, sandbox, jobs, doubtful):
        @sandbox.app.job(on_interrupt="resume")
        def parent(ctx):
            ctx.start("child", sandbox.app.jobs["leaf"])
            ctx.wait_until("nap", 60)
            raise tenure.Failure("It gave up.")

        run = sandbox.run(parent).cancel()
        with pytest.raises(tenure.InvalidTransition, match="is ending"):
            run.signal("late")
        run.children()[0].recover("cancel", by="ana")
        assert run.refresh().message == "It gave up."

    @pytest.mark.parametrize("limit", ["deadline", "start_by"])
    def test_a_child_that_runs_out_of_time_wakes_its_parent(self, sandbox, jobs, limit):
        late = jobs.square.using(delay=3600, **{limit: 60})
        parent = sandbox.app.job(name="p", on_interrupt="resume")(lambda c: c.call("c", late, 1))
        assert "is timed_out" in sandbox.run(parent).message

    def test_resuming_keeps_a_failure_that_the_job_had_caught(self, sandbox, jobs):
        @sandbox.app.job(on_interrupt="resume")
        def parent(ctx):
            with pytest.raises(tenure.ChildFailed):
                ctx.call("caught", jobs.square, 1)
            return ctx.call("uncaught", jobs.square, 2)

        sandbox.release("break-1"), sandbox.release("break-2")
        old = sandbox.run(parent)
        (sandbox.folder / "break-2").unlink()
        new = old.rerun(resume=True)
        sandbox.work()
        assert (new.result(), sandbox.signals("squared")) == (4, ["1", "2", "2"])

    def test_resuming_resumes_a_child_whose_failure_the_job_gave_as_its_cause(self, sandbox, jobs):
        @sandbox.app.job(on_interrupt="resume")
        def parent(ctx):
            try:
                return ctx.call("child", jobs.square, 2)
            except tenure.ChildFailed as error:
                raise tenure.Failure("It could not be squared.") from error

        sandbox.release("break-2")
        old = sandbox.run(parent)
        (sandbox.folder / "break-2").unlink()
        new = old.rerun(resume=True)
        sandbox.work()
        assert (old.reason, new.result()) == ("failure", 4)

    @pytest.mark.parametrize("through", ["join", "map"])
    def test_resuming_resumes_a_child_whose_missing_result_ended_the_run(
        self, sandbox, jobs, through
    ):
        @sandbox.app.job(on_interrupt="resume")
        def parent(ctx):
            with pytest.raises(tenure.NoResult):
                ctx.join(ctx.start("caught", jobs.square, 1))[0].result()
            if through == "join":
                runs = ctx.join(*(ctx.start(f"n:{n}", jobs.square, n) for n in (2, 3)))
            else:
                runs = ctx.map("all", jobs.square, [{"n": 2}, {"n": 3}], tolerate=None)
            return [run.result() for run in runs]

        sandbox.release("break-1"), sandbox.release("break-2")
        old = sandbox.run(parent)
        (sandbox.folder / "break-2").unlink()
        new = old.rerun(resume=True)
        sandbox.work()
        assert (new.result(), sandbox.signals("squared")) == ([4, 9], list("1232"))

    def test_the_descendants_that_a_resumed_run_keeps_name_it_as_their_root(self, sandbox, jobs):
        @sandbox.app.job(on_interrupt="resume")
        def middle(ctx):
            return ctx.call("kept", jobs.levels, 1) + ctx.call("broken", jobs.square, 1)

        @sandbox.app.job(on_interrupt="resume")
        def root(ctx):
            return ctx.call("kept", jobs.levels, 2) + ctx.call("middle", middle)

        sandbox.release("break-1")
        new = sandbox.run(root).rerun(resume=True)
        sandbox.work()
        kept = sandbox.app.runs(job="levels")
        assert len(kept) == 5
        for run in kept:
            with pytest.raises(tenure.InvalidTransition, match=f"Resume run {new.id}"):
                run.rerun(resume=True)

    def test_resuming_after_a_deadline_resumes_the_children_that_shared_it(self, sandbox, jobs):
        parent = sandbox.app.job(name="p", on_interrupt="resume")(
            lambda ctx: ctx.call("child", jobs.sleeper, 100)
        )
        old = parent.using(deadline=60).start()
        sandbox.work(), sandbox.advance(101), sandbox.work()
        new = old.rerun(resume=True)
        sandbox.work()
        assert new.result() == "rested"

    def test_resuming_after_a_deadline_reaches_below_a_child_that_was_cancelled_first(
        self, sandbox, jobs
    ):
        delays = [3600]

        @sandbox.app.job(on_interrupt="resume")
        def middle(ctx):
            leaf = ctx.start("leaf", jobs.sleeper, 100)
            if delays:
                raise tenure.Later(delays.pop())
            return ctx.join(leaf)[0].status

        root = sandbox.app.job(name="root", on_interrupt="resume")(lambda c: c.call("m", middle))
        old = root.using(deadline=60).start()
        sandbox.work(), sandbox.advance(101)
        sandbox.app._runtime.database.write(
            transitions.revisit, [run.id for run in sandbox.app.runs()]
        )
        assert statuses(sandbox) == ["timed_out", "cancelled", "timed_out"]
        new = old.rerun(resume=True)
        sandbox.work()
        assert new.result() == "completed"

    def test_a_resumed_run_that_is_cancelled_unbegun_can_be_resumed_again(self, sandbox, jobs):
        sandbox.release("break-1")
        second = sandbox.run(jobs.calls, 2).rerun(resume=True).cancel()
        (sandbox.folder / "break-1").unlink()
        third = second.rerun(resume=True)
        sandbox.work()
        assert third.result() == [0, 1]

    def test_a_wait_whose_timeout_ended_the_run_begins_afresh(self, sandbox, jobs):
        old = sandbox.run(jobs.approval, 60)
        sandbox.advance(61), sandbox.work()
        new = old.rerun(resume=True)
        sandbox.work(), new.signal("approved", 1), sandbox.work()
        assert new.result() == 1

    def test_a_child_is_rerun_without_its_parent_and_never_resumed_alone(self, sandbox, jobs):
        sandbox.release("break-0")
        run = sandbox.run(jobs.calls, 1)
        (child,) = run.children()
        with pytest.raises(tenure.InvalidTransition, match=f"Resume run {run.id}"):
            child.rerun(resume=True)
        assert sandbox.app.select(parent=run).rerun(resume=True).skipped == 1
        assert child.rerun().parent is None

    def test_a_child_is_kept_as_long_as_its_parents_result(self, sandbox):
        app = sandbox.app
        child = app.job(name="child", keep=tenure.Keep(status=0))(lambda ctx: "kept")

        @app.job(on_interrupt="resume", keep=tenure.Keep(status=3600))
        def parent(ctx):
            (run,) = ctx.join(ctx.start("child", child))
            ctx.wait_for("go")
            return run.result()

        run = sandbox.run(parent)
        sandbox.advance(86400), app.purge(), run.signal("go"), sandbox.work()
        sandbox.advance(3000), app.purge()
        assert (run.result(), run.children()[0].result()) == ("kept", "kept")
        sandbox.advance(700), app.purge()
        tables = ("runs", "children", "signals", "waits", "revisits")
        assert [sandbox.sql(f"SELECT * FROM tenure_{table}") for table in tables] == [[]] * 5
