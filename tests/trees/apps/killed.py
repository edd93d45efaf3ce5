"""A run that parks and is woken in each way, and a program that kills its worker at each write."""

import os
import signal
import traceback

from tenure._db.connection import StoreConnection
from tenure._features.children import trees
from tenure._testing.inline import InlineWorker
from tests.support.harness import app, signal_test

resumable = app.job(on_interrupt="resume", isolate=False)


@resumable
def double(ctx, n: int) -> int:
    return 2 * n


@resumable
def waits(ctx) -> list[int]:
    first = ctx.call("call", double, 1)
    parts = ctx.map("map", double, [{"n": 2}, {"n": 3}])
    return [first, *(part.result() for part in parts), ctx.wait_for("own"), ctx.wait_for("callers")]


def drive(run):
    worker = InlineWorker(app)

    def work():
        worker.catch_up()
        while ready := [r for r in app._runtime.database.read(trees.active, run.id) if r.ready]:
            worker.work_on(ready[0])

    work(), run.signal("own", 8), work()
    with app.engine.begin() as db:
        run.signal("callers", 10, connection=db)
    work()


def die_before_write(number):
    run, wrote = StoreConnection._run, False

    def counting(db, statement, params):
        nonlocal number, wrote
        writes = getattr(statement, "is_dml", False)
        if writes or (wrote and statement == "COMMIT"):
            number, wrote = number - 1, writes
            if number < 0:
                os.kill(os.getpid(), signal.SIGKILL)
        return run(db, statement, params)

    StoreConnection._run = counting


def kill_at_writes(step):
    """Leaves a run behind for each kill, and ends once a process has outlived its last write."""
    drive(waits.start())  # So that no fork has to compile the statements.
    for number in range(0, 1000, step):
        run = waits.start()
        InlineWorker(app).catch_up()  # The last fork's revisits must not shift this one's count.
        if (pid := os.fork()) == 0:
            try:
                die_before_write(number), drive(run)
            except BaseException:
                traceback.print_exc(), os._exit(1)
            os._exit(0)
        status = os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])
        if status != -signal.SIGKILL:
            return status
        signal_test("killed", run.id)
    return "The writes have no end."
