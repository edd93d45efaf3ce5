import os

from tests.support.harness import app, signal_test, wait_for_test

signal_test("imported", os.getpid())


@app.job
def hold(ctx):
    signal_test("began")
    wait_for_test("go")
