"""What is kept of a run, and for how long."""

import pytest

from tenure._util.text import digest
from tests.support.site import until

HOUR = 3_600_000_000


def test_each_part_goes_on_its_own_clock(site, serve):
    jobs = site.load("retention.py")
    a, b, doubtful = jobs.a.start(), jobs.b.start(), jobs.doubtful.start()
    site.worker()
    assert [run.wait(60).status for run in (a, b, doubtful)] == ["completed"] * 2 + ["needs_review"]
    olga = serve().olga

    def an_hour_passes():
        site.sql(
            "UPDATE tenure_runs SET finished_at = finished_at - :h, purge_at = purge_at - :h "
            "WHERE job IN ('a', 'b', 'doubtful')",
            h=HOUR,
        )

    def answers(run):
        parts = ("", "/result", "/files/out.txt")
        return [olga.get(f"/api/runs/{run.id}{part}").status_code for part in parts]

    def stored():
        tables = ("results", "diagnostics")
        rows = [{id for (id,) in site.sql(f"SELECT run_id FROM tenure_{t}")} for t in tables]
        prefixes = {path.name.partition("-")[0] for path in (site.folder / "files").iterdir()}
        files = {run.id for run in (a, b) if digest(run.id)[:8] in prefixes}
        return [ids & {a.id, b.id} for ids in (*rows, files)]

    assert stored() == [{a.id, b.id}] * 3
    an_hour_passes()
    assert (answers(a), answers(b)) == ([200, 410, 410], [200, 200, 200])
    until(lambda: stored() == [{b.id}, {a.id}, {b.id}], what="the worker to purge")
    assert set(site.signals("purged")) == {f"{a.id} 7 content"}
    assert answers(a) == [200, 410, 410] and "have expired" in olga.get(f"/runs/{a.id}").text
    assert a.diagnostics() and not b.diagnostics()
    site.workers[0].close()
    an_hour_passes()
    assert site.app.purge() == 2
    assert stored() == [set()] * 3 and answers(b) == [200, 410, 410]
    assert site.signals("purged")[-1] == f"{b.id} 7 content"
    an_hour_passes()
    site.app.purge()
    assert answers(a) == answers(b) == [404] * 3
    assert [run.id for run in site.app.runs()] == [doubtful.id]


@pytest.mark.slow
@pytest.mark.databases("sqlite", "postgres")
def test_50000_expired_runs_do_not_hold_up_a_new_one(site):
    jobs = site.load("expired.py")
    jobs.old.start_many([{}] * 50_000)
    site.sql(
        "UPDATE tenure_runs SET status = 'failed', reason = 'error', ready = 0, finished_at = 1"
    )
    columns = "run_id, attempt, trace, log"
    site.sql(
        f"INSERT INTO tenure_diagnostics ({columns}) SELECT id, 1, 'trace', 'log' FROM tenure_runs"
    )
    site.worker()
    assert jobs.count_old.start().wait(60).result() == 50_000
    site.sql("UPDATE tenure_runs SET purge_at = 1 WHERE job = 'old'")
    left = "SELECT count(*) FROM tenure_diagnostics"
    until(lambda: site.sql(left) < [(50_000,)], what="the purge to begin")
    assert 0 < jobs.count_old.start().wait(60).result() < 50_000
    until(lambda: not site.app.runs(status="failed", limit=1), 150, "the purge to catch up")
    assert site.sql(left) == [(0,)]
