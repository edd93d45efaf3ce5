"""The app that the growth measurements and their workers share."""

import os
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

    return app


app = make_app()
if path := os.environ.get("BENCH_LOG"):
    from benchmarks.growth.statements import log_to  # Only now: it loads every driver.

    log_to(Path(path))
