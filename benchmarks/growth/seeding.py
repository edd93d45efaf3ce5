"""Filling the table quickly, with copies of runs that Tenure itself wrote."""

import random
import time
from typing import Any

import sqlalchemy as sa

from benchmarks.growth.site import Site
from tenure._db.schema import runs

_CHUNK = 0x10000
"""Runs in one statement. They are a microsecond apart, so a chunk's number begins their ids."""
_HOUR = 3600 * 10**6 // _CHUNK
"""In chunks."""
_numbers = sa.Table(
    "numbers",
    sa.MetaData(),
    sa.Column("n", sa.Integer, primary_key=True, autoincrement=False),
    sa.Column("digits", sa.String(4)),
)


class Seeder:
    """It goes on from what an earlier one has left in the database."""

    def __init__(self, site: Site) -> None:
        self._site = site
        if not sa.inspect(site.app.engine).has_table(_numbers.name):
            self._begin()
        with site.app.engine.connect() as db:
            self._models = {
                status: db.execute(sa.select(runs).filter_by(status=status).limit(1)).one()
                for status in ("completed", "pending")
            }
        oldest = int(site.sql("SELECT min(id) FROM tenure_runs")[0][0][:10], 16)
        first = min(oldest, time.time_ns() // 1000 // _CHUNK - 2 * _HOUR)
        self._first = {"completed": first, "pending": first + _HOUR}

    def _begin(self) -> None:
        finished = self._site.app.jobs["empty"].start()
        with self._site.worker():
            finished.wait(120).result()
        self._site.app.jobs["empty"].start()
        with self._site.app.engine.begin() as db:
            _numbers.create(db)
            for first in range(0, _CHUNK, 4096):
                rows = (f"({n}, '{n:04x}')" for n in range(first, first + 4096))
                db.exec_driver_sql(f"INSERT INTO numbers VALUES {', '.join(rows)}")

    def fill(self, finished: int, pending: int) -> None:
        missing = self._missing("completed", finished), self._missing("pending", pending)
        if missing[0] <= 0:
            return self.undo_drain(pending)
        chunks = self._next_chunk("completed"), self._next_chunk("pending")
        with self._site.loading_runs():
            for status, count, chunk in zip(self._models, missing, chunks, strict=True):
                self._add(status, count, chunk)

    def undo_drain(self, pending: int) -> None:
        """So that the next one meets a table of the same size."""
        newer = f"id >= '{self._first['pending']:010x}'"
        self._site.sql(f"DELETE FROM tenure_runs WHERE status = 'completed' AND {newer}")
        self._add("pending", self._missing("pending", pending), self._next_chunk("pending"))

    def some_ids(self) -> list[str]:
        """From all over the finished runs, so that few of them are in the cache."""
        chunks = range(self._first["completed"], self._next_chunk("completed"))
        places = (f"{random.choice(chunks):010x}{random.randrange(_CHUNK):04x}" for _ in range(400))
        query = "SELECT id FROM tenure_runs WHERE id < '{}z' ORDER BY id DESC LIMIT 1".format
        return [self._site.sql(query(place))[0][0] for place in places]

    def _missing(self, status: str, total: int) -> int:
        return total - self._site.count(f"status = '{status}'")

    def _next_chunk(self, status: str) -> int:
        first = self._first[status]
        among = f"id BETWEEN '{first:010x}' AND '{first + _HOUR // 2:010x}'"
        last = self._site.sql(f"SELECT max(id) FROM tenure_runs WHERE {among}")[0][0]
        return int(last[:10], 16) + 1 if last else first

    def _add(self, status: str, count: int, first_chunk: int) -> None:
        for chunk, left in enumerate(range(count, 0, -_CHUNK), first_chunk):
            values = _copy(self._models[status]._asdict(), chunk)
            copies = sa.select(*values.values()).where(_numbers.c.n < left).order_by(_numbers.c.n)
            with self._site.app.engine.begin() as db:
                db.execute(runs.insert().from_select(list(values), copies))


def _copy(model: dict[str, Any], chunk: int) -> dict[str, Any]:
    """An id is the moment of its run's creation, in 14 hex digits, and then 12 more."""
    shift = chunk * _CHUNK - model["created_at"]
    values = {}
    for name, value in model.items():
        if value is not None and name.endswith("_at"):
            values[name] = sa.literal(value + shift, sa.BigInteger) + _numbers.c.n
        elif value is not None:
            values[name] = sa.literal(value, runs.c[name].type)
    return values | {"id": sa.literal(f"{chunk:010x}") + _numbers.c.digits + model["id"][14:]}
