"""Empty, durable databases, on servers that start when first needed."""

import shutil
import socket
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from benchmarks.processes import running, wait_for
from tests.support.binaries import NotInstalled
from tests.support.servers import Server, make_server
from tests.support.workspace import HOST, default_workspace


class Databases(ExitStack):
    def __init__(self) -> None:
        super().__init__()
        self.servers: dict[str, Server] = {}

    @contextmanager
    def empty(self, kind: str) -> Iterator[tuple[str, Path]]:
        """A URL, and a folder to work in. Raises `NotInstalled` for want of a binary."""
        with tempfile.TemporaryDirectory(prefix="tenure-bench-") as name:
            folder = Path(name)
            if kind == "sqlite":
                yield f"sqlite:///{folder}/bench.db", folder
            elif kind == "redis":
                with _redis(folder) as url:
                    yield url, folder
            else:
                if kind not in self.servers:
                    self.servers[kind] = self.enter_context(make_server(kind, durable=True))
                url = self.servers[kind].create_database()
                try:
                    yield url, folder
                finally:
                    self.servers[kind].drop_database(url)


@contextmanager
def _redis(folder: Path) -> Iterator[str]:
    if not (program := shutil.which("redis-server")):
        raise NotInstalled("no redis-server found; install it")
    workspace = default_workspace()
    port = workspace.reserve_port()

    def answers() -> bool:
        with socket.socket() as probe:
            return probe.connect_ex((HOST, port)) == 0

    place = [f"bind {HOST}", f"port {port}", f"requirepass {workspace.password}", f'dir "{folder}"']
    durable = ["appendonly yes", "appendfsync always", 'save ""']
    (folder / "redis.conf").write_text("\n".join(place + durable))
    with running([program, str(folder / "redis.conf")]):
        wait_for(answers, "Redis")
        yield f"redis://:{workspace.password}@{HOST}:{port}/0"
