import shlex
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta

import pytest
import sqlalchemy as sa

from tenure._features.locks.lock import listing
from tenure._features.monitoring.doctor import MOST, examine
from tenure._features.schedules.scheduler import Scheduler
from tests.locks.support import admin, everywhere, is_free
from tests.support.proxy import Proxy
from tests.support.site import until


def by_kind(findings):
    found = {}
    for finding in findings:
        found.setdefault(finding["kind"], []).append(finding)
    return found


@everywhere
def test_doctor_names_each_planted_fault_and_its_remedy_clears_it(site, command):
    def doctor(*options):
        return command(site.url, "doctor", *options)

    def follow(finding):
        done = command(site.url, *shlex.split(finding["remedy"], comments=True)[1:])
        assert done.errors == ""

    old = site.load("yearly.py")
    assert doctor().status == 0
    jobs = site.load("faults.py")
    app = site.app
    worker = site.worker("--queue", "default").ready()
    slow = jobs.hold.start()
    site.wait_for("holding")
    jobs.quick.using(delay=3600).start()
    healthy = doctor()
    assert healthy.status == 0, healthy.output
    assert "Workers: 1. Running: 1. Pending: 1." in healthy.output

    doubtful = jobs.charge.start().wait(60)
    unknown = old.gone.start()
    Scheduler(old.app._runtime, []).tick()
    elsewhere = jobs.quick.using(queue="mail").start()
    waiting = jobs.hold.using(at=datetime.now(UTC) - timedelta(hours=3)).start()
    app.pause("-it's; late")
    site.sql("UPDATE tenure_runs SET slow_at = attempt_began_at WHERE id = :id", id=slow.id)
    with app.lock("nightly"):
        assert "lock" not in by_kind(doctor("--json").json["findings"])
        report, text = doctor("--json", "--max-hold", "0"), doctor("--max-hold", "0")
    found = by_kind(report.json["findings"])
    assert (report.status, text.status, report.json["healthy"]) == (1, 1, False)
    assert {kind: {f["run_id"] for f in alike} for kind, alike in found.items()} == {
        "needs_review": {doubtful.id},
        "no_worker": {unknown.id, elsewhere.id},
        "slow": {slow.id},
        "long_wait": {waiting.id},
        "paused": {None},
        "schedule": {None},
        "lock": {None},
    }
    for words in ("knows the job", "the queue 'mail'", "waited 3 h", "nightly", "it's; late"):
        assert words in text.output
    assert len(text.output.splitlines()) <= 24

    for kind in ("paused", "schedule", "needs_review"):
        follow(found[kind][0])
    assert doubtful.effects()[0].state == "applied"
    worker.kill()
    until(lambda: "lost" in by_kind(doctor("--json").json["findings"]))
    found = by_kind(doctor("--json").json["findings"])
    assert found.keys() == {"lost", "needs_review", "no_worker"}
    assert found["lost"][0]["run_id"] == slow.id
    follow(found["lost"][0])
    follow(found["needs_review"][0])
    for run in app.runs(status="pending"):
        run.cancel()
    assert doctor("--json").json == {"healthy": True, "findings": []}


def test_a_hook_that_failed_is_a_fault_until_it_is_rerun(site):
    jobs = site.load("faults.py")
    site.app.on_finish(print)

    def fail_the_hook():
        site.sql(
            "UPDATE tenure_runs SET status = 'failed', reason = 'error', ready = 0, "
            "finished_at = created_at WHERE status = 'pending'"
        )
        (finding,) = examine(site.app)
        assert finding.kind == "hook_failed"
        assert "the on_finish hook of quick" in finding.problem
        return site.app.get(finding.run_id)

    jobs.quick.start().cancel()
    again = fail_the_hook().rerun()
    assert [finding.kind for finding in examine(site.app)] == ["no_worker"]
    assert fail_the_hook().id == again.id


@pytest.mark.databases("sqlite")
def test_a_late_schedule_and_a_long_wait_for_a_lock_are_faults(site):
    app = site.load("yearly.py").app
    Scheduler(app._runtime, []).tick()
    assert examine(app) == []
    site.sql("UPDATE tenure_schedules SET next_tick = since - 600000000")
    with ThreadPoolExecutor() as pool, app.lock("nightly"):
        pool.submit(is_free, app, "nightly", None)
        until(lambda: [entry.age > 0 for entry in listing(app._runtime)] == [True, True])
        late, lock = examine(app, max_wait=0)
    assert "10 min late: no worker is alive" in late.problem
    assert "1 waiting" in lock.problem


@pytest.mark.contract
@everywhere
@pytest.mark.unmigrated
def test_a_schema_that_is_behind_or_ahead_is_a_fault(site, command, database):
    site.load("faults.py", migrate=False)
    if database.kind != "sqlite":
        missing = command(site.url, "doctor")
        assert (missing.status, "tenure migrate" in missing.output) == (1, True)
    site.app.migrate()
    for version, remedy in (("0001", "tenure migrate"), ("9999", "--upgrade")):
        site.sql("UPDATE tenure_version SET version_num = :version", version=version)
        report = command(site.url, "doctor")
        assert (report.status, remedy in report.output) == (1, True)


@pytest.mark.contract
@pytest.mark.databases("postgres", "mysql", "mariadb")
def test_a_read_only_database_is_a_fault(private_site, private_database, command):
    private_site.load("faults.py")
    if private_database.kind == "postgres":
        switch = "ALTER DATABASE {db} SET default_transaction_read_only = "
    else:
        switch = "SET GLOBAL read_only = "
    admin(private_database, switch + "1")
    try:
        report = command(private_site.url, "doctor")
    finally:
        admin(private_database, switch + "0")
    assert (report.status, "read-only" in report.output) == (1, True)


@pytest.mark.databases("postgres")
def test_an_unreachable_database_exits_69(database, command):
    with Proxy(database.url) as proxy:
        proxy.refuse()
        assert command(proxy.url, "doctor").status == 69


@pytest.mark.databases("sqlite")
def test_the_work_and_the_report_do_not_grow_with_the_tables(site, command):
    jobs = site.load("faults.py")
    steps = []

    @sa.event.listens_for(site.app._runtime.database._own, "checkout")
    def count_steps(driver, *_):
        driver.set_progress_handler(lambda: steps.append(1), 10)

    def cost_after_adding(count):
        for status in ("completed", "failed", "needs_review", "pending"):
            jobs.quick.start_many([{}] * count)
            site.sql(
                "UPDATE tenure_runs SET status = :status, ready = (:status = 'pending') "
                "WHERE id IN (SELECT id FROM tenure_runs ORDER BY id DESC LIMIT :count)",
                status=status,
                count=count,
            )
        steps.clear()
        assert len(examine(site.app)) == MOST + 1
        return len(steps)

    small = cost_after_adding(1100)
    assert 0 < cost_after_adding(3000) < small * 1.1
    report = command(site.url, "doctor").output
    assert "1,000+ runs of quick are pending" in report
    assert "and 47+ more" in report


@pytest.mark.databases("sqlite")
def test_stats_shows_backlogs_and_schedules(site, command):
    jobs = site.load("faults.py", "yearly.py")
    jobs.quick.using(at=datetime.now(UTC) - timedelta(hours=3)).start()
    Scheduler(site.app._runtime, []).tick()
    stats = command(site.url, "stats", "--json").json
    assert (stats["quick"]["backlog"], stats["quick"]["workers"]) == (1, 0)
    assert stats["quick"]["oldest_wait"] >= 3 * 3600
    assert stats["gone"]["schedule"]["next_tick"].endswith("-01-01T00:00:00+00:00")
    rows = [line.split() for line in command(site.url, "stats").output.splitlines()]
    assert ["quick", "1", "3", "h", "0", "0", "0", "0"] in rows
    assert rows[-1][:3] == ["gone", "@yearly", "UTC"]
    assert command(site.url, "doctor", "--forget-schedule", "quick").status == 2
