"""Each filter's first page as finished runs pile up: python -m benchmarks.filters [--database KIND]

The runs that a filter wants are a share of the older half of the table. So there are many of them,
and all lie behind newer runs: neither sorting the matches nor reading from the newest stays quick.
"""

import argparse
import statistics
import time
from functools import partial
from typing import Any

import sqlalchemy as sa

from benchmarks.growth.site import Site, new_site
from tenure._db.schema import runs, tags
from tenure._util.text import digest
from tenure._util.units import instant

KINDS = ["postgres", "sqlite", "mysql", "mariadb"]
SMALL, PAGE = 10_000, 50
_CHUNK = 0x10000
"""Runs in one statement, and the microseconds between two runs, so that an id is easy to write."""
_SHARE = 50
_PARENT = "0" * 26
_numbers = sa.Table(
    "numbers",
    sa.MetaData(),
    sa.Column("n", sa.Integer, primary_key=True, autoincrement=False),
    sa.Column("digits", sa.String(4)),
)
_KINDS_OF_RUN: list[dict[str, Any]] = [
    {"status": "failed", "reason": "error"},
    {"status": "cancelled", "reason": "cancelled"},
    {"status": "failed", "reason": "memory", "job": "isolated"},
    {"job": "waiting"},
    {"queue": "mail"},
    {"owner": "ana"},
    {"key": "shop:7", "key_hash": digest("shop:7")},
    {"parent": _PARENT},
    {"tags": '["tenant:7"]'},
]
_PLAIN = {"job": "empty", "queue": "default", "status": "completed", "on_interrupt": "fail"}
_ZEROS = ("lane", "keep_status", "keep_result", "keep_diagnostics", "keep_shortest")


def create_numbers(site: Site, count: int) -> None:
    """The table from which `seed` makes up to `count` runs."""
    with site.app.engine.begin() as db:
        _numbers.create(db)
        digits = [{"n": n, "digits": f"{n:04x}"} for n in range(min(count, _CHUNK))]
        db.execute(_numbers.insert(), digits)


def seed(site: Site, count: int) -> tuple[int, int]:
    """Returns the times of the run in the middle and of the last."""
    first_chunk = time.time_ns() // 1000 // _CHUNK**2 - count // _CHUNK - 2
    with site.loading_runs(), site.app.engine.begin() as db:
        db.execute(runs.delete())
        db.execute(tags.delete())
        for start in range(0, count, _CHUNK):
            values = _values(first_chunk + start // _CHUNK, mixed=count // 2 - start)
            rows = sa.select(*values.values()).where(_numbers.c.n < count - start)
            db.execute(runs.insert().from_select(list(values), rows.order_by(_numbers.c.n)))
        tagged = sa.select(sa.literal("tenant:7"), runs.c.id).where(runs.c.tags.is_not(None))
        db.execute(tags.insert().from_select(["tag", "run_id"], tagged))
    if site.kind != "sqlite":
        analyze = "VACUUM ANALYZE" if site.kind == "postgres" else "ANALYZE TABLE"
        site.sql(f"{analyze} tenure_tags")
    return tuple((first_chunk * _CHUNK + n) * _CHUNK for n in (count // 2, count - 1))


def _values(chunk: int, mixed: int) -> dict[str, Any]:
    n = _numbers.c.n
    kind = sa.case((n < mixed, n % _SHARE), else_=-1)
    values: dict[str, Any] = {name: sa.literal(0) for name in _ZEROS}
    for name in {*_PLAIN, *(name for each in _KINDS_OF_RUN for name in each)}:
        special = {i: each[name] for i, each in enumerate(_KINDS_OF_RUN) if name in each}
        usual = sa.literal(_PLAIN.get(name), sa.String)
        values[name] = sa.case(special, value=kind, else_=usual) if special else usual
    at = (sa.literal(chunk * _CHUNK, sa.BigInteger) + n) * _CHUNK
    run_id = sa.literal(f"{chunk:06x}") + _numbers.c.digits + "0" * 16
    # Naming itself as its origin makes a run count as rerun.
    values |= {"id": run_id, "rerun_of": sa.case((kind == len(_KINDS_OF_RUN), run_id))}
    return values | dict.fromkeys(("created_at", "due_at", "finished_at"), at)


def time_pages(site: Site, count: int) -> dict[str, float]:
    middle, last = seed(site, count)
    cases: dict[str, dict[str, Any]] = {
        "none": {},
        "job": {"job": "waiting"},
        "status failed": {"status": "failed"},
        "status cancelled": {"status": "cancelled"},
        "status completed": {"status": "completed"},
        "status with no run": {"status": ["waiting", "timed_out"]},
        "job and status": {"job": "empty", "status": "failed"},
        "queue": {"queue": "mail"},
        "reason": {"reason": "memory"},
        "owner": {"owner": "ana"},
        "key": {"key": "shop:7"},
        "tags": {"tags": ["tenant:7"]},
        "parent": {"parent": _PARENT},
        "was_rerun": {"was_rerun": True},
        "failed, not rerun": {"status": "failed", "was_rerun": False},
        "since": {"since": instant(last - 10 * _CHUNK)},
        "before": {"before": instant(middle)},
        "failed, before": {"status": "failed", "before": instant(middle - 500 * _CHUNK)},
    }
    found = {}
    for name, filters in cases.items():
        read = partial(site.app.runs, **filters, limit=PAGE)
        expected = {"since": 11, "status with no run": 0}.get(name, PAGE)
        if (got := len(read())) != expected:
            raise AssertionError(f"The filter {name!r} gave {got} runs, and not {expected}.")
        found[name] = statistics.median(_milliseconds(read) for _ in range(15))
    return found


def _milliseconds(call: Any) -> float:
    began = time.perf_counter()
    call()
    return (time.perf_counter() - began) * 1000


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--database", action="append", choices=KINDS)
    parser.add_argument("--rows", type=int, default=1_000_000)
    options = parser.parse_args()
    if options.rows < SMALL:
        parser.error(f"--rows must be at least {SMALL}")
    for kind in options.database or KINDS:
        with new_site(kind) as site:
            create_numbers(site, options.rows)
            small, large = time_pages(site, SMALL), time_pages(site, options.rows)
        print(f"\n| First {PAGE} on {kind}, ms | {SMALL:,} runs | {options.rows:,} | Ratio |")
        print("|---|---|---|---|")
        for name, before in small.items():
            print(f"| {name} | {before:.1f} | {large[name]:.1f} | {large[name] / before:.1f} |")


if __name__ == "__main__":
    main()
