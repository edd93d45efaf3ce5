"""Greenlets that are used again behave as SQLAlchemy's fresh ones do."""

import asyncio
import contextvars

import pytest
from greenlet import getcurrent

from tenure._util.greenlets import Greenlets, await_only
from tenure._worker import stacks

tenant = contextvars.ContextVar("tenant", default=None)


def test_a_greenlet_serves_again_with_its_new_task_s_variables():
    greenlets, seen = Greenlets(), []

    def call(name):
        seen.append((getcurrent(), tenant.get()))
        tenant.set(name)
        return await_only(asyncio.sleep(0, name))

    async def task(name):
        return await greenlets.spawn(call, name), tenant.get()

    async def main():
        return [await asyncio.create_task(task(name)) for name in "ab"]

    assert asyncio.run(main()) == [("a", "a"), ("b", "b")]
    assert seen == [(seen[0][0], None)] * 2


def test_a_cancellation_arrives_at_the_await_and_an_error_comes_out():
    greenlets = Greenlets()

    def call():
        try:
            await_only(asyncio.Event().wait())
        except asyncio.CancelledError:
            raise LookupError from None

    async def main():
        task = asyncio.create_task(greenlets.spawn(call))
        await asyncio.sleep(0)
        task.cancel()
        with pytest.raises(LookupError):
            await task
        return await greenlets.spawn(int, "7")

    assert asyncio.run(main()) == 7


def test_a_burst_leaves_few_greenlets_alive():
    greenlets = Greenlets()

    def call():
        return await_only(asyncio.sleep(0, getcurrent()))

    async def main():
        return await asyncio.gather(*(greenlets.spawn(call) for _ in range(300)))

    used = asyncio.run(main())
    assert len(set(used)) == 300
    assert sum(not each.dead for each in used) == 100


def test_a_task_s_stack_reaches_what_its_greenlet_awaits():
    async def deep_inside():
        await asyncio.Event().wait()

    async def main():
        task = asyncio.create_task(Greenlets().spawn(lambda: await_only(deep_inside())))
        await asyncio.sleep(0)
        return stacks.of_coroutine(task.get_coro())

    assert "in deep_inside" in asyncio.run(main())
