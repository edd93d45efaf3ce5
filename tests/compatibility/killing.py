"""Migrates again and again, and is killed each time after a statement that had not run before.

So every statement of every step gets its turn, including those of steps that are added later.
"""

import collections
import contextlib
import os
import signal
import subprocess
import sys
import traceback

import tenure
from tenure._db.connection import StoreConnection
from tenure._db.migrations import formats, plan
from tests.compatibility import probes
from tests.support.site import ROOT


def kills(url, *, every=1, with_probes=True):
    """Yields after each kill, and ends when a migration has finished."""
    command = [sys.executable, "-m", __name__, url, str(every), "probes" * with_probes]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen(command, cwd=ROOT, **pipes) as process:
        for line in process.stdout:
            yield line
            print(file=process.stdin, flush=True)
    assert process.returncode == 0


def _migrate(url, seen, every, report):
    """Writes each statement that is new to `report`, and dies after `every` of them."""
    run_plan, run_statement = plan.Plan.run, StoreConnection._run
    new = collections.deque(maxlen=every)
    previous = None

    def run_and_die(db, statement, params):
        nonlocal previous
        outcome = run_statement(db, statement, params)
        name = repr((str(statement), params))
        if statement in ("BEGIN", "COMMIT"):
            name += previous  # these are told apart by what they follow
        if not str(statement).startswith(("SELECT", "SET", "SHOW")) and name not in seen:
            print(name, file=report, flush=True)
            new.append(name)
            if len(new) == every:
                os.kill(os.getpid(), signal.SIGKILL)
        previous = name if statement != "BEGIN" else previous
        return outcome

    def run_watched(self, wait):
        nonlocal previous
        previous = ""
        StoreConnection._run = run_and_die
        run_plan(self, wait)

    plan.Plan.run = run_watched
    tenure.App(url).migrate()


def _main(url, every, with_probes):
    if with_probes:
        formats.STAGES += [probes.IN_SQL, probes.IN_PYTHON]
    # Whatever is loaded here need not be loaded by each child.
    formats.declared("sqlite")
    with contextlib.closing(tenure.App(url)) as app:
        assert app.engine
    seen = set()
    while True:
        reading, writing = os.pipe()
        if (child := os.fork()) == 0:
            try:
                _migrate(url, seen, int(every), open(writing, "w"))  # noqa: SIM115
                os._exit(0)
            except BaseException:
                traceback.print_exc()
                os._exit(1)
        os.close(writing)
        with open(reading) as report:
            new = report.read().splitlines()
        status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
        if status != -signal.SIGKILL:
            return status
        seen.update(new)
        print(new[-1][:200], flush=True)
        if not sys.stdin.readline():
            return 0


if __name__ == "__main__":
    sys.exit(_main(*sys.argv[1:]))
