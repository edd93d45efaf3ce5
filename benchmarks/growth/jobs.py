"""The app that the growth measurements and their workers share."""

import os
import sys
import time
from collections.abc import Iterator
from contextlib import AbstractContextManager, closing, contextmanager
from pathlib import Path
from typing import Any

import psutil
import sqlalchemy as sa

import tenure
from benchmarks.databases import Databases
from benchmarks.growth import statements
from benchmarks.marks import marks
from benchmarks.processes import environment, running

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


class Site:
    """That app on one database."""

    def __init__(self, kind: str, url: str, folder: Path) -> None:
        self.kind, self.url, self.folder = kind, url, folder
        self.app = make_app(url)
        self.app.migrate()

    def worker(self, *flags: str, log: Path | None = None) -> AbstractContextManager[psutil.Popen]:
        """With `log`, it writes there each statement that it sends."""
        env = environment(self.url, self.folder) | ({"BENCH_LOG": str(log)} if log else {})
        command = [sys.executable, "-m", "tenure", "-A", f"{__name__}:app", "worker", *flags]
        return running(command, env)

    def sql(self, text: str) -> list[Any]:
        with self.app.engine.connect().execution_options(isolation_level="AUTOCOMMIT") as db:
            result = db.execute(sa.text(text))
            return list(result) if result.returns_rows else []

    def count(self, condition: str = "1 = 1") -> int:
        return self.sql(f"SELECT count(*) FROM tenure_runs WHERE {condition}")[0][0]


@contextmanager
def new_site(kind: str) -> Iterator[Site]:
    with Databases() as databases, databases.empty(kind) as (url, folder):
        site = Site(kind, url, folder)
        with closing(site.app):
            yield site


app = make_app()
if path := os.environ.get("BENCH_LOG"):
    statements.log_to(Path(path))
