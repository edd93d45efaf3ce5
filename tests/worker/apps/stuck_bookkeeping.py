import sys

from tenure._worker.services.maintenance import ProgressSaver
from tests.support.harness import app, signal_test, wait_for_test


def never_save(saver):
    signal_test("stuck")
    wait_for_test("unstuck")
    return 1.0


if "pytest" not in sys.modules:
    ProgressSaver.save = never_save


@app.job(cron="* * * * * *", on_interrupt="fail")
def ticking(ctx):
    signal_test("ticked")


@app.job
def later(ctx): ...
