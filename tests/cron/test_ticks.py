"""Schedulers on real databases, with only the reading of the clock replaced."""

from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta

import pytest
import sqlalchemy as sa

import tenure
from tenure._features.schedules import editing
from tenure._features.schedules.scheduler import Scheduler
from tenure._util.units import stamp

everywhere = pytest.mark.databases("sqlite", "postgres", "pgbouncer", "mysql", "mariadb")
only_sqlite = pytest.mark.databases("sqlite")


def at(text):
    return datetime.fromisoformat(f"2027-{text}").replace(tzinfo=UTC)


class Fleet:
    def __init__(self, url):
        self.url = url
        self.now = at("01-01 00:00:30")
        self.apps = []

    def worker(self, cron, *, queues=(), name="report", **options):
        """A scheduler that has just started, and has had its first look."""
        app = self.app = tenure.App(self.url)
        self.apps.append(app)
        app.migrate()
        dialect = app._runtime.database.dialect
        dialect.local_time = lambda: stamp(self.now, "now")
        now = sa.bindparam("now", callable_=lambda: stamp(self.now, "now"), type_=sa.BigInteger)
        dialect.now = sa.cast(now, sa.BigInteger)
        app.job(lambda ctx, shop=1: None, name=name, cron=cron, on_interrupt="fail", **options)
        scheduler = Scheduler(app._runtime, queues)
        scheduler.tick()
        return scheduler

    def tick(self, moment, *schedulers):
        self.now = at(moment) if isinstance(moment, str) else moment
        return [scheduler.tick() for scheduler in schedulers]

    def fired(self):
        return sorted(run.due_at for run in self.app.runs(limit=1000))

    def listing(self):
        return self.app._runtime.database.read(editing.recorded_in_code)


@pytest.fixture
def fleet(migrated_database, monkeypatch):
    """With `monkeypatch`, its apps get no statements that read another clock."""
    fleet = Fleet(migrated_database.url)
    yield fleet
    for app in fleet.apps:
        app.close()


@pytest.mark.contract
@everywhere
def test_racing_workers_make_one_run_of_a_tick_even_if_it_has_ended(fleet):
    with ThreadPoolExecutor(4) as pool:
        fleet.worker(None)
        *racers, late = pool.map(fleet.worker, ["* * * * *"] * 4)
        assert fleet.fired() == []
        ticks = [at(f"01-01 00:{minute:02}") for minute in range(1, 9)]
        for tick in ticks:
            fleet.now = tick
            list(pool.map(Scheduler.tick, racers))
            fleet.app.runs(status="pending")[0].cancel()
            late.tick()
    assert fleet.fired() == ticks


@everywhere
def test_after_downtime_only_the_latest_tick_runs(fleet):
    asleep = fleet.worker("* * * * *")
    fleet.tick("01-02 00:05:30")
    fleet.worker("* * * * *")
    assert fleet.fired() == [at("01-02 00:05")]
    fleet.tick("01-03 00:07:30", asleep)
    assert fleet.fired() == [at("01-02 00:05"), at("01-03 00:07")]


@only_sqlite
def test_a_short_delay_is_not_downtime(fleet):
    fleet.tick("01-01 00:00:32.5", fleet.worker("* * * * * *"))
    assert fleet.fired() == [at("01-01 00:00:31"), at("01-01 00:00:32")]


@only_sqlite
def test_restarts_do_not_starve_a_schedule(fleet):
    for _ in range(11):
        fleet.worker("*/10 * * * * *")
        fleet.now += timedelta(seconds=3)
    assert fleet.fired() == [at("01-01 00:00:40"), at("01-01 00:00:50"), at("01-01 00:01")]


@everywhere
def test_a_tick_that_meets_an_active_key_is_skipped_on_the_record(fleet):
    workers = [fleet.worker("* * * * *", key="report") for _ in range(2)]
    fleet.tick("01-01 00:01", *workers)
    fleet.tick("01-01 00:02", *workers)
    (run,) = fleet.app.runs()
    (skip,) = [event for event in run.history() if event.kind == "tick_skipped"]
    assert "2027-01-01 00:02:00" in skip.note
    (row,) = fleet.listing()
    assert (row.skipped, row.last_skipped, row.last_run) == (1, at("01-01 00:02"), run.id)
    assert run.id in row.skip_reason
    run.cancel()
    fleet.tick("01-01 00:02:30", *workers)
    fleet.tick("01-01 00:03", *workers)
    assert fleet.fired() == [at("01-01 00:01"), at("01-01 00:03")]


@only_sqlite
def test_a_full_backlog_or_a_broken_key_skips_the_tick(fleet):
    workers = (
        fleet.worker("* * * * *", max_pending=1),
        fleet.worker("* * * * *", name="broken", key="{shop.id}"),
    )
    fleet.tick("01-01 00:01", *workers)
    fleet.tick("01-01 00:02", *workers)
    assert fleet.fired() == [at("01-01 00:01")]
    broken, full = fleet.listing()
    assert broken.skipped == 2
    assert broken.skip_reason.startswith("its run could not be made: ")
    assert "cannot make its `key`" in broken.skip_reason
    assert (full.skipped, full.skip_reason) == (1, "its backlog was at max_pending")


@pytest.mark.contract
@pytest.mark.databases("postgres", "mysql")
def test_a_tick_and_its_run_commit_together(fleet):
    worker = fleet.worker("* * * * *")
    with fleet.app.engine.begin() as db:
        db.exec_driver_sql(
            "ALTER TABLE tenure_schedules ADD CONSTRAINT broken CHECK (last_tick IS NULL)"
        )
    with pytest.raises(tenure.DatabaseUnavailable):
        fleet.tick("01-01 00:01", worker)
    assert fleet.fired() == []
    with fleet.app.engine.begin() as db:
        db.exec_driver_sql("ALTER TABLE tenure_schedules DROP CONSTRAINT broken")
    worker.tick()
    assert fleet.fired() == [at("01-01 00:01")]


@only_sqlite
@pytest.mark.parametrize(
    ("cron", "zone", "start", "expected"),
    [
        ("0 0 * * *", "America/New_York", "03-13 00:00", ["03-13 05", "03-14 05", "03-15 04"]),
        ("30 2 * * *", "Europe/Madrid", "03-27 00:00", ["03-27 01:30", "03-28 01", "03-29 00:30"]),
        ("30 2 * * *", "Europe/Madrid", "10-30 12:00", ["10-31 00:30", "11-01 01:30"]),
        ("30 * * * *", "Europe/Madrid", "10-31 00:00", ["10-31 00:30", "10-31 01:30"]),
    ],
)
def test_ticks_follow_the_jobs_zone_across_clock_changes(fleet, cron, zone, start, expected):
    fleet.tick(start)
    worker = fleet.worker(cron, timezone=zone)
    while fleet.now < at(expected[-1]):
        fleet.tick(fleet.now + timedelta(minutes=15), worker)
    assert fleet.fired() == list(map(at, expected))


@only_sqlite
def test_a_clock_that_is_set_back_repeats_nothing(fleet):
    worker = fleet.worker("* * * * *")
    for moment in ("00:01:00", "00:00:40", "00:01:00", "00:02:00"):
        fleet.tick(f"01-01 {moment}", worker)
    assert fleet.fired() == [at("01-01 00:01"), at("01-01 00:02")]


@only_sqlite
def test_a_new_expression_owes_nothing_for_the_past(fleet):
    old = fleet.worker("0 3 * * *")
    fleet.tick("01-01 03:00", old)
    fleet.tick("01-01 12:00")
    new = fleet.worker("0 3,4 * * *")
    restarted = fleet.worker("0 3,4 * * *")
    assert fleet.fired() == [at("01-01 03:00")]
    for moment in ("01-02 03:00", "01-02 04:00"):
        fleet.tick(moment, old, new, restarted)
    assert fleet.fired() == [at("01-01 03:00"), at("01-02 03:00"), at("01-02 04:00")]


@only_sqlite
def test_a_new_expression_catches_up_if_the_old_one_was_missed(fleet):
    fleet.worker("0 3 * * *")
    fleet.tick("01-03 12:00")
    fleet.worker("0 4 * * *")
    assert fleet.fired() == [at("01-03 04:00")]


@everywhere
def test_a_renamed_job_keeps_its_schedule(fleet):
    old = fleet.worker("* * * * *")
    fleet.tick("01-01 00:01:10")
    new = fleet.worker("* * * * *", name="digest", aliases=["report"])
    assert fleet.fired() == [at("01-01 00:01")]
    fleet.tick("01-01 00:02", old, new)
    fleet.tick("01-01 00:03", new, old)
    assert fleet.fired() == [at(f"01-01 00:0{minute}") for minute in (1, 2, 3)]
    fleet.tick("01-01 00:04", new)
    assert [row.job for row in fleet.listing()] == ["digest"]


@only_sqlite
def test_dropping_cron_retires_the_schedule_and_restoring_it_starts_afresh(fleet):
    old = fleet.worker("* * * * *")
    fleet.worker(None)
    fleet.tick("01-01 00:01", old)
    assert fleet.listing() == []
    fleet.tick("02-01 00:00:30")
    fleet.worker("* * * * *")
    assert fleet.fired() == [at("01-01 00:01")]
    assert [row.next_tick for row in fleet.listing()] == [at("02-01 00:01")]


@only_sqlite
def test_a_worker_fires_only_for_its_queues_and_says_when_to_call_again(fleet):
    elsewhere = fleet.worker("* * * * *", queues=["mail"])
    assert fleet.listing() == []
    serving = fleet.worker("* * * * *", queues=["default"])
    assert fleet.tick("01-01 00:00:59.75", elsewhere, serving) == [1, 0.25]


@pytest.mark.parametrize(
    ("options", "complaint"),
    [
        ({"cron": "61 * * * *", "on_interrupt": "fail"}, "not valid"),
        ({"cron": "@daily", "timezone": "Mars/Olympus", "on_interrupt": "fail"}, "time zone"),
        ({"cron": "@daily"}, "on_interrupt"),
    ],
)
def test_a_bad_schedule_fails_at_declaration(options, complaint):
    with pytest.raises(tenure.InvalidArguments, match=complaint):
        tenure.App().job(lambda ctx: None, **options)
