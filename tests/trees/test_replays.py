"""What a replay gets when it asks for its children in another way than before."""

import asyncio
import dataclasses

import pytest
from pydantic import BaseModel

import tenure
from tenure._features.children import maps


def resumable(sandbox, **options):
    return sandbox.app.job(on_interrupt="resume", **options)


def notes(run):
    return [event.note for event in run.history() if event.kind == "children_kept"]


@pytest.fixture
def echo(sandbox):
    return sandbox.app.job(name="echo")(lambda ctx, value: value)


@pytest.fixture
def mapping(sandbox, echo, flavour, monkeypatch):
    """Makes a job whose attempts read these sources in turn. It waits twice after its map."""
    monkeypatch.setattr(maps, "CHUNK", 2)

    def make(*sources, child=echo):
        def source(ctx):
            for value in sources[min(ctx.attempt, len(sources)) - 1]:
                if isinstance(value, Exception):
                    raise value
                yield {"value": value}

        def sync(ctx):
            parts = ctx.map("all", child, source(ctx))
            ctx.wait_until("one", 1), ctx.wait_until("two", 1)
            return [part.result() for part in parts]

        async def asynchronous(ctx):
            parts = await ctx.map("all", child, source(ctx))
            await ctx.wait_until("one", 1), await ctx.wait_until("two", 1)
            return [await part.aresult() async for part in parts]

        function = sync if flavour == "sync" else asynchronous
        return resumable(sandbox, name="whole", retries=2)(function)

    return make


@dataclasses.dataclass(frozen=True)
class Created:
    id: int


@dataclasses.dataclass(frozen=True)
class Deleted:
    id: int


@pytest.mark.parametrize(
    ("first", "later"),
    [
        ("abcde", "dbeac"),
        ("aabca", "caaab"),
        ([Created(1), Deleted(1)], [Deleted(1), Created(1)]),
        ([{"a": 1, "b": 2}, {"c": 3}], [{"c": 3}, {"b": 2, "a": 1}]),
    ],
    ids=["shuffled", "repeats", "types", "dicts"],
)
def test_a_maps_runs_come_in_the_order_that_its_source_has_now(sandbox, mapping, first, later):
    run = sandbox.run(mapping(first, later))
    assert (run.result(), len(run.children()), notes(run)) == (list(later), len(first), [])


@pytest.mark.parametrize("later", ["", "b", "cxa", "cbad", [OSError()]], ids=repr)
def test_the_children_of_a_map_stand_once_all_are_started(sandbox, mapping, later):
    run = sandbox.run(mapping("abc", later))
    assert (run.result(), len(run.children())) == (list("abc"), 3)
    (note,) = notes(run)
    assert "the map 'all' has changed" in note


def test_a_map_that_is_still_starting_finds_its_children_among_new_items(sandbox, mapping):
    run = sandbox.run(mapping([*"ab", OSError()], [*"xbyzaq", OSError()], "qrabxzy"))
    assert (run.result(), len(run.children()), notes(run)) == (list("qrabxzy"), 7, [])


def test_a_map_that_is_still_starting_starts_no_more_once_an_item_is_missing(sandbox, mapping):
    run = sandbox.run(mapping([*"ab", OSError()], "xyzb", "bca"))
    assert (run.status, run.reason, len(run.children())) == ("needs_review", "source_changed", 2)
    run.recover("resume", by="ana")
    for _ in range(3):
        sandbox.work(), sandbox.advance(1)
    assert run.result() == list("bca")


def test_a_map_that_waits_for_room_may_be_given_another_order_each_time(sandbox, mapping):
    child = sandbox.app.job(name="few", max_pending=2)(lambda ctx, value: value)
    run = sandbox.run(mapping("abcdef", "fedcba", "cafbed", child=child))
    assert (run.result(), len(run.children())) == (list("cafbed"), 6)


def test_a_source_may_yield_one_dict_again_and_again(sandbox, echo):
    def source():
        item = {}
        for item["value"] in range(3):
            yield item

    whole = resumable(sandbox, name="whole")(
        lambda ctx: [part.result() for part in ctx.map("all", echo, source())]
    )
    assert sandbox.run(whole).result() == [0, 1, 2]


def test_a_resumed_map_keeps_track_of_its_items(sandbox):
    order, broken = list("abc"), {"b"}

    @sandbox.app.job
    def part(ctx, value: str):
        if value in broken:
            raise tenure.Failure("It is broken.")
        return value

    whole = resumable(sandbox, name="whole")(
        lambda ctx: [each.result() for each in ctx.map("all", part, [{"value": v} for v in order])]
    )
    old = sandbox.run(whole)
    order.reverse(), broken.clear()
    new = old.rerun(resume=True)
    sandbox.work()
    assert new.result() == list("cba")


@pytest.mark.parametrize("later", ["new@example.com", None])
def test_a_child_stands_when_its_arguments_change(sandbox, flavour, later):
    @sandbox.app.job
    def mail(ctx, email: str):
        return email

    def address(ctx):
        return "old@example.com" if ctx.attempt < 4 else later

    def sync(ctx):
        sent = [ctx.call(name, mail, email=address(ctx)) for name in "ab"]
        ctx.wait_until("one", 1), ctx.wait_until("two", 1)
        return sent

    async def asynchronous(ctx):
        sent = [await ctx.call(name, mail, email=address(ctx)) for name in "ab"]
        await ctx.wait_until("one", 1), await ctx.wait_until("two", 1)
        return sent

    run = sandbox.run(resumable(sandbox)(sync if flavour == "sync" else asynchronous))
    assert (run.result(), len(run.children())) == (["old@example.com"] * 2, 2)
    (note,) = notes(run)
    assert "child 'a' have changed" in note
    assert "example.com" not in note


def test_the_same_arguments_in_another_form_are_no_change(sandbox, echo):
    @resumable(sandbox)
    def parent(ctx):
        if ctx.attempt == 1:
            return ctx.call("child", echo, {"a": 1, "b": 2})
        return ctx.call("child", echo, value={"b": 2, "a": 1})

    assert notes(sandbox.run(parent)) == []


def test_a_child_stands_when_its_name_is_given_to_another_job(sandbox):
    first = sandbox.app.job(name="first")(lambda ctx: "one")
    second = sandbox.app.job(name="second")(lambda ctx: "two")
    parent = resumable(sandbox, name="parent")(
        lambda ctx: ctx.call("child", first if ctx.attempt == 1 else second)
    )
    run = sandbox.run(parent)
    assert (run.result(), len(run.children())) == ("one", 1)
    assert "now names another job" in notes(run)[0]


class Feed(BaseModel):
    rows: int


def deploy(flavour, **names):
    app = tenure.App()

    @app.job(**names)
    def fetch(ctx) -> Feed:
        return {"rows": 1}

    def sync(ctx):
        called, parts = ctx.call("called", fetch), ctx.map("mapped", fetch, [{}])
        joined = ctx.join(ctx.start("joined", fetch))
        ctx.wait_for("go")
        return [feed.rows for feed in (called, *(run.result() for run in (*parts, *joined)))]

    async def asynchronous(ctx):
        called, parts = await ctx.call("called", fetch), await ctx.map("mapped", fetch, [{}])
        joined = await ctx.join(await ctx.start("joined", fetch))
        await ctx.wait_for("go")
        return [feed.rows for feed in (called, *[await r.aresult() for r in (*parts, *joined)])]

    app.job(name="parent", on_interrupt="resume")(sync if flavour == "sync" else asynchronous)
    return app


NAMES = {
    "old": {"name": "fetch"},
    "new": {"name": "fetch_feed", "aliases": ["fetch"]},
    "later": {"name": "fetch_feed"},
}


@pytest.mark.parametrize("codes", ["old new", "new old", "old later"])
def test_a_parent_outlasts_the_renaming_of_its_childrens_job(sandbox, flavour, codes):
    before, after = (deploy(flavour, **NAMES[code]) for code in codes.split())
    sandbox.open(before)
    run = sandbox.run(before.jobs["parent"])
    sandbox.open(after)
    run.signal("go"), sandbox.work()
    assert (run.result(), len(run.children()), notes(run)) == ([1, 1, 1], 3, [])


class TestAChildThatFails:
    @pytest.fixture
    def part(self, sandbox):
        @sandbox.app.job
        def part(ctx, fails: bool = True):
            if fails:
                raise tenure.Failure("It is private.")

        return part

    @pytest.mark.parametrize("waits", [False, True])
    def test_is_named_by_a_parent_that_never_joined_it(self, sandbox, part, flavour, waits):
        def sync(ctx):
            ctx.start("good", part, False), ctx.start("bad", part)
            return waits and ctx.wait_until("nap", 60)

        async def asynchronous(ctx):
            await ctx.start("good", part, False), await ctx.start("bad", part)
            return waits and await ctx.wait_until("nap", 60)

        told = []
        sandbox.app.on_finish(lambda run: run.parent or told.append(run.message))
        run = sandbox.run(resumable(sandbox)(sync if flavour == "sync" else asynchronous))
        sandbox.work()
        (bad,) = run.children(status="failed")
        message = f"A child that the job did not join did not complete: run {bad.id}."
        assert (run.status, run.message, told) == ("completed", message, [message])

    def test_is_counted_only_if_the_job_never_learnt_of_it(self, sandbox, part):
        @resumable(sandbox)
        def parent(ctx, unjoined: int):
            for n in range(unjoined):
                ctx.start(f"unjoined:{n}", part)
            ctx.join(ctx.start("joined", part))
            ctx.map("mapped", part, [{}, {}], tolerate=None)
            with pytest.raises(tenure.ChildFailed):
                ctx.call("called", part)

        assert sandbox.run(parent, 0).message is None
        assert sandbox.run(parent, 2).message.startswith("2 children that the job did not join")


@pytest.mark.parametrize("through", ["call", "join", "map"])
def test_the_child_that_won_a_race_wins_it_on_every_replay(sandbox, echo, through):
    acted = []

    async def ended(ctx, name, job):
        if through == "call":
            await ctx.call(name, job, name)
        elif through == "join":
            await ctx.join(await ctx.start(name, job, name))
        else:
            await ctx.map(name, job, [{"value": name}])
        return name

    @resumable(sandbox)
    async def race(ctx):
        delays = {"slow": 100, "quick": 10}
        tasks = [asyncio.create_task(ended(ctx, n, echo.using(delay=d))) for n, d in delays.items()]
        done, rest = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
        winner = next(task for task in tasks if task in done).result()
        for task in rest:
            task.cancel()
        await ctx.effect(f"act:{winner}", lambda key: acted.append(winner))
        await ctx.wait_until("nap", 1000)
        return winner

    assert (sandbox.run(race).result(), acted) == ("quick", ["quick"])


@pytest.mark.parametrize("told", [False, True])
@pytest.mark.parametrize("through", ["call", "map"])
def test_a_child_whose_name_changes_is_not_started_twice(sandbox, flavour, through, told):
    def deploy(name, **options):
        app = tenure.App()
        child = app.job(name="child")(lambda ctx: 1).using(delay=60)
        arguments = (name, child) if through == "call" else (name, child, [{}])

        def sync(ctx):
            found = getattr(ctx, through)(*arguments)
            return found if through == "call" else next(iter(found)).result()

        async def asynchronous(ctx):
            found = await getattr(ctx, through)(*arguments)
            return found if through == "call" else next(iter(found)).result()

        sandbox.open(app)
        return resumable(sandbox, name="parent", **options)(
            sync if flavour == "sync" else asynchronous
        )

    run = deploy("charge").start()
    sandbox.work()
    deploy("pay", **({"renamed": {"charge": "pay"}} if told else {}))
    sandbox.advance(61), sandbox.work()
    assert len(run.children()) == 1
    assert run.result() == 1 if told else run.refresh().reason == "diverged"
