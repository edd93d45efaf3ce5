"""The growth measurements' app on one database, with its workers."""

import sys
import tempfile
from collections.abc import Iterator
from contextlib import AbstractContextManager, closing, contextmanager, suppress
from pathlib import Path
from types import ModuleType
from typing import Any
from urllib.parse import urlsplit

import psutil
import sqlalchemy as sa

from benchmarks.databases import Databases, kept
from benchmarks.growth import jobs
from benchmarks.processes import environment, running, tree

_BYTES = {
    "postgres": "SELECT sum(pg_total_relation_size(relid)) FROM pg_stat_user_tables",
    "sqlite": "SELECT page_count * page_size FROM pragma_page_count, pragma_page_size",
}
_INDEXES = """
    SELECT indexrelid::regclass::text, pg_get_indexdef(indexrelid) FROM pg_index
    WHERE indrelid = 'tenure_runs'::regclass AND NOT indisprimary
"""
_INNODB_TABLES = "FROM information_schema.tables WHERE table_schema = database()"


class Site:
    """The app of the module `jobs`, on one database."""

    def __init__(self, kind: str, url: str, folder: Path, jobs: ModuleType) -> None:
        self.kind, self.url, self.folder = kind, url, folder
        self._target = f"{jobs.__name__}:app"
        self.app = jobs.make_app(url)
        self.app.migrate()

    def worker(self, *flags: str, log: Path | None = None) -> AbstractContextManager[psutil.Popen]:
        """With `log`, it writes there each statement that it sends."""
        env = environment(self.url, self.folder) | ({"BENCH_LOG": str(log)} if log else {})
        command = [sys.executable, "-m", "tenure", "-A", self._target, "worker", *flags]
        return running(command, env)

    def sql(self, text: str) -> list[Any]:
        with self.app.engine.connect().execution_options(isolation_level="AUTOCOMMIT") as db:
            result = db.execute(sa.text(text))
            return list(result) if result.returns_rows else []

    def count(self, condition: str = "1 = 1") -> int:
        return self.sql(f"SELECT count(*) FROM tenure_runs WHERE {condition}")[0][0]

    @contextmanager
    def loading_runs(self) -> Iterator[None]:
        """For a block that inserts many runs. It leaves the table as if they had come over days."""
        if self.kind != "postgres":
            yield
            if self.kind != "sqlite":
                self.sql("ANALYZE TABLE tenure_runs")
            return
        # PostgreSQL builds an index far faster than it keeps one up to date.
        indexes = self.sql(_INDEXES)
        self.sql(f"DROP INDEX {', '.join(name for name, _ in indexes)}")
        try:
            yield
            self.sql("VACUUM ANALYZE tenure_runs")
        finally:
            for _, definition in indexes:
                self.sql(definition)

    def table_megabytes(self) -> float:
        if query := _BYTES.get(self.kind):
            return float(self.sql(query)[0][0]) / 1e6
        names = ", ".join(name for (name,) in self.sql(f"SELECT table_name {_INNODB_TABLES}"))
        self.sql(f"ANALYZE TABLE {names}")  # Or the sizes are old ones.
        query = f"SELECT sum(data_length + index_length) {_INNODB_TABLES}"
        return float(self.sql(query)[0][0]) / 1e6

    def connections(self, worker: psutil.Process) -> int:
        """Those of all the worker's processes."""
        port, count = urlsplit(self.url).port, 0
        for member in tree(worker):
            with suppress(psutil.NoSuchProcess):
                if self.kind == "sqlite":  # Each connection opens the write-ahead log.
                    count += sum(file.path.endswith(".db-wal") for file in member.open_files())
                else:
                    count += sum(each.raddr[1:] == (port,) for each in member.net_connections())
        return count


@contextmanager
def new_site(kind: str, jobs: ModuleType = jobs) -> Iterator[Site]:
    with Databases() as databases, databases.empty(kind) as (url, folder):
        site = Site(kind, url, folder, jobs)
        with closing(site.app):
            yield site


@contextmanager
def kept_site(kind: str, folder: Path, *, durable: bool) -> Iterator[Site]:
    """Its data stays in `folder`, for the next call."""
    with kept(kind, folder, durable=durable) as url, tempfile.TemporaryDirectory() as work:
        site = Site(kind, url, Path(work), jobs)
        with closing(site.app):
            yield site
