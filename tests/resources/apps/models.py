"""Resources and a job that uses them. The test sets them up through files in its folder."""

import os
import time

from tests.support.harness import HERE, app, nap, signal_test

ISOLATE = not (HERE / "shared").exists()


async def load():
    signal_test("opened", os.getpid())
    await nap(float((HERE / "opens_in").read_text()))
    yield "weights"
    signal_test("closed", os.getpid())


async def refuse():
    if not (HERE / "mended").exists():
        raise FileNotFoundError("no weights")
    yield "weights"


async def hang():
    while not (HERE / "mended").exists():
        await nap(0.05)
    yield "weights"


async def block():
    """Under asyncio, it also stops the event loop."""
    while not (HERE / "mended").exists():
        time.sleep(0.05)
    yield "weights"


def hang_on_a_thread():
    if not (HERE / "mended").exists():
        time.sleep(600)
    yield "weights"


RESOURCES = {each.__name__: app.resource(each) for each in (load, refuse)}
for each in (hang, block, hang_on_a_thread):
    RESOURCES[each.__name__] = app.resource(timeout=1)(each)


@app.job(budget=1, grace=0.3, isolate=ISOLATE)
async def predict(ctx, name: str = "load", then: float = 0):
    resource = RESOURCES[name]
    value = await (resource.aget if RESOURCES["load"].is_async else resource.get)()
    await nap(then)
    return [value, os.getpid()]
