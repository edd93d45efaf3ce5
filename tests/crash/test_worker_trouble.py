"""Trouble inside a worker must cost, at most, the run that caused it."""

import pytest

from tests.support.site import PATIENCE

ON_SQLITE = pytest.mark.databases("sqlite")


def outcomes(*runs):
    return [(run.status, run.reason) for run in (run.wait(PATIENCE) for run in runs)]


@ON_SQLITE
def test_a_shared_runner_outlasts_odd_progress_and_a_replaced_stdout(site):
    jobs = site.load("odd_progress.py")
    odd = jobs.odd.start()
    site.worker()
    site.wait_for("inside")
    assert outcomes(jobs.plain.start()) == [("completed", None)]
    site.release("go")
    assert outcomes(odd, jobs.plain.start()) == [("completed", None)] * 2


@ON_SQLITE
def test_a_shared_runner_outlasts_a_shortage_of_threads(site):
    jobs = site.load("scarce_threads.py")
    runs = jobs.plain.start_many([{}] * 3)
    site.worker()
    site.wait_for("refused")
    site.release("plenty")
    assert outcomes(*runs) == [("completed", None)] * 3


@ON_SQLITE
def test_a_hook_that_hangs_is_called_again(site):
    jobs = site.load("hanging_hook.py")
    run = jobs.plain.start()
    site.work()
    assert site.signals("told") == [run.id]


@ON_SQLITE
def test_a_blocked_log_holds_up_no_kill_and_no_record(site):
    jobs = site.load("blocked_log.py")
    site.worker()
    assert outcomes(jobs.hangs.start()) == [("timed_out", "budget")]
    site.wait_for("blocked")
    assert outcomes(jobs.plain.start()) == [("completed", None)]


@pytest.mark.databases("mysql", "mariadb")
def test_a_value_past_the_servers_packet_size_fails_only_its_run(private_site, private_database):
    def limit_packets(size):
        with private_database.server.admin() as db, db.cursor() as cursor:
            cursor.execute(f"SET GLOBAL max_allowed_packet = {size}")

    limit_packets(2**20)
    try:
        jobs = private_site.load("big_values.py")
        runs = [jobs.big.start(7_900_000), jobs.big.start(7_900_000, True), jobs.big.start(900_000)]
        private_site.work()
    finally:
        limit_packets("DEFAULT")
    expected = [("failed", "invalid_result"), ("failed", "error"), ("completed", None)]
    assert outcomes(*runs) == expected
    assert "max_allowed_packet" in runs[1].diagnostics()[0].trace
