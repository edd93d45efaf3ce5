"""Parents that the last release leaves half done. It may use only what that release had."""

import datetime

import tenure
from tenure.testing import Sandbox
from tests.support.harness import HERE, app

resumable = app.job(on_interrupt="resume")
DAYS = [datetime.date(2030, 1, day) for day in range(1, 6)]


def days():
    return DAYS[::-1] if (HERE / "reversed").exists() else DAYS


@resumable
async def number(ctx, day: datetime.date, tags: set[str]) -> int:
    return day.day


@app.job(max_pending=2)
async def few(ctx, day: datetime.date, tags: set[str]) -> int:
    return day.day


@app.job
async def broken(ctx) -> int:
    if not (HERE / "reversed").exists():
        raise tenure.Failure("It is broken.")
    return 1


@resumable
async def mapping(ctx, job: str) -> list[int]:
    items = ({"day": day, "tags": set("abcdef")} for day in days())
    parts = await ctx.map("all", app.jobs[job].using(delay=3600), items)
    return [part.result() for part in parts]


@resumable
async def calling(ctx) -> list:
    found = [await ctx.call(f"n:{n}", number, DAYS[n], set()) for n in range(2)]
    try:
        await ctx.start("refused", number.using(key="busy"), DAYS[0], set())
    except tenure.AlreadyRunning:
        found.append("busy")
    late = await ctx.start("late", number.using(delay=3600), DAYS[4], set())
    (late,) = await ctx.join(late)
    return [*found, late.result()]


@resumable
async def failing(ctx) -> int:
    return await ctx.call("child", broken)


def leave_half_done(url):
    with Sandbox(app, database=url) as sandbox:
        number.using(key="busy", delay=60).start(DAYS[0], set())
        runs = [mapping.start("number"), mapping.start("few"), calling.start(), failing.start()]
        sandbox.work()
    return [run.id for run in runs]
