"""Databases that have Tenure's tables already. Copying one costs far less than migrating."""

import contextlib
import hashlib
import os
import shutil
from functools import cache
from pathlib import Path

from filelock import FileLock

import tenure
from tests.support.servers import PgBouncer, Server


def migrated_on(server: Server) -> str:
    """Makes a database on the server, and returns its URL."""
    origin = server.postgres if isinstance(server, PgBouncer) else server
    record = origin.workspace.path / f"migrated-{origin.port}-{_format_hash()}"
    with FileLock(record.with_suffix(".lock")):
        if not record.exists():
            template = origin.create_database()
            _migrate(template)
            record.write_text(template)
    return server.create_database(copy_of=record.read_text())


def migrated_at(path: Path, templates: Path) -> None:
    """Makes a SQLite file."""
    template = templates / f"migrated-{os.getpid()}.db"
    if not template.exists():
        _migrate(f"sqlite:///{template}")
    shutil.copy(template, path)


def _migrate(url: str) -> None:
    with contextlib.closing(tenure.App(url)) as app:
        app.migrate()


@cache
def _format_hash() -> str:
    """Servers that keep running outlive a change to the migrations."""
    sources = sorted(Path(tenure.__file__).parent.glob("_db/migrations/**/*.py"))
    return hashlib.sha256(b"".join(path.read_bytes() for path in sources)).hexdigest()[:16]
