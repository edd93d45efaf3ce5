"""A pytest plugin that gives each test a new database. `selection` says of which kinds.

A kind whose server is not installed is skipped, unless TENURE_TEST_REQUIRE_ALL=1, which makes any
missing kind an error.

With TENURE_TEST_SERVERS set as `make test-servers` prints it, tests use those running servers.
"""

import os
import re
from collections import Counter
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import pytest
from filelock import FileLock

from tests.support.binaries import NotInstalled
from tests.support.recycling import Recycler
from tests.support.servers import SERVERS, PgBouncer, Server
from tests.support.templates import migrated_at, migrated_on
from tests.support.workspace import Workspace, workspace_in_memory

DEFAULT_KINDS = ("sqlite", "postgres", "mysql", "mariadb")
KINDS = (*DEFAULT_KINDS, "pgbouncer")


@dataclass(frozen=True)
class Database:
    kind: str
    url: str
    server: Server | None


class Servers:
    """Starts servers on first use: shared ones once per run, private ones once per process."""

    def __init__(self, workspace: Workspace) -> None:
        self._workspace = workspace
        self._common = Workspace(os.environ.get("TENURE_TEST_SERVERS") or workspace.path)
        self._shared: dict[str, Server] = {}
        self._private: dict[str, Server] = {}
        self._recyclers: dict[str, Recycler] = {}

    def shared(self, kind: str) -> Server:
        if kind not in self._shared:
            behind = [self.shared("postgres")] if kind == "pgbouncer" else []
            record = self._common.path / f"{kind}.port"
            with FileLock(self._common.path / f"{kind}.lock"):
                port = int(record.read_text()) if record.exists() else None
                server = SERVERS[kind](*behind, workspace=self._common, port=port)
                if port is None:
                    server.start()
                    record.write_text(str(server.port))
            server.shared = True
            self._shared[kind] = server
        return self._shared[kind]

    def recycler(self, kind: str) -> Recycler:
        if kind not in self._recyclers:
            self._recyclers[kind] = Recycler(self.shared(kind))
        return self._recyclers[kind]

    @contextmanager
    def sqlite(self, *, migrated: bool) -> Iterator[Database]:
        with TemporaryDirectory(dir=self._workspace.path, ignore_cleanup_errors=True) as folder:
            path = Path(folder) / "tenure.db"
            if migrated:
                migrated_at(path, self._workspace.path)
            yield Database("sqlite", f"sqlite:///{path}", None)

    def close(self) -> None:
        for recycler in self._recyclers.values():
            recycler.close()

    def private(self, kind: str) -> Server:
        if kind not in self._private:
            self._private[kind] = (
                PgBouncer(self.private("postgres"), workspace=self._workspace)
                if kind == "pgbouncer"
                else SERVERS[kind](workspace=self._workspace)
            )
        self._private[kind].start()
        return self._private[kind]


@pytest.fixture(scope="session")
def database_servers(pytestconfig: pytest.Config) -> Iterator[Servers]:
    given = getattr(pytestconfig, "workerinput", None)
    workspace = Workspace(given["tenure_workspace"]) if given else workspace_in_memory()
    with closing(Servers(workspace)) as servers:
        yield servers


@pytest.fixture
def database(
    database_kind: str, database_servers: Servers, request: pytest.FixtureRequest
) -> Iterator[Database]:
    """A database that is as good as new, on a server that other tests use at the same time.

    It has Tenure's tables if the test also uses `migrated_database`, `site` or `sandbox`, and is
    not marked `unmigrated`. Otherwise it is empty.
    """
    if database_kind == "sqlite":
        with database_servers.sqlite(migrated=_wants_tables(request)) as made:
            yield made
        return
    server = database_servers.shared(database_kind)
    # A pooler would keep its connections to a used database.
    if _wants_tables(request) and database_kind != "pgbouncer":
        with database_servers.recycler(database_kind).lend() as url:
            yield Database(database_kind, url, server)
        return
    url = migrated_on(server) if _wants_tables(request) else server.create_database()
    yield Database(database_kind, url, server)
    server.drop_database(url)


@pytest.fixture
def migrated_database(database: Database) -> Database:
    return database


@pytest.fixture
def private_database(
    database_kind: str, database_servers: Servers, request: pytest.FixtureRequest
) -> Iterator[Database]:
    """An empty database, on a server that the test may stop and kill. SQLite only if named."""
    if database_kind == "sqlite":
        with database_servers.sqlite(migrated=_wants_tables(request)) as made:
            yield made
        return
    server = database_servers.private(database_kind)
    url = server.create_database()
    yield Database(database_kind, url, server)
    server.start()
    server.drop_database(url)


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line("markers", "unmigrated: the site's database starts without tables")
    config.addinivalue_line(
        "markers", f"databases(*kinds): it can run only on these, out of {', '.join(KINDS)}"
    )
    left_out = kinds_left_out()
    if os.environ.get("TENURE_TEST_REQUIRE_ALL", "0") not in ("", "0"):
        problems = [f"{kind}: left out by TENURE_TEST_DATABASES" for kind in left_out]
        problems += [f"{kind}: {why}" for kind in KINDS if (why := why_missing(kind))]
        if problems:
            raise pytest.UsageError(
                "\n  ".join(["TENURE_TEST_REQUIRE_ALL needs every database:", *problems])
            )


@pytest.hookimpl(optionalhook=True)
def pytest_configure_node(node: Any) -> None:
    # The xdist controller owns the workspace, so a shared server outlives the worker that began it.
    node.workerinput["tenure_workspace"] = str(workspace_in_memory().path)


def pytest_generate_tests(metafunc: pytest.Metafunc) -> None:
    if "database_kind" not in metafunc.fixturenames:
        return
    if marker := metafunc.definition.get_closest_marker("databases"):
        kinds = marker.args
        if not kinds or not set(kinds) <= set(KINDS):
            pytest.fail(f"The databases marker takes some of {KINDS}, not {kinds}.", pytrace=False)
    elif "private_database" in metafunc.fixturenames:
        kinds = tuple(kind for kind in DEFAULT_KINDS if kind in SERVERS)
    else:
        kinds = DEFAULT_KINDS
    metafunc.parametrize("database_kind", [_parameter(kind) for kind in kinds])


def pytest_terminal_summary(terminalreporter: pytest.TerminalReporter) -> None:
    # Under xdist, the reports are all that reaches the process that prints this.
    skips = Counter(
        match.groups()
        for report in terminalreporter.stats.get("skipped", [])
        if (match := re.search(r"(\w+) is not installed: (.*)", report.longrepr[2]))
    )
    lines = [f"{kind}: {n} skipped: {why}" for (kind, why), n in sorted(skips.items())]
    lines += [f"{kind}: left out by TENURE_TEST_DATABASES" for kind in kinds_left_out()]
    if lines:
        terminalreporter.section("databases that were not tested", yellow=True)
        for line in lines:
            terminalreporter.line(line)


def _wants_tables(request: pytest.FixtureRequest) -> bool:
    asked = not {"migrated_database", "site", "sandbox"}.isdisjoint(request.fixturenames)
    return asked and not request.node.get_closest_marker("unmigrated")


def _parameter(kind: str) -> Any:
    why = why_missing(kind)
    marks = [pytest.mark.skip(reason=f"{kind} is not installed: {why}")] if why else []
    return pytest.param(kind, id=kind, marks=marks)


def kinds_left_out() -> list[str]:
    chosen = os.environ.get("TENURE_TEST_DATABASES", "").replace(",", " ").split() or KINDS
    if unknown := [kind for kind in chosen if kind not in KINDS]:
        raise pytest.UsageError(
            f"TENURE_TEST_DATABASES names {', '.join(unknown)}. Choose from {', '.join(KINDS)}."
        )
    return [kind for kind in KINDS if kind not in chosen]


@cache
def why_missing(kind: str) -> str | None:
    try:
        if kind in SERVERS:
            SERVERS[kind].find()
    except NotInstalled as error:
        return str(error)
    return None
