"""What a file of jobs imports from the test that loads it.

    from tests.support.harness import app, signal_test

    @app.job
    def note(ctx, name: str):
        signal_test("ran", name)

Such a file lies in the folder `apps` beside its tests, and `site.load("note.py")` runs it, in the
test's process and in each worker. Each load gets an app of its own.
"""

import asyncio
import re
import time
from collections.abc import Callable
from pathlib import Path

import tenure

app: tenure.App
URL: str
"""The database, for a file that makes its own app."""
HERE: Path
"""The test's temporary folder."""
signal_test: Callable[..., None]
"""`signal_test(name, text="")` adds a line to what `site.signals(name)` returns."""
wait_for_test: Callable[[str], None]
"""Blocks until the test calls `site.release(name)`."""
idle_until: Callable[[str], object]
"""`wait_for_test` for a job of both flavours, which awaits it."""
nap: Callable[[float], object]
"""`sleep` for a job of both flavours, which awaits it."""


_QUICK = {
    "busy_beat": 0.1,
    "idle_beat": 0.25,
    "absent_after": 0.6,
    "watch_beat": 0.4,
    "recovery": 0.15,
    "survey": 0.05,
    "due": 0.1,
    "result": 0.05,
}
"""Intervals, for a test that would spend its time waiting for them, and does not test them."""


def run_files(paths, namespace, *, url, folder, flavour, quick, options):
    """Sets the names above, and runs the files. The flavour "sync" drops `async` and `await`."""
    here = Path(folder)

    def signal_test(name, text=""):
        with open(here / name, "a") as file:
            file.write(f"{text}\n")

    def wait_for_test(name):
        path = here / name
        while not path.exists():
            time.sleep(0.02)

    async def idle_until(name):
        while not (here / name).exists():
            await asyncio.sleep(0.02)

    sync = flavour == "sync"
    namespace["app"] = tenure.App(url, **{"files": str(here / "files")} | options)
    if quick:
        clock = namespace["app"]._runtime.clock
        clock.intervals = clock.intervals._replace(**_QUICK)
    globals().update(
        app=namespace["app"],
        URL=url,
        HERE=here,
        signal_test=signal_test,
        wait_for_test=wait_for_test,
        idle_until=wait_for_test if sync else idle_until,
        nap=time.sleep if sync else asyncio.sleep,
    )
    for path in paths:
        source = Path(path).read_text()
        if sync:
            source = re.sub(r"\b(async|await) ", "", source)
        exec(compile(source, path, "exec"), namespace)
