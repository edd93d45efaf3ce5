"""The growth measurements' app on one database, with its workers."""

import sys
from collections.abc import Iterator
from contextlib import AbstractContextManager, closing, contextmanager
from pathlib import Path
from typing import Any

import psutil
import sqlalchemy as sa

from benchmarks.databases import Databases
from benchmarks.growth.jobs import make_app
from benchmarks.processes import environment, running

_APP = "benchmarks.growth.jobs:app"


class Site:
    """That app on one database."""

    def __init__(self, kind: str, url: str, folder: Path) -> None:
        self.kind, self.url, self.folder = kind, url, folder
        self.app = make_app(url)
        self.app.migrate()

    def worker(self, *flags: str, log: Path | None = None) -> AbstractContextManager[psutil.Popen]:
        """With `log`, it writes there each statement that it sends."""
        env = environment(self.url, self.folder) | ({"BENCH_LOG": str(log)} if log else {})
        command = [sys.executable, "-m", "tenure", "-A", _APP, "worker", *flags]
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
