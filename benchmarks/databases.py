"""Empty, durable databases, on servers that start when first needed."""

import os
import shutil
import sys
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from benchmarks.processes import running, wait_for_port
from tests.support.binaries import NotInstalled
from tests.support.servers import SERVERS, Server, make_server, name_in
from tests.support.workspace import HOST, Workspace, default_workspace


class Databases(ExitStack):
    def __init__(self) -> None:
        super().__init__()
        self.servers: dict[str, Server] = {}

    @contextmanager
    def empty(self, kind: str, commit_delay: float = 0) -> Iterator[tuple[str, Path]]:
        """A URL, and a folder to work in. Raises `NotInstalled` for want of a binary."""
        with tempfile.TemporaryDirectory(prefix="tenure-bench-") as name:
            folder = Path(name)
            if kind == "sqlite":
                yield f"sqlite:///{folder}/bench.db", folder
            elif kind in ("redis", "temporal"):
                with _redis(folder) if kind == "redis" else _temporal() as url:
                    yield url, folder
            else:
                if kind not in self.servers:
                    self.servers[kind] = self.enter_context(make_server(kind, durable=True))
                url = self.servers[kind].create_database()
                try:
                    if commit_delay:
                        _delay_commits(self.servers[kind], url, commit_delay)
                    yield url, folder
                finally:
                    self.servers[kind].drop_database(url)


@contextmanager
def kept(kind: str, folder: Path, *, durable: bool) -> Iterator[str]:
    """The URL of a database whose data stays in `folder`, from one call to the next."""
    folder = folder.resolve() / kind
    if not folder.exists():
        (folder / "pids").mkdir(parents=True)
        for name in ("password", "admin-password"):
            shutil.copy(default_workspace().path / name, folder)
    if kind == "sqlite":
        yield f"sqlite:///{folder}/bench.db"
        return
    port, name = default_workspace().reserve_port(), folder / "name"
    server = SERVERS[kind](durable=durable, workspace=Workspace(folder), port=port)
    server.folder, server.log = folder / "server", folder / "server/server.log"
    try:
        server.start()
        if not name.exists():
            name.write_text(name_in(server.create_database()))
        yield server.url_of(name.read_text())
    finally:
        server.stop()


def _delay_commits(postgres: Server, url: str, seconds: float) -> None:
    """As with a standby or a network disk, commits that wait at the same time share the wait."""
    with postgres.admin() as db:
        for setting in (f"commit_delay = {round(seconds * 1e6)}", "commit_siblings = 0"):
            db.execute(f"ALTER DATABASE {name_in(url)} SET {setting}")


def _find(name: str, advice: str) -> str:
    folders = [os.path.dirname(sys.executable), *os.get_exec_path()]
    if not (program := shutil.which(name, path=os.pathsep.join(folders))):
        raise NotInstalled(f"no {name} found; {advice}")
    return program


@contextmanager
def _temporal() -> Iterator[str]:
    program = _find("temporal", "install temporalio-cli from conda-forge")
    port = default_workspace().reserve_port()
    settings = [
        "system.enableEagerWorkflowStart=true",
        "system.enableActivityEagerExecution=true",
        "frontend.enableServerVersionCheck=false",
    ]
    command = [program, "server", "start-dev", "--headless", f"--ip={HOST}", f"--port={port}"]
    with running([*command, *(f"--dynamic-config-value={each}" for each in settings)]):
        wait_for_port(port, "Temporal")
        yield f"{HOST}:{port}"


@contextmanager
def _redis(folder: Path) -> Iterator[str]:
    program = _find("redis-server", "install it")
    workspace = default_workspace()
    port = workspace.reserve_port()
    place = [f"bind {HOST}", f"port {port}", f"requirepass {workspace.password}", f'dir "{folder}"']
    durable = ["appendonly yes", "appendfsync always", 'save ""']
    (folder / "redis.conf").write_text("\n".join(place + durable))
    with running([program, str(folder / "redis.conf")]):
        wait_for_port(port, "Redis")
        yield f"redis://:{workspace.password}@{HOST}:{port}/0"
