import sys
import time

import tenure
import tenure._features.hooks
from tests.support.harness import HERE, app, signal_test

if "pytest" not in sys.modules:
    tenure._features.hooks.BUDGET = 0.5


@app.job
def plain(ctx): ...


@app.on_finish
def tell(run):
    if not (HERE / "tried").exists():
        signal_test("tried")
        time.sleep(1000)
    signal_test("told", run.id)
