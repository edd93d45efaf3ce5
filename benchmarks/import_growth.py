"""How the shop's import grows with its file: python benchmarks/import_growth.py [DATABASE]

Ten times the rows may take at most 20 MB more memory, and 11 times as long. Exits 1 otherwise.
"""

import argparse
import contextlib
import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from datetime import datetime
from pathlib import Path

import psutil

ROOT = Path(__file__).resolve().parents[1]
sys.path.insert(0, str(ROOT))

from examples.shop.generate import write_catalogue  # noqa: E402
from tests.support.servers import make_server  # noqa: E402

TENURE = [sys.executable, "-m", "tenure", "-A", str(ROOT / "examples/shop/app.py")]
MORE_MEMORY, MORE_TIME = 20, 11


@contextlib.contextmanager
def empty_database(kind: str, folder: Path) -> Iterator[str]:
    if kind == "sqlite":
        yield f"sqlite:///{folder}/shop.db"
    else:
        with make_server(kind, durable=True) as server:
            yield server.create_database()


def resident(process: psutil.Process) -> int:
    """Bytes, over the command and its runners."""
    total = 0
    with contextlib.suppress(psutil.Error):
        for member in [process, *process.children(recursive=True)]:
            total += member.memory_info().rss
    return total


def measure(kind: str, rows: int) -> tuple[float, float]:
    """The peak in MB, and the seconds from the run's start to its end."""
    with tempfile.TemporaryDirectory() as name, empty_database(kind, folder := Path(name)) as url:
        write_catalogue(folder / "feed.csv", rows)
        options = {"cwd": folder, "env": os.environ | {"TENURE_DATABASE_URL": url}}
        subprocess.run([*TENURE, "migrate"], check=True, stdout=subprocess.DEVNULL, **options)
        command = [*TENURE, "run", "import_products", "path=feed.csv", "--json"]
        with psutil.Popen(command, stdout=subprocess.PIPE, **options) as process:
            peak = 0
            while process.poll() is None:
                peak = max(peak, resident(process))
                time.sleep(0.1)
            run = json.load(process.stdout)
    if run["counts"] != {"created": rows, "updated": 0, "repeated": 0, "skipped": 0}:
        sys.exit(f"The import went wrong: {run}")
    began, ended = (datetime.fromisoformat(run[at]) for at in ("started_at", "finished_at"))
    return peak / 1e6, (ended - began).total_seconds()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    kinds = ["sqlite", "postgres", "mysql", "mariadb"]
    parser.add_argument("database", nargs="?", default="sqlite", choices=kinds)
    parser.add_argument("--rows", type=int, default=100_000, help="in the smaller file")
    arguments = parser.parse_args()
    figures = []
    for rows in (arguments.rows, 10 * arguments.rows):
        figures.append(figure := measure(arguments.database, rows))
        print(f"{rows:>10,} rows: {figure[0]:6.1f} MB at the peak, {figure[1]:6.1f} s", flush=True)
    memory, slower = figures[1][0] - figures[0][0], figures[1][1] / figures[0][1]
    print(f"{memory:+.1f} MB (limit {MORE_MEMORY}), {slower:.1f} times as long (limit {MORE_TIME})")
    sys.exit(memory > MORE_MEMORY or slower > MORE_TIME)


if __name__ == "__main__":
    main()
