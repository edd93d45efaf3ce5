from concurrent.futures import ThreadPoolExecutor

from tests.support.harness import app, signal_test, wait_for_test


@app.job(on_interrupt="resume")
def load(ctx):
    if ctx.attempt == 1:
        signal_test("began")
        wait_for_test("go")
    with ctx.transaction(), ThreadPoolExecutor(1) as pool:
        signal_test("writing", ctx.attempt)
        pool.submit(ctx.check).result()  # This waits while the worker's lease has lapsed.


@app.job
def later(ctx): ...
