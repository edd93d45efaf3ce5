import os
import time

from tenure._features.schedules import firing
from tests.support.harness import app, signal_test

firing.BUDGET = firing.declaration().grace = 0.2


def hang():
    signal_test("key", os.getpid())
    time.sleep(600)


@app.job(cron="* * * * * *", key=hang, on_interrupt="resume")
def stuck(ctx): ...


@app.job(cron="* * * * * *", on_interrupt="resume", isolate=False)
def pulse(ctx): ...
