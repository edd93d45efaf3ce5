"""What the two tables of schedules, and the names of hidden runs, mean after the upgrade."""

import json

import pytest
import sqlalchemy as sa

import tenure
from tenure._api.schedule import details, row_of
from tenure._features.monitoring.doctor import examine
from tenure._features.schedules.scheduler import Scheduler
from tenure._util.units import instant
from tests.compatibility.formats import restore

NEW_YEAR = 1_577_836_800_000_000  # 2020
NEXT = 4_102_444_800_000_000  # 2100
RUN = "0" * 32
META = {"note": 'a "quoted" año', "ids": [1, 2]}


def insert(db, table, **values):
    db.execute(sa.table(table, *map(sa.column, values)).insert().values(values))


@pytest.fixture
def upgraded(database):
    app = tenure.App(database.url)
    restore(app, "0002")
    common = {"expression": "@yearly", "timezone": "UTC", "since": 1, "next_tick": NEXT}
    common |= {"last_tick": NEW_YEAR, "last_run": RUN, "skipped": 4, "last_skipped": NEW_YEAR}
    common |= {"skip_reason": "run 7 had its key", "failed_before": 1, "changed_by": "ana"}
    in_code = {
        "report": {},
        "former": {"name": "report"},
        "retired": {"name": None},
        "paused": {"paused_until": 2**62},
        "unpaused": {"paused_until": NEXT - 1, "next_tick": NEXT},
        "unkeyed": {"skip_reason": "its key or partition could not be worked out"},
    }
    options = json.dumps({"meta": META, "owner": "ben", "priority": 3})
    stored = {
        "due": {"next_tick": NEW_YEAR, "last_tick": None, "options": options, "owner": "ben"},
        "resting": {"next_tick": None},
        "retired": {},
        "unfit": {"skip_reason": "its run could not be made: no shop"},
    }
    with app.engine.begin() as db:
        for job, own in in_code.items():
            insert(db, "tenure_schedules", **common | {"job": job, "name": job} | own)
        for id, own in stored.items():
            definition = {"id": id, "job": "sync", "args": '{"shop":7}', "options": "{}"}
            insert(db, "tenure_stored_schedules", **common | definition | own)
        ids = db.scalars(sa.text("SELECT id FROM tenure_runs ORDER BY id")).all()
        for id, kind in zip(ids, ("on_finish", "on_purge", "tick"), strict=False):
            rename = sa.text("UPDATE tenure_runs SET job = :job WHERE id = :id")
            db.execute(rename, {"job": f"tenure:{kind}:sync", "id": id})
    app.migrate()
    yield app
    app.close()


@pytest.mark.contract
def test_every_schedule_pause_skip_and_last_run_is_as_it_was(upgraded):
    found = {each.id: details(each) for each in upgraded.schedules() if each.id != "yearly"}
    assert {id: (each.in_code, each.next_tick) for id, each in found.items()} == {
        "due": (False, instant(NEW_YEAR)),
        "paused": (True, None),
        "report": (True, instant(NEXT)),
        "resting": (False, None),
        "retired": (False, instant(NEXT)),
        "unfit": (False, instant(NEXT)),
        "unkeyed": (True, instant(NEXT)),
        "unpaused": (True, instant(NEXT)),
    }
    records = {(each.last_run, each.skipped, each.changed_by) for each in found.values()}
    assert records == {(RUN, 4, "ana")}
    row = row_of(upgraded.get_schedule("report"))
    assert (row.last_tick, row.last_skipped, row.failed_before) == (NEW_YEAR, NEW_YEAR, 1)
    assert row.skip_reason == "run 7 had its key"
    skips = [each.problem for each in examine(upgraded) if "skipped" in each.problem]
    assert ["unfit" in skips[0], "unkeyed" in skips[1], len(skips)] == [True, True, 2]

    for name in ("paused", "unpaused", "retired"):
        upgraded.job(lambda ctx: None, name=name, cron="@yearly", on_interrupt="fail")
    upgraded.job(lambda ctx, shop: None, name="sync")
    Scheduler(upgraded._runtime, ()).tick()
    assert [upgraded.runs(job=name) for name in ("paused", "unpaused", "retired")] == [[]] * 3
    (run,) = upgraded.runs(job="sync")
    assert (run.args(), run.meta(), run.owner) == ({"shop": 7}, META, "ben")

    with upgraded.engine.connect() as db:
        kinds = db.execute(sa.text("SELECT kind, job FROM tenure_runs")).all()
    assert {kind for kind, _ in kinds} == {"job", "on_finish", "on_purge", "tick"}
    assert all(kind == (job.split(":")[1] if ":" in job else "job") for kind, job in kinds)
