"""The work of a query, counted in pages or rows, does not grow with the backlog."""

import pytest

from tenure._features.monitoring.doctor import examine
from tenure._model.start_request import lane_of
from tenure._runs.claiming import lanes

_PAGES = "SELECT pg_stat_get_xact_blocks_fetched('tenure_runs_ready'::regclass)"


@pytest.mark.databases("postgres")
def test_no_lane_is_found_by_reading_through_another(site):
    jobs = site.load("crowded.py")
    queues = sorted("abc", key=lambda queue: lane_of("crowded", queue))
    for queue, count in zip(queues, (1, 20_000, 1), strict=True):
        jobs.crowded.using(queue=queue).start_many([{}] * count)
    site.sql("ANALYZE tenure_runs")

    def look(db):
        before = db.sql(_PAGES)[0][0]
        ready = lanes.ready_lanes(db)
        shares, _ = lanes.shares(db, {lane.lane: 6 for lane in ready}, 5)
        return [lane.queue for lane in ready], shares.total(), db.sql(_PAGES)[0][0] - before

    # Often enough for the server to settle on a prepared plan.
    for _ in range(15):
        found, shared, pages = jobs.app._runtime.database.write(look)
        assert (found, shared) == (queues, 5)
        assert 0 < pages < 50


@pytest.mark.contract
@pytest.mark.databases("mysql", "mariadb")
def test_doctor_reads_a_bounded_part_of_the_backlog(site):
    jobs = site.load("crowded.py")
    jobs.crowded.start_many([{}] * 10_000)

    def rows_read():  # By the one connection that this thread keeps getting.
        status = jobs.app._runtime.database.read(
            lambda db: db.sql("SHOW STATUS LIKE 'Handler_read%'")
        )
        return sum(int(count) for _, count in status)

    before = rows_read()
    examine(jobs.app)
    assert 1000 <= rows_read() - before < 5000
