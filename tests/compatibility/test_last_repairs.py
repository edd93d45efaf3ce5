"""What a process of format 0001 ended unnoticed in a database of 0002 is mended by the upgrade."""

import pytest

from tenure._testing.inline import InlineWorker
from tests.compatibility.formats import JOBS, WAITS, restore

pytestmark = [pytest.mark.contract, pytest.mark.unmigrated]


def test_parents_children_and_lines_go_on(site):
    site.load(JOBS, WAITS, migrate=False)
    restore(site.app, "0002")
    key = site.app.engine.dialect.identifier_preparer.quote("key")
    ids = dict(site.sql(f"SELECT {key}, id FROM tenure_runs ORDER BY id DESC"))
    ended = "status = :status, active_key = NULL, finished_at = created_at"
    for name, status in {"called": "completed", "end": "cancelled", "waiting": "cancelled"}.items():
        site.sql(f"UPDATE tenure_runs SET {ended} WHERE id = :id", status=status, id=ids[name])
    # The first run in the line, and the map's parent, were also purged.
    ((first, _), (second, _)) = site.sql("SELECT run_id, seq FROM tenure_lines ORDER BY seq")
    for run_id in (first, ids["map"]):
        site.sql("DELETE FROM tenure_runs WHERE id = :id", id=run_id)

    site.app.migrate()
    InlineWorker(site.app).catch_up()

    after = [site.app.get(ids[name]).status for name in ("call", "unjoined", "mapped 2")]
    assert after == ["pending", "cancelled", "cancelled"]
    assert site.app.get(second).status == "pending"
    assert site.sql("SELECT * FROM tenure_revisits") == []
    waiting = site.sql("SELECT id FROM tenure_runs WHERE status = 'waiting' ORDER BY id")
    assert site.sql("SELECT run_id FROM tenure_waits ORDER BY run_id") == waiting
    assert site.sql("SELECT id FROM tenure_runs WHERE waiting IS NOT NULL ORDER BY id") == waiting


def test_a_wait_for_a_time_keeps_its_time(site):
    site.load(JOBS, WAITS, migrate=False)
    restore(site.app, "0002")
    alarms = site.sql(
        "SELECT run_id, alarm_at FROM tenure_waits WHERE alarm_at > 0 ORDER BY run_id"
    )
    site.app.migrate()
    timed = "SELECT id, wake_at FROM tenure_runs WHERE status = 'waiting' AND wake_at > 0"
    assert site.sql(f"{timed} ORDER BY id") == alarms != []
