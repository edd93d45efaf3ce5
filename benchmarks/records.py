"""Whether a run with many records opens as fast as one with few: python -m benchmarks.records [DB]

Each read may take at most twice as long as for a run with 100 records. Exits 1 otherwise.
"""

import argparse
import sys
import timeit
from collections.abc import Callable
from contextlib import closing
from typing import Any

from starlette.testclient import TestClient

import tenure
from benchmarks import report
from benchmarks.databases import Databases
from tenure._db import bulk, schema
from tenure._model.replay import STRIDE
from tenure._util.text import digest
from tenure.web import Principal, create_app

FEW, LIMIT, CHUNK = 100, 2, 5_000


def with_records(app: tenure.App, count: int) -> tenure.Run[Any]:
    """The records are inserted directly, since a job would take minutes to make them."""
    run, database = app.jobs["long"].start(), app._runtime.database
    shared = {
        "run_id": run.id,
        "kind": "effect",
        "state": "done",
        "value": '{"id":7}',
        "attempt": 1,
    }
    for first in range(0, count, CHUNK):
        rows = [
            {"name": f"pay:{n}", "name_hash": digest(f"pay:{n}"), "ordinal": (n + 1) * STRIDE}
            for n in range(first, min(count, first + CHUNK))
        ]
        database.write(bulk.insert, schema.records, rows, at=1, **shared)
    if app.engine.dialect.name == "postgresql":
        # Autovacuum does this within those minutes. Until then, a plan for a tiny table is kept.
        with app.engine.begin() as connection:
            connection.exec_driver_sql("ANALYZE tenure_records")
    return run


def reads(client: TestClient, run: tenure.Run[Any], count: int) -> dict[str, Callable[[], object]]:
    middle = f"{count // 2 * STRIDE}.{'0' * 32}"

    def get(path: str) -> Callable[[], object]:
        assert "pay:" in client.get(path).text
        return lambda: client.get(path).raise_for_status()

    return {
        "its page": get(f"/runs/{run.id}"),
        "its page, from the middle": get(f"/runs/{run.id}?records_before={middle}"),
        "50 over HTTP, from the middle": get(f"/api/runs/{run.id}/records?limit=50&after={middle}"),
        "run.records()": run.records,
    }


def best_ms(call: Callable[[], object]) -> float:
    """The quickest of several tries, which other work on the machine disturbs least."""
    return 1000 * min(timeit.repeat(call, number=1, repeat=15))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    kinds = ["sqlite", "postgres", "mysql", "mariadb"]
    parser.add_argument("database", nargs="?", default="postgres", choices=kinds)
    parser.add_argument("--records", type=int, default=100_000, help="of the long run")
    options = parser.parse_args()
    with Databases() as databases, databases.empty(options.database) as (url, _):
        sys.exit(not measure(url, options.records))


def measure(url: str, many: int) -> bool:
    figures: dict[str, list[float]] = {}
    with closing(tenure.App(url)) as app:
        app.job(lambda ctx: None, name="long")
        app.migrate()
        web = create_app(app, authenticate=lambda request: Principal("olga", True), rate=None)
        with TestClient(web) as client:
            for count in (FEW, many):
                for name, call in reads(client, with_records(app, count), count).items():
                    figures.setdefault(name, []).append(best_ms(call))
    rows = [[name, f"{a:.2f}", f"{b:.2f}", f"{b / a:.2f}"] for name, (a, b) in figures.items()]
    print(report.table(["ms", f"{FEW} records", f"{many:,} records", "Ratio"], rows))
    return all(b <= LIMIT * a for a, b in figures.values())


if __name__ == "__main__":
    main()
