"""The app that the growth measurements and their workers share."""

import os
import resource
import sys
import time
from pathlib import Path

import tenure
from benchmarks.marks import marks

KEEP = 20


def make_app(url: str | None = None) -> tenure.App:
    app = tenure.App(url)

    @app.job(isolate=False)
    def empty(ctx: tenure.Context, number: int | None = None) -> None:
        if number is not None:
            marks.note(number)

    @app.job(isolate=False, keep=tenure.Keep(status=KEEP, result=KEEP, diagnostics=KEEP))
    def fleeting(ctx: tenure.Context, number: int) -> None:
        marks.note(number)

    @app.job(isolate=False)
    def waiting(ctx: tenure.Context, number: int) -> None:
        time.sleep(0.1)
        marks.note(number)

    @app.job
    def isolated(ctx: tenure.Context) -> None:
        time.sleep(0.5)

    @app.job(isolate=False)
    def echo(ctx: tenure.Context, number: int) -> int:
        return number

    @app.job(on_interrupt="resume")
    def mapping(ctx: tenure.Context, size: int) -> float:
        """Returns the peak memory of its process, in MB."""
        parts = ctx.map("children", echo, ({"number": number} for number in range(size)))
        if len(parts) != size or any(part.result() != n for n, part in enumerate(parts)):
            raise tenure.Failure("The children's results are wrong, or out of order.")
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
        return round(peak / (1e6 if sys.platform == "darwin" else 1e3), 1)

    @app.job(on_interrupt="resume")
    def postponing(ctx: tenure.Context, size: int) -> None:
        """Its children stay live, since none is due for a day."""
        ctx.map("children", empty.using(delay=86_400), [{}] * size)

    @app.job(isolate=False, on_interrupt="resume")
    def calling(ctx: tenure.Context, size: int) -> None:
        if [ctx.call(f"child:{n}", echo, n) for n in range(size)] != list(range(size)):
            raise tenure.Failure("The children's results are wrong.")

    @app.job(isolate=False, on_interrupt="resume")
    def approval(ctx: tenure.Context, number: int) -> None:
        if ctx.attempt > 1:
            marks.note(number)
        ctx.wait_for("approved", timeout=86400)

    return app


app = make_app()
if path := os.environ.get("BENCH_LOG"):
    from benchmarks.growth.statements import log_to  # Only now: it loads every driver.

    log_to(Path(path))
