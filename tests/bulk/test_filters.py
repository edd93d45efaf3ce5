"""The filters of `app.runs`."""

import random
import re
from functools import partial

import pytest
import sqlalchemy as sa

import tenure
from tenure._model.ids import first_id_at
from tenure._model.states import REASONS, Status
from tenure._runs.reading import search
from tenure._runs.reading.filters import Filters
from tenure._util.units import instant
from tests.support.site import ROOT

ENDS = [
    *[("completed", None)] * 30,
    ("pending", None),
    ("pending", "error"),
    ("needs_review", "worker_lost"),
    ("failed", "error"),
    ("failed", "worker_lost"),
    ("failed", "memory"),
    ("cancelled", "cancelled"),
    ("timed_out", "budget"),
]
MINUTE = 60_000_000
START = 1_700_000_000_000_000


def seed(site, count, ends, *, first=0, clock_lag=0):
    """Runs that were created a minute apart. Returns their rows, newest first."""
    chance, rows = random.Random(first), []
    for number in range(first, first + count):
        status, reason = chance.choice(ends)
        created_at = START + number * MINUTE
        rows.append(
            {
                "id": first_id_at(created_at - clock_lag + chance.randrange(4 * MINUTE)) + "0" * 12,
                "job": chance.choice(["a"] * 8 + ["b", "tenure:on_finish:a"]),
                "queue": chance.choice(["default"] * 9 + ["mail"]),
                "owner": chance.choice([None] * 9 + ["ana"]),
                "status": status,
                "reason": reason,
                "created_at": created_at,
                "finished_at": None if status in ("pending", "needs_review") else created_at,
                "rerun_of": None,
            }
        )
        rows[-1]["kind"] = "on_finish" if rows[-1]["job"].startswith("tenure:") else "job"
    ended = [row for row in rows if row["finished_at"] and row["status"] != "completed"]
    for row in chance.sample(rows, min(len(ended), 20)):
        row["rerun_of"] = chance.choice(ended)["id"]
    fixed = "lane, due_at, keep_status, keep_result, keep_diagnostics, keep_shortest, on_interrupt"
    values = ", ".join(f":{name}" for name in rows[0])
    with site.app.engine.begin() as db:
        db.execute(
            sa.text(
                f"INSERT INTO tenure_runs ({', '.join(rows[0])}, {fixed}) "
                f"VALUES ({values}, :zero, :zero, :zero, :zero, :zero, :zero, :word)"
            ),
            [row | {"zero": 0, "word": "fail"} for row in rows],
        )
    return sorted(rows, key=lambda row: row["id"], reverse=True)


def all_pages(app, filters, limit):
    found = app.runs(**filters, limit=limit)
    while found and len(found) % limit == 0:
        if not (page := app.runs(**filters | {"before": found[-1]}, limit=limit)):
            break
        found += page
    return [run.id for run in found]


@pytest.mark.contract(slow=True)
def test_any_mix_of_filters_gives_what_a_plain_scan_would(sandbox):
    rows = seed(sandbox, 600, ENDS)
    rerun = {row["rerun_of"] for row in rows}
    choices = {
        "job": [("b", lambda row: row["job"] == "b")],
        "queue": [("mail", lambda row: row["queue"] == "mail")],
        "owner": [("ana", lambda row: row["owner"] == "ana")],
        "reason": [(r, lambda row, r=r: row["reason"] == r) for r in ("error", "memory", "misuse")],
        "status": [
            (wanted, lambda row, wanted=wanted: row["status"] in wanted)
            for wanted in (["failed"], ["completed"], ["pending", "timed_out"], ["cancelled"], [])
        ],
        "was_rerun": [(w, lambda row, w=w: (row["id"] in rerun) == w) for w in (True, False)],
        "since": [
            (instant(START + 200 * MINUTE), lambda row: row["created_at"] >= START + 200 * MINUTE)
        ],
    }
    chance = random.Random(1)
    mixes = [{name: choice} for name, some in choices.items() for choice in some]
    for _ in range(25):
        mixes.append({name: chance.choice(choices[name]) for name in chance.sample([*choices], 2)})
    for mix in mixes:
        filters = {name: value for name, (value, _) in mix.items()}
        visible = [row for row in rows if not row["job"].startswith("tenure:")]
        expected = [row["id"] for row in visible if all(test(row) for _, test in mix.values())]
        assert all_pages(sandbox.app, filters, max(3, len(expected) // 3)) == expected, filters
        selection = sandbox.app.select(**filters)
        assert selection.count() == len(expected), filters
        for cap in (7, 10_000):
            capped = sandbox.app._runtime.database.read(search.count, selection._bulk.filters, cap)
            assert capped == min(cap, len(expected)), filters


@pytest.mark.databases("sqlite")
def test_a_reason_must_be_one_that_the_manual_lists(sandbox):
    manual = (ROOT / "docs" / "api.md").read_text()
    listed = re.findall(r"`(\w+)`", re.search(r"^\| `reason` \|(.*)", manual, re.MULTILINE)[1])
    assert sorted(listed) == sorted(REASONS)
    for find in (sandbox.app.runs, sandbox.app.select):
        with pytest.raises(tenure.InvalidArguments, match="worker-lost") as refusal:
            find(reason="worker-lost")
        assert "worker_lost" in str(refusal.value)


@pytest.mark.parametrize("hours", [-30, 0, 30])
def test_times_are_the_databases_whatever_the_clock_of_those_who_start(sandbox, hours):
    rows = seed(sandbox, 100, ENDS, clock_lag=hours * 60 * MINUTE)
    since, before = START + 20 * MINUTE, START + 70 * MINUTE
    found = sandbox.app.runs(job="a", since=instant(since), before=instant(before))
    assert [run.id for run in found] == [
        row["id"] for row in rows if row["job"] == "a" and since <= row["created_at"] < before
    ]


def work_of(db, read):
    """The steps that SQLite takes for this, or the rows that a server reads."""
    kind, steps = db.dialect.url.get_backend_name(), []
    if kind == "sqlite":
        db.driver.set_progress_handler(lambda: steps.append(1), 10)
        read()
        db.driver.set_progress_handler(None, 0)
        return len(steps)
    counters = "SHOW STATUS WHERE Variable_name RLIKE 'Handler_(read|icp_attempts)'"
    if kind == "postgresql":
        counters = (
            "SELECT relname, pg_stat_get_xact_tuples_returned(oid) FROM pg_class "
            "WHERE starts_with(relname, 'tenure_')"
        )
    before = sum(int(count) for _, count in db.sql(counters))
    read()
    return sum(int(count) for _, count in db.sql(counters)) - before


def test_a_first_page_takes_no_more_work_when_newer_runs_pile_up(sandbox, database):
    cases = [
        Filters(statuses=(Status.FAILED,)),
        Filters(statuses=(Status.CANCELLED,), jobs=("b",)),
        Filters(reason="memory"),
        Filters(queue="none"),
        Filters(was_rerun=True),
        Filters(before_time=START + 500 * MINUTE),
        Filters(since=START + 10**6 * MINUTE),
    ]

    def costs(db):
        return [work_of(db, partial(search.newest, db, filters, 10)) for filters in cases]

    def costs_after(count, first):
        seed(sandbox, count, ENDS[:1], first=first)
        if database.kind != "sqlite":
            sandbox.sql(f"ANALYZE {'' if database.kind == 'postgres' else 'TABLE'} tenure_runs")
        return sandbox.app._runtime.database.write(costs)

    seed(sandbox, 1000, ENDS[29:])
    small, large = costs_after(100, 1000), costs_after(4000, 1100)
    assert sum(small) > 0
    assert all(b <= a + 500 for a, b in zip(small, large, strict=True)), (small, large)


@pytest.mark.slow
@pytest.mark.contract
def test_a_capped_count_takes_no_more_work_when_older_runs_pile_up(sandbox, database):
    since = START + 9_900 * MINUTE
    cases = [
        (Filters(statuses=(Status.COMPLETED,), since=since), 10_000),
        (Filters(statuses=(Status.FAILED, Status.TIMED_OUT), since=since), 10_000),
        (Filters(statuses=(Status.COMPLETED,), was_rerun=False), 50),
        (Filters(jobs=("a",)), 50),
        (Filters(jobs=("a",), statuses=(Status.PENDING,)), 50),
        (Filters(statuses=(Status.PENDING, Status.WAITING)), 50),
        (Filters(statuses=(Status.PENDING, Status.WAITING, Status.RUNNING)), 50),
    ]

    def costs(db):
        return [work_of(db, partial(search.count, db, *case)) for case in cases]

    def costs_after(count, first):
        seed(sandbox, count, ENDS[20:], first=first)
        if database.kind != "sqlite":
            sandbox.sql(f"ANALYZE {'' if database.kind == 'postgres' else 'TABLE'} tenure_runs")
        return sandbox.app._runtime.database.write(costs)

    small, large = costs_after(1000, 9000), costs_after(5000, 0)
    assert min(small) > 0
    assert all(b <= a + 200 for a, b in zip(small, large, strict=True)), (small, large)


def test_rerun_as_names_the_latest_rerun(sandbox):
    failed = sandbox.run(sandbox.load("invoices.py").send)
    assert failed.rerun_as is None
    failed.rerun()
    latest = failed.rerun()
    assert failed.refresh().rerun_as == sandbox.app.runs(was_rerun=True)[0].rerun_as == latest.id


@pytest.mark.contract
def test_a_run_needs_all_of_the_tags(sandbox):
    send = sandbox.load("invoices.py").send
    both, one, later = (send.using(tags=tags).start() for tags in (["a", "b"], ["a"], ["b", "a"]))
    assert sandbox.app.runs(tags=["a", "b"]) == [later, both]
    assert sandbox.app.runs(tags="a", before=later) == [one, both]
    assert sandbox.app.select(tags=["b"], status="pending").count() == 2


@pytest.mark.parametrize(
    "filters", [{"was_rerun": "no"}, {"since": "today"}, {"queue": ""}, {"tags": 7}, {"status": 7}]
)
def test_a_bad_filter_is_refused_by_name(filters):
    with pytest.raises(tenure.InvalidArguments, match=next(iter(filters))):
        tenure.App().runs(**filters)
