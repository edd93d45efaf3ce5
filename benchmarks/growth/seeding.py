"""Filling the table quickly, with copies of runs that Tenure itself wrote."""

import time
from typing import Any

import sqlalchemy as sa

from benchmarks.growth.site import Site
from tenure._db.schema import runs

_CHUNK = 0x10000
_HOUR = 3600 * 10**6
_numbers = sa.Table(
    "numbers",
    sa.MetaData(),
    sa.Column("n", sa.Integer, primary_key=True, autoincrement=False),
    sa.Column("digits", sa.String(4)),
)


class Seeder:
    def __init__(self, site: Site) -> None:
        self._site = site
        finished = site.app.jobs["empty"].start()
        with site.worker():
            finished.wait(120).result()
        site.app.jobs["empty"].start()
        with site.app.engine.begin() as db:
            self._models = {row.status: row._asdict() for row in db.execute(sa.select(runs))}
            _numbers.create(db)
            db.execute(_numbers.insert(), [{"n": n, "digits": f"{n:04x}"} for n in range(_CHUNK)])
        now = time.time_ns() // 1000
        self._next = {"completed": (now - 2 * _HOUR) // _CHUNK, "pending": (now - _HOUR) // _CHUNK}

    def top_up(self, status: str, total: int) -> None:
        for missing in range(total - self._site.count(f"status = '{status}'"), 0, -_CHUNK):
            self._next[status] += 1
            values = _copy(self._models[status], self._next[status])
            copies = sa.select(*values.values()).where(_numbers.c.n < missing)
            with self._site.app.engine.begin() as db:
                db.execute(runs.insert().from_select(list(values), copies.order_by(_numbers.c.n)))

    def undo_drain(self, pending: int) -> None:
        """So that the next one meets a table of the same size."""
        newer = f"id >= '{self._next['completed'] + 1:010x}'"
        self._site.sql(f"DELETE FROM tenure_runs WHERE status = 'completed' AND {newer}")
        self.top_up("pending", pending)

    def settle(self) -> None:
        """What the server would have done by itself, had the rows come over days."""
        if self._site.kind == "postgres":
            self._site.sql("VACUUM ANALYZE tenure_runs")
        elif self._site.kind != "sqlite":
            self._site.sql("ANALYZE TABLE tenure_runs")


def _copy(model: dict[str, Any], chunk: int) -> dict[str, Any]:
    """Copies are a microsecond apart. An id is that moment, in 14 hex digits, and then 12 more."""
    shift = chunk * _CHUNK - model["created_at"]
    values = {}
    for name, value in model.items():
        if value is not None and name.endswith("_at"):
            values[name] = sa.literal(value + shift, sa.BigInteger) + _numbers.c.n
        elif value is not None:
            values[name] = sa.literal(value, runs.c[name].type)
    return values | {"id": sa.literal(f"{chunk:010x}") + _numbers.c.digits + model["id"][14:]}
