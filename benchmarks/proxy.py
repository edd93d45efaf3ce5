"""A slower network: python -m benchmarks.proxy PORT SERVER_PORT SECONDS FOLDER

Each round trip through it takes that much longer, and is counted.
"""

import asyncio
import mmap
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from urllib.parse import urlsplit

from benchmarks.processes import environment, running, wait_for_port
from tests.support.workspace import HOST, default_workspace


@contextmanager
def delayed(url: str, delay: float | None, folder: Path) -> Iterator[str]:
    """The URL of a local server, through the proxy if there is a `delay`."""
    if delay is None:
        yield url
        return
    parts, port = urlsplit(url), default_workspace().reserve_port()
    arguments = map(str, (port, parts.port, delay, folder))
    with running([sys.executable, "-m", __name__, *arguments], environment(url, folder)):
        wait_for_port(port, "the proxy")
        yield parts._replace(netloc=f"{parts.netloc.rpartition(':')[0]}:{port}").geturl()


def round_trips(folder: str | Path = ".") -> int:
    """So far, over all connections."""
    return int.from_bytes(Path(folder, "round-trips").read_bytes(), sys.byteorder)


async def _serve(port: int, server_port: int, delay: float, count: memoryview) -> None:
    async def link(client: asyncio.StreamReader, to_client: asyncio.StreamWriter) -> None:
        server, to_server = await asyncio.open_connection(HOST, server_port)
        answered = True

        async def pump(source: asyncio.StreamReader, sink: asyncio.StreamWriter) -> None:
            nonlocal answered
            loop = asyncio.get_running_loop()
            with suppress(OSError):
                while data := await source.read(1 << 20):
                    if source is server:
                        answered = True
                        sink.write(data)
                        continue
                    count[0] += answered
                    answered = False
                    # The whole delay is on the way out, since timers count in milliseconds.
                    loop.call_at(time.monotonic() + delay, sink.write, data)
            loop.call_later(delay, sink.close)

        await asyncio.gather(pump(client, to_server), pump(server, to_client))

    await (await asyncio.start_server(link, HOST, port)).serve_forever()


if __name__ == "__main__":
    path = Path(sys.argv[4], "round-trips")
    path.write_bytes(bytes(8))
    with path.open("r+b") as file:
        counter = memoryview(mmap.mmap(file.fileno(), 0)).cast("q")
    asyncio.run(_serve(int(sys.argv[1]), int(sys.argv[2]), float(sys.argv[3]), counter))
