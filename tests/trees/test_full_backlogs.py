"""Children of a job that has a `max_pending`."""

import pytest

import tenure


def resumable(sandbox, **options):
    return sandbox.app.job(on_interrupt="resume", **options)


@pytest.fixture
def backlogs():
    """The length of the backlog each time that `part` began."""
    return []


@pytest.fixture
def part(sandbox, backlogs):
    @resumable(sandbox, max_pending=3)
    def part(ctx, n: int, wait: bool = False):
        backlogs.append(len(sandbox.app.runs(job="part", status="pending")))
        if n < 0:
            raise tenure.Failure("It is broken.")
        return ctx.wait_for("go") if wait else n

    return part


@pytest.fixture
def whole(sandbox, part, flavour):
    def sync(ctx, numbers: list[int], wait: bool = False):
        parts = ctx.map("parts", part, ({"n": n, "wait": wait} for n in numbers))
        return [each.result() for each in parts]

    async def asynchronous(ctx, numbers: list[int], wait: bool = False):
        parts = await ctx.map("parts", part, ({"n": n, "wait": wait} for n in numbers))
        return [await each.aresult() async for each in parts]

    return resumable(sandbox, name="whole")(sync if flavour == "sync" else asynchronous)


def fill(part):
    return [part.using(delay=86400).start(0) for _ in range(3)]


@pytest.mark.parametrize("size", [3, 9, 10])
def test_a_map_starts_what_fits_and_the_rest_as_that_ends(sandbox, whole, backlogs, size):
    run = whole.start(list(range(size)))
    sandbox.work()
    assert (run.result(), len(backlogs), max(backlogs)) == (list(range(size)), size, 2)


def test_a_map_waits_for_other_runs_to_make_room_and_looks_ever_less_often(sandbox, part, whole):
    others, run = fill(part), sandbox.run(whole, [1, 2])
    assert (run.status, run.children()) == ("waiting", [])
    assert "max_pending" in run.message
    with pytest.raises(tenure.InvalidTransition, match="Only a wait for a time"):
        run.wake()
    for _ in range(20):
        sandbox.advance(1), sandbox.work()
    assert 3 <= run.refresh().attempt <= 7
    others[0].cancel(), sandbox.advance(60), sandbox.work()
    assert run.result() == [1, 2]


def test_an_empty_map_needs_no_room(sandbox, part, whole):
    fill(part)
    assert sandbox.run(whole, []).result() == []


def test_children_that_have_begun_and_not_ended_leave_room_for_the_rest(sandbox, whole):
    run = sandbox.run(whole, list(range(7)), wait=True)
    assert [child.status for child in run.children()] == ["waiting"] * 7


def test_a_map_past_its_tolerance_waits_for_no_more_room(sandbox, whole):
    run = sandbox.run(whole, [-1, *range(9)])
    assert (run.reason, len(run.children())) == ("child_failed", 3)


def test_a_map_loses_no_child_when_its_room_is_taken_before_its_commit(sandbox, part):
    def arguments(attempt):
        yield {"n": 1}
        if attempt == 1:
            part.start(0), part.start(0)
        yield {"n": 2}

    @resumable(sandbox)
    def whole(ctx):
        return [each.result() for each in ctx.map("parts", part, arguments(ctx.attempt))]

    run = whole.start()
    sandbox.work(), sandbox.advance(60), sandbox.work()
    assert run.result() == [1, 2]


@pytest.mark.parametrize("call", ["start", "call"])
def test_a_caught_full_backlog_is_raised_again_after_there_is_room(sandbox, part, call):
    @resumable(sandbox)
    def parent(ctx):
        try:
            getattr(ctx, call)("child", part, 1)
        except tenure.QueueFull as error:
            ctx.wait_for("go")
            return str(error)

    others, run = fill(part), sandbox.run(parent)
    others[0].cancel(), run.signal("go"), sandbox.work()
    assert (run.result(), run.children()) == ("part has 3 pending runs, and allows 3.", [])


def test_an_uncaught_full_backlog_is_tried_again_by_a_retry(sandbox, part):
    others = fill(part)

    @resumable(sandbox, retries=1)
    def parent(ctx):
        ctx.defer(others[0].cancel)
        return ctx.call("child", part, 1)

    assert sandbox.run(parent).result() == 1


@pytest.mark.parametrize(("through", "holders"), [("map", 3), ("map", 1), ("call", 1)])
def test_runs_in_line_do_not_keep_their_holders_from_starting_children(
    sandbox, flavour, through, holders
):
    def start_children(ctx, path):
        if through == "call":
            return ctx.call("folder", job, f"{path}/0")
        return ctx.map("folders", job, [{"path": f"{path}/{n}"} for n in range(2)])

    def sync(ctx, path: str):
        if "/" not in path:
            ctx.wait_for("go"), start_children(ctx, path)

    async def asynchronous(ctx, path: str):
        if "/" not in path:
            await ctx.wait_for("go"), await start_children(ctx, path)

    job = resumable(sandbox, key="sync:{path}", if_running="queue", max_pending=3)(
        sync if flavour == "sync" else asynchronous
    )
    first = [sandbox.run(job, str(n)) for n in range(holders)]
    in_line = [job.start(str(n % holders)) for n in range(3)]
    with pytest.raises(tenure.QueueFull):
        job.start("other")
    for run in first + in_line:
        run.signal("go")
    for _ in range(6):
        sandbox.work(), sandbox.advance(60)
    assert {run.refresh().status for run in first + in_line} == {"completed"}


def test_a_maps_own_children_in_line_count_towards_the_backlog(sandbox):
    @resumable(sandbox, key="one", if_running="queue", max_pending=3)
    def queued(ctx):
        ctx.start("child", sandbox.app.jobs["other"])
        ctx.wait_for("go")

    sandbox.app.job(name="other")(lambda ctx: None)
    whole = resumable(sandbox, name="whole")(lambda ctx: len(ctx.map("all", queued, [{}] * 9)))
    sandbox.run(queued)
    run = whole.start()
    sandbox.work()
    assert [child.status for child in run.children()] == ["waiting"] * 3
