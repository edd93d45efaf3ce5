"""Claims over many lanes: their order, their limits, their turns, and what they cost."""

import random
from collections import Counter
from contextlib import closing
from dataclasses import replace

import pytest
import sqlalchemy as sa

import tenure
from tenure._db import bulk, schema
from tenure._db.database import QueryOptions
from tenure._features.limits import counters
from tenure._model.limits import own_limits
from tenure._model.start_request import lane_of, placement
from tenure._runs.claiming import lanes
from tenure._runs.claiming.claims import Claimer
from tenure._runs.claiming.lanes import Lane
from tenure._util.text import digest
from tests.support.round_trips import round_trips

pytestmark = pytest.mark.contract

_KEEPS = dict.fromkeys(("keep_status", "keep_result", "keep_diagnostics", "keep_shortest"), 10**12)


class Backlog:
    """Due runs, each older than the next, and one worker's claims of them."""

    def __init__(self, app):
        self.app, self.database = app, app._runtime.database
        self.claimer = Claimer(self.database, "worker")
        self.lanes = {}
        self.runs = {}

    def declare(self, job, queue="default", concurrency=None, partitioned=False, rate=None):
        own = own_limits(job, rate, concurrency, "{tenant}" if partitioned else None)
        limits = tuple(replace(limit, jobs=(job,)) for limit in own)
        lane = Lane(lane_of(job, queue), job, queue, True, 0, limits or None)
        self.lanes[lane.number] = lane

    def add(self, jobs, *, queue="default", priority=0, tenant=None):
        rows = []
        for job in jobs:
            if lane_of(job, queue) not in self.lanes:
                self.declare(job, queue)
            run_id = f"{len(self.runs):08x}"
            self.runs[run_id] = (job, tenant, priority)
            rows.append(
                placement(job, queue, priority)
                | {"id": run_id, "status": "pending", "ready": 1, "on_interrupt": "fail", **_KEEPS}
                | {"created_at": 1, "due_at": len(self.runs)}
                | {"partition_key": tenant and digest(tenant)}
            )
        self.database.write(bulk.insert, schema.runs, rows)

    def claim(self, slots):
        return [claim.id for batch in self.claimer.fill(dict(self.lanes), slots) for claim in batch]

    def jobs(self, slots):
        return Counter(self.runs[run_id][0] for run_id in self.claim(slots))

    def tenants(self, slots):
        return [self.runs[run_id][1] for run_id in self.claim(slots)]

    def cost(self, slots):
        with round_trips() as sent:
            self.claim(slots)
        return len(sent)

    def clear(self):
        self.lanes.clear()
        self.database.write(lambda db: db.change(sa.delete(schema.runs)))


@pytest.fixture
def backlog(migrated_database):
    with closing(tenure.App(migrated_database.url)) as app:
        yield Backlog(app)


def names(count, prefix="job"):
    return [f"{prefix}{n}" for n in range(count)]


def test_runs_of_many_jobs_are_taken_by_priority_and_then_age(backlog):
    dice = random.Random(1)
    for _ in range(8):
        # In turns, in blocks, and as one flood behind many single runs.
        jobs = dice.choices(names(40), k=150)
        mixed = dice.choice([jobs, sorted(jobs), names(40) + ["job39"] * 150])
        backlog.add(mixed, priority=dice.choice([0, 0, 1]))
    expected = sorted(backlog.runs, key=lambda run_id: -backlog.runs[run_id][2])
    while expected:
        slots = dice.choice([1, 3, 60, 300])
        assert backlog.claim(slots) == expected[:slots]
        del expected[:slots]


def test_the_order_holds_when_a_claim_lies_in_its_lanes_unlike_the_last(backlog):
    jobs = names(110)
    in_blocks, in_turns, flood = sorted(jobs[:24] * 10), jobs * 2, jobs[-1:] * 130
    backlog.add(in_blocks + in_turns + in_blocks + flood + in_turns)
    expected = list(backlog.runs)
    while expected:
        assert backlog.claim(60) == expected[:60]
        del expected[:60]


@pytest.mark.parametrize(
    "limits",
    [{}, {"concurrency": 50}, {"rate": "500/minute"}, {"partitioned": True, "concurrency": 50}],
    ids=["none", "concurrency", "rate", "partition"],
)
def test_round_trips_do_not_grow_with_the_job_types(backlog, limits):
    def cost(types):
        backlog.clear()
        for job in names(types):
            backlog.declare(job, **limits)
        backlog.add(names(types) * 8, tenant="a" if limits.get("partitioned") else None)
        backlog.claim(types)  # A job's first claim creates its lock.
        return backlog.cost(types)

    # Very many lanes are first narrowed down, with one more statement.
    assert cost(100) <= cost(3) + 1


@pytest.mark.parametrize(
    "limits",
    [{"concurrency": 1}, {"rate": "1/hour"}, {"partitioned": True, "concurrency": 1}],
    ids=["concurrency", "rate", "partition"],
)
def test_jobs_at_their_limit_cost_another_no_transaction(backlog, limits):
    def cost(types):
        backlog.clear()
        full = names(types, f"of{types}-")
        for job in full:
            backlog.declare(job, **limits)
        backlog.add(sorted(full * 5), tenant="a" if limits.get("partitioned") else None)
        assert backlog.jobs(500) == Counter(full)
        backlog.add(["free"] * 2)
        with round_trips() as sent:
            assert backlog.jobs(2) == {"free": 2}
        assert not any("FROM tenure_limit_locks" in str(s) and "FOR UPDATE" in str(s) for s in sent)
        return len(sent)

    assert cost(50) == cost(2)


def test_a_limit_counts_over_all_queues_and_leaves_its_slots_to_others(backlog):
    for queue in "ab":
        backlog.declare("three", queue, concurrency=3)
        backlog.declare("paced", queue, rate="4/hour")
        backlog.declare("each", queue, concurrency=2, partitioned=True)
        backlog.add(["three", "paced"] * 10, queue=queue)
        backlog.add(["each"] * 10, queue=queue, tenant="a")
    backlog.add(["free"] * 50)
    assert backlog.jobs(50) == {"three": 3, "paced": 4, "each": 2, "free": 41}


@pytest.mark.databases("postgres", "mysql", "mariadb")
def test_a_limit_s_lock_that_stays_held_holds_up_no_other_job(backlog):
    for job in ("stuck", "other"):
        backlog.declare(job, concurrency=5)
    backlog.add(["stuck", "other"] * 3)
    backlog.claim(2)

    def claim_beside_the_lock(db):
        counters.lock(db, "stuck")
        with backlog.database.using_options(QueryOptions(lock_wait=0.2)):
            return backlog.jobs(4)

    assert backlog.database.write(claim_beside_the_lock) == {"other": 2}


def test_a_queue_that_was_just_paused_gives_no_run(backlog):
    backlog.declare("limited", "mail", concurrency=5)
    backlog.add(["first", "second", "limited"], queue="mail")
    backlog.add(["free"])
    backlog.app.pause("mail")
    assert backlog.jobs(3) == {"free": 1}


def test_a_survey_of_known_lanes_is_one_statement(backlog):
    backlog.add(names(100))
    with round_trips() as first:
        found = backlog.database.read(lanes.ready_lanes)
    with round_trips() as again:
        assert backlog.database.read(lanes.ready_lanes, list(backlog.lanes)) == found
    assert sorted(lane.job for lane in found) == sorted(names(100))
    assert len(first) <= 12
    assert len(again) == 1


@pytest.mark.parametrize("slots", [1, 2, 7])
def test_partitions_take_turns(backlog, slots):
    backlog.declare("sync", partitioned=True)
    sizes = {"a": 30, "b": 3, "c": 12, "d": 1, "e": 12}
    for tenant, size in sizes.items():
        backlog.add(["sync"] * size, tenant=tenant)
    served = Counter()
    while tenants := backlog.tenants(slots):
        served.update(tenants)
        fewest = min((served[t] for t in sizes if served[t] < sizes[t]), default=30)
        assert max(served.values()) <= fewest + 1
    assert served == sizes


def test_within_a_partition_runs_keep_their_order(backlog):
    backlog.declare("sync", partitioned=True)
    for tenant in "abab":
        backlog.add(["sync"] * 3, tenant=tenant)
    taken = [run_id for _ in range(4) for run_id in backlog.claim(3)]
    for tenant in "ab":
        own = [run_id for run_id in taken if backlog.runs[run_id][1] == tenant]
        assert own == sorted(own)
        assert len(own) == 6


def test_priority_comes_before_turns_and_a_full_partition_blocks_none(backlog):
    backlog.declare("sync", partitioned=True, concurrency=3)
    backlog.add(["sync"] * 5, tenant="low")
    backlog.add(["sync"] * 20, tenant="high", priority=1)
    assert [backlog.tenants(2) for _ in range(4)] == [
        ["high"] * 2,
        ["high", "low"],
        ["low"] * 2,
        [],
    ]


def test_a_run_behind_many_full_partitions_is_found(backlog):
    backlog.declare("sync", partitioned=True, concurrency=1)
    for tenant in names(30):
        backlog.add(["sync"] * 40, tenant=tenant)
    assert sorted(backlog.tenants(30)) == sorted(names(30))
    backlog.add(["sync"], tenant="new")
    backlog.claimer = Claimer(backlog.database, "another")
    assert backlog.tenants(4) == ["new"]


def test_a_run_behind_many_priorities_of_a_full_partition_is_found(backlog):
    backlog.declare("sync", partitioned=True, concurrency=1)
    for priority in range(1, 21):
        backlog.add(["sync"] * 5, tenant="big", priority=priority)
    backlog.add(["sync"] * 2, tenant="small")
    assert backlog.tenants(1) == ["big"]
    assert backlog.tenants(2) == ["small"]
    assert backlog.tenants(2) == []


def test_runs_from_before_the_job_had_partitions_are_taken(backlog):
    backlog.declare("sync", partitioned=True)
    backlog.add(["sync"] * 2)
    backlog.add(["sync"] * 2, tenant="a")
    assert backlog.tenants(10) == [None, None, "a", "a"]


def work_done(backlog, action):
    """In pages, rows or steps: whatever this database counts."""
    database = backlog.database
    name = database.dialect.url.get_backend_name()

    def so_far(db):
        if name == "postgresql":
            db.sql("SELECT pg_stat_force_next_flush()")
            pages = "heap_blks_read + heap_blks_hit + idx_blks_read + idx_blks_hit"
            query = f"SELECT {pages} FROM pg_statio_user_tables WHERE relname = 'tenure_runs'"
            return db.sql(query)[0][0]
        return sum(int(count) for _, count in db.sql("SHOW STATUS LIKE 'Handler_read%'"))

    if name == "sqlite":
        steps = []
        database.read(lambda db: db.driver.set_progress_handler(lambda: steps.append(1), 10))
        action()
        return len(steps)
    before = database.read(so_far)  # On the one connection that this thread keeps getting.
    action()
    return database.read(so_far) - before


@pytest.mark.slow
@pytest.mark.parametrize("concurrency", [None, 2])
def test_a_tenant_s_backlog_costs_another_neither_its_turn_nor_any_reading(backlog, concurrency):
    def cost(size):
        backlog.clear()
        backlog.declare("sync", partitioned=True, concurrency=concurrency)
        backlog.add(["sync"] * size, tenant="big")
        backlog.add(["other"], priority=-1)
        backlog.claim(2)
        backlog.add(["sync"], tenant="small")
        taken = []
        work = work_done(backlog, lambda: taken.extend(backlog.tenants(2)))
        assert "small" in taken
        return work

    if backlog.app.engine.dialect.name == "postgresql":
        with backlog.app.engine.begin() as db:  # Its reading would be counted too.
            db.exec_driver_sql("ALTER TABLE tenure_runs SET (autovacuum_enabled = off)")
    small = cost(100)
    assert 0 < cost(5000) < 2 * small


@pytest.mark.parametrize("jobs", [["one"], ["one", "another"], ["limited"]])
def test_a_run_that_has_missed_its_start_by_is_not_taken(backlog, jobs):
    backlog.declare("limited", concurrency=5)
    if jobs != ["limited"]:
        backlog.lanes.clear()
    backlog.add(jobs * 2)
    first, *others = backlog.runs
    late = sa.update(schema.runs).where(schema.runs.c.id == first).values(start_by=1)
    backlog.database.write(lambda db: db.change(late))
    assert backlog.claim(10) == others


def test_a_job_may_have_partitions_and_no_concurrency(sandbox):
    order = []

    @sandbox.app.job(partition="{shop}")
    def sync(ctx, shop: int):
        order.append(shop)

    sync.start_many([{"shop": 1}] * 20)
    sync.start(2)
    sandbox.work()
    assert 2 in order[:2]
    assert len(order) == 21
