"""Jobs made from a seed, and an outside world that answers differently each time it is asked.

Whatever a job does outside carries a digest of all that the job has learnt so far. So if a replay
learns anything else than the attempt before it did, the acts of the two no longer add up to a pass.
"""

import asyncio
import contextlib
import inspect
import itertools
import random
import zlib
from collections import defaultdict
from typing import NamedTuple

import sqlalchemy as sa

import tenure

INSERT = sa.text("INSERT INTO acts VALUES (:act)")

ASKS = ("step", "once", "effect", "verified", "idempotent", "signal", "timer", "call")
"""The calls that give an answer, and that may run beside one another."""
HARMLESS = ("step", "signal", "timer")
"""Those that do nothing outside, so that the loser of a race may be cancelled."""
IN_TURN = ("twice", "stage", "join", "map", "loop", "start", "retry", "later")
AT_ONCE = ("race", "race_and_cancel", "as_completed", "gather")


class Statement(NamedTuple):
    kind: str
    name: str
    tasks: tuple = ()
    branches: tuple = ((), ())
    """The statements that follow an answer of 0, and those that follow any other."""


def generate(seed, is_async):
    chance, numbers = random.Random(seed), itertools.count()
    # Names with and without a colon fall under different rules for straying.
    pattern = chance.choice(["{}:{}", "{}{}"])

    def single(kind):
        return Statement(kind, pattern.format(kind, next(numbers)))

    def statement(depth):
        made = single(chance.choice(ASKS * 2 + IN_TURN + AT_ONCE * 3 * is_async))
        if made.kind in AT_ONCE:
            kinds = HARMLESS if made.kind == "race_and_cancel" else ASKS
            made = made._replace(tasks=tuple(single(chance.choice(kinds)) for _ in range(2)))
        if depth and chance.random() < 0.6:
            made = made._replace(branches=(block(depth - 1, 1), block(depth - 1, 1)))
        return made

    def block(depth, size):
        return (*(statement(depth) for _ in range(size)), single("effect"))

    return (*block(2, 3), single("timer"), single("effect"))


def signals_of(program):
    for each in program:
        if each.kind == "signal":
            yield each.name
        for inner in (each.tasks, *each.branches):
            yield from signals_of(inner)


class World:
    def __init__(self, seed):
        self.seed = seed
        self.given = defaultdict(list)
        """The answers given so far, by the name that asked."""
        self.applied = defaultdict(list)
        """The acts and results of effects, by their key."""
        self.spare = False
        """While this is set, no attempt is cut."""

    def answer(self, name, *choices):
        chance = random.Random(f"{self.seed} {name} {len(self.given[name])}")
        self.given[name].append(chance.choice(choices))
        return self.given[name][-1]


class Refused(Exception):
    pass


class Pass:
    """One attempt's way through a program. It is written once, for both kinds of context."""

    def __init__(self, ctx, world, child, is_async):
        self.ctx, self.world, self.child, self.is_async = ctx, world, child, is_async
        self.learnt = []
        self.acts = []
        """What the world must have seen, if this pass is the only one that there has been."""
        self.answers = []
        """What this pass was told in the world's name."""

    async def block(self, statements):
        for each in statements:
            act = f"{each.name} knowing {zlib.crc32(repr(self.learnt).encode())}"
            if each.kind in AT_ONCE:
                await self.at_once(each, act)
            else:
                await self.branch(each, await self.ask(each, act))

    async def branch(self, statement, answer):
        self.learnt.append((statement.name, answer))
        await self.block(statement.branches[answer != 0])

    async def ask(self, statement, act):
        return await getattr(self, statement.kind)(statement.name, act)

    async def at_once(self, statement, act):
        tasks = [asyncio.create_task(self.ask(t, f"{t.name} in {act}")) for t in statement.tasks]
        for task in tasks:  # or asyncio would log the stop that ends a task that nobody awaits
            task.add_done_callback(lambda task: task.cancelled() or task.exception())
        if statement.kind == "gather":
            return await self.branch(statement, await asyncio.gather(*tasks))
        if statement.kind == "as_completed":
            return await self.branch(statement, [await t for t in asyncio.as_completed(tasks)])
        done, rest = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
        self.learnt.append([task.result() if task in done else "pending" for task in tasks])
        if statement.kind == "race_and_cancel":
            for task in rest:
                task.cancel()
        await self.branch(statement, 0 if tasks[0] in done else 1)
        if statement.kind == "race":
            self.learnt.append(await asyncio.gather(*tasks))

    def function(self, body):
        return body if self.is_async else lambda *args: drive(body(*args))

    async def heard(self, name, call, act=None):
        """The answer or error of a call. Unless that is a refusal, `act` has been done."""
        try:
            answer = await settled(call())
        except (Refused, tenure.NotApplied, tenure.ChildFailed):
            answer = "refused"
        except ConnectionError:
            answer = "no reply"
        self.answers.append([name, answer])
        if act and answer != "refused":
            self.acts.append(act)
        return answer

    async def draw(self, name, *more):
        if self.is_async:  # so that tasks end in another order each time
            await asyncio.sleep(self.world.answer(f"delay of {name}", 0, 0.002, 0.008))
        return self.world.answer(name, 0, 1, "refused", *more)

    async def step(self, name, act):
        async def read():
            if (answer := await self.draw(name)) == "refused":
                raise Refused(name)
            return answer

        return await self.heard(name, lambda: self.ctx.step(name, self.function(read)))

    async def twice(self, name, act):
        answer = await self.step(name, act)
        return [answer, await self.step(name, act)] if answer == "refused" else answer

    async def once(self, name, act):
        async def write(db):
            await settled(db.execute(INSERT, {"act": act}))
            if (answer := await self.draw(name)) == "refused":
                raise Refused(name)
            return answer

        return await self.heard(name, lambda: self.ctx.once(name, self.function(write)), act)

    async def effect(self, name, act, **options):
        async def apply(key):
            if options.get("idempotent") and self.world.applied[key]:
                return self.world.applied[key][0][1]
            if (answer := await self.draw(name, "no reply")) == "refused":
                raise tenure.NotApplied(name)
            result = self.world.answer(name, 0, 1) if answer == "no reply" else answer
            self.world.applied[key].append((act, result))
            if answer == "no reply":
                raise ConnectionError(name)
            return result

        function = self.function(apply)
        return await self.heard(name, lambda: self.ctx.effect(name, function, **options), act)

    async def verified(self, name, act):
        def verify(key):
            if not self.world.applied[key]:
                raise tenure.NotApplied(name)
            return self.world.applied[key][0][1]

        return await self.effect(name, act, verify=verify)

    async def idempotent(self, name, act):
        return await self.effect(name, act, idempotent=True)

    async def signal(self, name, act):
        try:
            return await self.heard(name, lambda: self.ctx.wait_for(name, timeout=300))
        except tenure.WaitTimeout:
            return "timed out"

    async def timer(self, name, act):
        await settled(self.ctx.wait_until(name, self.world.answer(name, 50, 200)))
        return name

    async def stage(self, name, act):
        async def maybe_slow():
            await settled(self.ctx.sleep(self.world.answer(name, 0, 2000)))
            return 0

        try:
            with self.ctx.stage(name, budget=1000):
                return await settled(self.ctx.step(name, self.function(maybe_slow)))
        except tenure.StageTimeout:
            return "timed out"

    async def call(self, name, act):
        self.acts.append(act)
        return await self.heard(act, lambda: self.ctx.call(name, self.child, act=act))

    async def join(self, name, act):
        self.acts.append(act)
        run = await settled(self.ctx.start(name, self.child, act=act))
        return [str(each.status) for each in await settled(self.ctx.join(run))]

    async def map(self, name, act):
        acts = [f"item {n} of {act}" for n in range(2)]
        self.acts += acts
        items = [{"act": each} for each in acts]
        runs = await settled(self.ctx.map(name, self.child, items, tolerate=None))
        return [str(run.status) for run in runs]

    async def start(self, name, act):
        self.acts.append(act)
        start = self.child.astart if self.is_async else self.child.start
        # A plain start is remembered with the next record, so a kill before that repeats it.
        self.world.spare = True
        try:
            run = await settled(start(act=act))
            await settled(self.ctx.step(name, lambda: None))
        finally:
            self.world.spare = False
        return run.id

    async def loop(self, name, act):
        acts = [f"row {n} of {act}" for n in range(3)]
        self.acts += acts
        batches = self.ctx.batches(name, range(3), size=2)
        if self.is_async:
            async for batch in batches:
                async with batch.transaction() as db:
                    await db.execute(INSERT, [{"act": acts[n]} for n in batch.items])
        else:
            for batch in batches:
                with batch.transaction() as db:
                    db.execute(INSERT, [{"act": acts[n]} for n in batch.items])
        return 0

    async def retry(self, name, act):
        """A step whose error leaves the job, after a handler that records something."""

        def flaky():
            if self.world.answer(name, "down", "up") == "down":
                raise OSError(name)
            return 0

        try:
            return await settled(self.ctx.step(name, flaky))
        except OSError:
            await settled(self.ctx.step(f"{name} noted", lambda: None))
            raise

    async def later(self, name, act):
        try:
            return await self.retry(name, act)
        except OSError:
            raise tenure.Later(10) from None


async def settled(value):
    return await value if inspect.isawaitable(value) else value


def drive(coroutine):
    """Runs a coroutine that never suspends, as none does on a synchronous context."""
    with contextlib.closing(coroutine):
        try:
            coroutine.send(None)
        except StopIteration as returned:
            return returned.value
    raise AssertionError("A synchronous job awaited something.")
