"""No queue at all: what the database does for an application's own inserts."""

import os
import threading

import psycopg

from benchmarks import timing

URL = os.environ["BENCH_URL"]


def insert_from_threads(size: int) -> float:
    """Each thread has a connection of its own, and commits each row."""
    local = threading.local()

    def insert(number: int) -> None:
        if not hasattr(local, "db"):
            local.db = psycopg.connect(URL, autocommit=True)
        local.db.execute("INSERT INTO written VALUES (%s)", [number])

    with psycopg.connect(URL, autocommit=True) as db:
        db.execute("CREATE TABLE written (number integer PRIMARY KEY)")
        seconds, calls = timing.from_threads(size, insert)
        if (found := db.execute("SELECT count(*) FROM written").fetchone()[0]) != calls:
            raise RuntimeError(f"Expected {calls} rows, and found {found}.")
    return seconds
