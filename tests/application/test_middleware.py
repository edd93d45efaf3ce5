"""`@app.around_attempt`."""

import asyncio
import contextlib
import contextvars

import pytest
import sqlalchemy as sa

import tenure
from tests.support.site import PATIENCE

FLAVOURS = pytest.mark.parametrize("flavour", ["sync", "async"])


def declare(app, flavour, body, **options):
    async def awaiting(ctx):
        await asyncio.sleep(0)
        return body(ctx)

    return app.job(awaiting if flavour == "async" else lambda ctx: body(ctx), name="j", **options)


def fail(ctx):
    raise KeyError("of the job")


def watching(app):
    """Declares a middleware, and returns the exceptions that it sees."""
    seen = []

    @app.around_attempt
    def watch(ctx):
        try:
            yield
        except BaseException as error:
            seen.append(error)
            raise

    return seen


@FLAVOURS
def test_the_first_is_outermost_and_deferred_functions_are_inside(sandbox, flavour):
    app, order = sandbox.open(), []
    for name in "ab":

        @app.around_attempt
        def note(ctx, name=name):
            order.append(f"enter {name}")
            yield
            order.append(f"leave {name}")

    sandbox.run(declare(app, flavour, lambda ctx: ctx.defer(lambda: order.append("deferred"))))
    assert order == ["enter a", "enter b", "deferred", "leave b", "leave a"]


@pytest.mark.parametrize(("flavour", "wrapped"), [("sync", []), ("async", [True])])
def test_an_async_generator_wraps_only_async_jobs_in_their_own_task(sandbox, flavour, wrapped):
    app, tasks = sandbox.open(), []

    @app.around_attempt
    async def note(ctx):
        tasks.append(asyncio.current_task())
        yield

    job = declare(app, flavour, lambda ctx: [task is asyncio.current_task() for task in tasks])
    assert sandbox.run(job).result() == wrapped


@FLAVOURS
def test_it_may_raise_another_exception_which_the_outer_ones_see(sandbox, flavour):
    app = sandbox.open()
    seen = watching(app)

    @app.around_attempt
    def explain(ctx):
        try:
            yield
        except KeyError as error:
            raise tenure.Failure("No such product.") from error

    run = sandbox.run(declare(app, flavour, fail, retries=3))
    assert (run.status, run.message, run.attempt) == ("failed", "No such product.", 1)
    assert [type(error) for error in seen] == [tenure.Failure]
    assert "of the job" in run.diagnostics()[0].trace


def test_it_cannot_swallow_an_exception(sandbox, caplog):
    app = sandbox.open()
    seen = watching(app)

    @app.around_attempt
    def swallow(ctx):
        with contextlib.suppress(KeyError):
            yield

    run = sandbox.run(declare(app, "sync", fail))
    assert (run.status, run.reason, type(seen[0])) == ("failed", "error", KeyError)
    assert "swallow caught a KeyError" in caplog.text


@FLAVOURS
def test_it_cannot_replace_a_stop(sandbox, flavour):
    app = sandbox.open()
    seen = watching(app)

    @app.around_attempt
    def replace(ctx):
        try:
            yield
        except tenure.Stop:
            raise tenure.Later(1) from None

    def blocks(ctx):
        ctx.sleep(60)

    async def waits(ctx):
        sandbox.advance(60)
        await asyncio.Event().wait()

    run = sandbox.run(app.job(waits if flavour == "async" else blocks, budget=30))
    assert (run.status, run.attempt, isinstance(seen[0], tenure.Stop)) == ("timed_out", 1, True)
    assert "A middleware failed" in run.diagnostics()[0].trace


def test_an_error_after_the_job_has_returned_is_the_attempts_error(sandbox):
    app = sandbox.open()

    @app.around_attempt
    def commit(ctx):
        yield
        if ctx.attempt == 1:
            raise OSError

    run = sandbox.run(declare(app, "sync", lambda ctx: ctx.attempt, retries=1))
    assert run.result() == 2


def test_a_stop_iteration_of_the_job_stays_itself(sandbox):
    seen = watching(app := sandbox.open())
    run = sandbox.run(declare(app, "sync", lambda ctx: next(iter(()))))
    assert type(seen[0]) is StopIteration
    assert run.diagnostics()[0].trace.endswith("\nStopIteration\n")


def test_a_second_yield_is_a_misuse(sandbox):
    app = sandbox.open()

    @app.around_attempt
    def twice(ctx):
        yield
        yield

    run = sandbox.run(declare(app, "sync", lambda ctx: None))
    assert (run.reason, "twice yielded twice" in run.message) == ("misuse", True)


@FLAVOURS
def test_the_failures_log_record_sees_what_it_had_set(sandbox, caplog, flavour):
    app, tenant, seen = sandbox.open(), contextvars.ContextVar("tenant", default=None), {}

    @app.around_attempt
    def scope(ctx):
        token = tenant.set("acme")
        try:
            yield
        finally:
            tenant.reset(token)

    def note(record):
        seen[record.name] = tenant.get()

    with caplog.filtering(note):
        sandbox.run(declare(app, flavour, fail))
    assert seen["tenure.job"] == "acme"


def test_a_wait_leaves_it_as_a_stop_and_the_wake_enters_it_again(sandbox):
    seen = watching(app := sandbox.open())
    run = declare(app, "sync", lambda ctx: ctx.wait_for("go"), on_interrupt="resume").start()
    assert [waiting.status for waiting in sandbox.work()] == ["waiting"]
    run.signal("go", 7)
    sandbox.work()
    assert (run.result(), [isinstance(error, tenure.Stop) for error in seen]) == (7, [True])


def test_a_session_around_the_yield_commits_only_if_the_job_returns(sandbox):
    app = sandbox.open()
    sandbox.sql("CREATE TABLE audit (attempt INTEGER)")

    @app.around_attempt
    def audit(ctx):
        with ctx.session() as session:
            session.execute(sa.text("INSERT INTO audit VALUES (:n)"), {"n": ctx.attempt})
            yield

    sandbox.run(declare(app, "sync", lambda ctx: 1 / (ctx.attempt - 1), retries=1))
    assert sandbox.sql("SELECT attempt FROM audit") == [(2,)]


def test_hooks_are_not_wrapped(sandbox):
    app, calls = sandbox.open(), []
    app.on_finish(lambda run: calls.append("hook"))

    @app.around_attempt
    def note(ctx):
        calls.append("middleware")
        yield

    declare(app, "sync", lambda ctx: None).start()
    sandbox.work()
    assert calls == ["middleware", "hook"]


def test_only_a_generator_function_is_accepted():
    @contextlib.contextmanager
    def decorated(ctx):
        yield

    with pytest.raises(tenure.InvalidArguments, match="one `yield`"):
        tenure.App().around_attempt(decorated)


@FLAVOURS
def test_a_context_variable_is_seen_by_its_own_job_alone_among_100(site, flavour):
    runs = site.load("wrapped.py", flavour=flavour).look.start_many([{}] * 100)
    site.worker()
    site.wait_for("began", 100)
    site.release("go")
    assert [run.wait(PATIENCE).result() for run in runs] == [[run.id] * 2 for run in runs]


@FLAVOURS
def test_a_faulty_middleware_gives_a_true_status_and_the_worker_goes_on(site, flavour):
    work = site.load("faulty_middleware.py", flavour=flavour).work
    expected = {
        "raises": ("failed", "error"),
        "never yields": ("failed", "misuse"),
        "hangs": ("timed_out", "budget"),
        "hangs afterwards": ("timed_out", "budget"),
        "sound": ("completed", None),
    }
    for fault in expected:
        work.using(owner=fault, budget=2 if "hangs" in fault else None).start()
    site.work("--concurrency", 1)
    assert {run.owner: (run.status, run.reason) for run in site.app.runs()} == expected
    assert set(site.signals("ran")) - {"hangs afterwards"} == {"sound"}
