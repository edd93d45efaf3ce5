"""The app that the command line's tests copy into a folder."""

import os
import signal
import time
from datetime import date
from pathlib import Path

import tenure

app = tenure.App()
print("The app is being imported.")


def hold(ctx, until):
    while not Path(until).exists():
        ctx.sleep(0.02)


@app.job(aliases=["repeat"])
def echo(
    ctx,
    text: str = "",
    n: int = 0,
    on: date | None = None,
    tags: list[str] = (),
    self: bool = False,
):
    print("The job is running.")
    return {"text": text, "n": n, "on": on, "tags": tags, "self": self}


@app.job(key="wait:{until}", on_interrupt="resume")
def wait(ctx, until: str = "go", stage: str = "waiting"):
    with ctx.stage(stage):
        ctx.progress(3, 10)
        hold(ctx, until)
    return "done"


@app.job(grace=0.5)
def stubborn(ctx):
    Path("pid").write_text(str(os.getpid()))
    time.sleep(600)


@app.job
def fail(ctx, text: str, expected: bool = True):
    with ctx.stage(text):
        raise tenure.Failure(text) if expected else ValueError(f"{text} password=hunter2")


@app.job
def die(ctx):
    if ctx.attempt == 1:
        os.kill(os.getpid(), signal.SIGKILL)
    return "survived"


@app.job
def pay(ctx):
    def charge(key):
        raise ConnectionError

    return ctx.effect("charge", charge)


@app.job
def report(ctx):
    with ctx.file("report.bin") as file:
        file.write(bytes(range(256)))
    ctx.step("first", lambda: Path("steps").open("a").write("x"))  # noqa: SIM115
    if not Path("mended").exists():
        raise tenure.Failure("Not yet.")


@app.job(keep=tenure.Keep(status=0), max_pending=1)
def fleeting(ctx): ...


@app.job(concurrency=1)
def single(ctx):
    hold(ctx, "go")


@app.job(concurrency=1, partition="{shop}")
def per_shop(ctx, shop: int):
    hold(ctx, "go")


@app.job(rate="1/hour")
def hourly(ctx): ...
