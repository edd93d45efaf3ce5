"""Limits that jobs share: what a worker's claims take, and what a job takes in mid-run."""

import json
import threading
from collections import Counter
from contextlib import closing
from dataclasses import replace

import pytest

import tenure
from tenure._api.run_reads import why_waiting
from tenure._db import bulk
from tenure._db.database import QueryOptions
from tenure._db.schema import limit_starts
from tenure._features import remote
from tenure._features.limits import counters, partitions
from tenure._features.limits.throttling import _take
from tenure._features.monitoring import doctor, limit_use
from tenure._model import limits
from tenure._model.start_request import lane_of
from tenure._runs import workers
from tenure._runs.claiming.claims import Claimer
from tenure._runs.claiming.lanes import Lane
from tests.store.test_claims import work_done
from tests.support.round_trips import round_trips


class Claims:
    """A worker that publishes its limits and claims, but runs nothing."""

    def __init__(self, app, name="worker"):
        self.database, registry = app._runtime.database, app._runtime.registry
        self.claimer = Claimer(self.database, name)
        self.lanes = [
            Lane(lane_of(job, "default"), job, "default", True, 0, its)
            for job, its in registry.limits_by_job().items()
        ]
        identity = {"id": name, "host": "here", "pid": 1, "queues": "[]", "lease": 10**12}
        identity["jobs"] = json.dumps({job: {"name": job} for job in registry.declared})
        identity |= {"draining": 0, "limits": limits.dump(registry.all_limits())}
        self.database.write(workers.register, identity)

    def take(self, slots=50):
        batches = self.claimer.fill({lane.number: lane for lane in self.lanes}, slots)
        return [claim for batch in batches for claim in batch]

    def accounts(self, slots=50):
        return Counter(json.loads(claim.args)["account"] for claim in self.take(slots))


def declare(app, name, *named, **options):
    def job(ctx, account: str = "a"):
        pass

    return app.job(job, name=name, limits=named, **options)


def start(job, **accounts):
    return job.start_many([{"account": name} for name, n in accounts.items() for _ in range(n)])


def pause(app, limit, seconds, account="a"):
    @app.job(name=f"pause-{account}-{seconds}", partition=limit.per)
    def pausing(ctx, account: str):
        ctx.pause_limit(limit, seconds)

    return pausing, account


@pytest.mark.contract
def test_jobs_share_a_rate_and_the_oldest_runs_get_it(sandbox):
    provider = sandbox.app.limit("provider", rate="4/minute")
    jobs = [declare(sandbox.app, name, provider) for name in ("x", "y", "provider")]
    ids = [job.start().id for _ in range(3) for job in jobs]
    claims = Claims(sandbox.app)
    assert [claim.id for claim in claims.take()] == ids[:4]
    sandbox.advance(50)
    assert claims.take() == []
    assert not claims.claimer.room_is_due()
    sandbox.advance(10.1)
    assert claims.claimer.room_is_due()
    assert [claim.id for claim in claims.take()] == ids[4:8]


@pytest.mark.contract
def test_a_run_begins_only_when_all_of_its_limits_allow_it(sandbox):
    app = sandbox.app
    provider = app.limit("provider", concurrency=7)
    account = app.limit("account", rate="2/minute", per="{account}")
    start(declare(app, "x", provider, account), a=9, b=1)
    start(declare(app, "y", account, provider), a=9, b=9, c=1)
    claims = Claims(app)
    assert claims.accounts() == {"a": 2, "b": 2, "c": 1}
    assert claims.take() == []
    sandbox.advance(61)
    assert claims.accounts().total() == 2


def test_a_job_s_own_concurrency_is_split_only_by_its_own_partition(sandbox):
    account = sandbox.app.limit("account", rate="9/minute", per="{account}")
    start(declare(sandbox.app, "whole", account, concurrency=1), a=2, b=2)
    start(declare(sandbox.app, "split", account, concurrency=1, partition="{account}"), a=2, b=2)
    assert Counter(claim.job for claim in Claims(sandbox.app).take()) == {"whole": 1, "split": 2}


@pytest.mark.contract
def test_concurrency_counts_the_jobs_that_only_another_worker_knows(site):
    apps = [tenure.App(site.url) for _ in "xy"]
    for app, name in zip(apps, "xy", strict=True):
        start(declare(app, name, app.limit("provider", concurrency=3)), a=2)
    assert [len(Claims(app, f"worker-{n}").take()) for n, app in enumerate(apps)] == [2, 1]
    for app in apps:
        app.close()


@pytest.mark.contract
def test_a_run_behind_many_accounts_at_their_rate_is_found(sandbox):
    job = declare(sandbox.app, "x", sandbox.app.limit("account", rate="1/hour", per="{account}"))
    start(job, **{f"full{n}": 12 for n in range(40)})
    assert len(Claims(sandbox.app).accounts(100)) == 40
    for n in range(3):
        start(job, **{f"new{n}": 2})
        assert Claims(sandbox.app, f"another{n}").accounts(2) == {f"new{n}": 1}


@pytest.mark.contract
def test_an_account_at_its_limit_costs_another_no_reading(sandbox, full_size):
    job = declare(sandbox.app, "x", sandbox.app.limit("account", rate="1/hour", per="{account}"))
    claims = Claims(sandbox.app)
    if sandbox.app.engine.dialect.name == "postgresql":
        sandbox.sql("ALTER TABLE tenure_runs SET (autovacuum_enabled = off)")

    def cost(more):
        start(job, big=more)
        claims.take(2)
        start(job, **{f"small{more}": 1})
        taken = Counter()
        work = work_done(claims, lambda: taken.update(claims.accounts(2)))
        assert taken == {f"small{more}": 1}
        return work

    small = cost(100)
    assert 0 < cost(100_000 if full_size else 2000) < 2 * small


def rows_read(claims, action):
    """Like `work_done`, but on PostgreSQL in rows, of the limits' tables too."""
    if not claims.database.dialect.writable_ctes:
        return work_done(claims, action)

    def so_far(db):
        db.sql("SELECT pg_stat_force_next_flush()")
        return db.sql("SELECT sum(seq_tup_read + idx_tup_fetch) FROM pg_stat_user_tables")[0][0]

    before = claims.database.read(so_far)
    action()
    return claims.database.read(so_far) - before


@pytest.fixture
def crowd(sandbox, monkeypatch):
    """Gives a worker and a job whose accounts may begin one run an hour. A page is 20 accounts."""
    monkeypatch.setattr(partitions, "_SHORTCUTS_AT_ONCE", 20)
    monkeypatch.setattr(partitions, "_CROWD", 10)
    monkeypatch.setattr(partitions, "_REST_AFTER_SWEEP", 0)
    job = declare(sandbox.app, "x", sandbox.app.limit("account", rate="1/hour", per="{account}"))
    start(job, **{f"full{n}": 1 for n in range(100)})
    claims = Claims(sandbox.app)
    assert len(claims.take(200)) == 100
    return claims, job


@pytest.mark.contract
def test_a_claim_does_not_read_the_backlogs_of_many_accounts_at_their_limit(crowd, full_size):
    claims, job = crowd

    def cost(depth):
        start(job, **{f"full{n}": depth for n in range(100)})
        assert claims.take(2) == []
        start(job, **{f"new{depth}": 1})
        assert claims.accounts(2) == {f"new{depth}": 1}
        return max(rows_read(claims, lambda: claims.take(2)) for _ in range(8))

    small = cost(3)
    assert 0 < cost(1000 if full_size else 25) < 2 * small


@pytest.mark.contract
def test_accounts_with_room_are_found_in_the_middle_of_a_crowd(sandbox, crowd):
    claims, job = crowd
    full, hidden = {f"full{n}": 2 for n in range(100)}, {f"hidden{n}": 1 for n in range(9)}
    start(job.using(priority=1), **full)
    for accounts in (full, hidden, full):
        start(job, **accounts)
    found = Counter()
    for _ in range(25):
        found += claims.accounts(2)
    assert found == hidden
    sandbox.advance(3601)
    for _ in range(12):
        found += claims.accounts(50)
    assert found == hidden | dict.fromkeys(full, 1)


@pytest.mark.contract
def test_a_claim_reads_no_more_for_what_a_rate_has_given_already(sandbox, monkeypatch):
    monkeypatch.setattr(counters, "_DROP_EVERY", 1)
    limit = sandbox.app.limit("provider", rate="9000/hour")
    job, claims = declare(sandbox.app, "x", limit), Claims(sandbox.app)
    start(job, a=9)
    claims.take(1)
    sandbox.advance(3601)
    claims.take(1)
    few = rows_read(claims, lambda: claims.take(1))
    entries = [{"name": limit.lock, "earlier": n, "at": 2**60} for n in range(3, 600)]
    claims.database.write(bulk.insert, limit_starts, entries)
    sandbox.sql("UPDATE tenure_limit_locks SET starts = 600")
    if sandbox.app.engine.name == "postgresql":
        sandbox.sql("ANALYZE tenure_limit_starts")
    assert rows_read(claims, lambda: claims.take(1)) < 2 * few
    assert sandbox.sql("SELECT min(earlier) FROM tenure_limit_starts") == [(1,)]


@pytest.mark.databases("postgres", "mysql", "mariadb")
@pytest.mark.contract
@pytest.mark.parametrize("per", [None, "{account}"])
def test_a_frozen_claim_holds_up_no_other_limit_and_no_purge(sandbox, monkeypatch, per):
    monkeypatch.setattr(counters, "_DROP_EVERY", 1)
    app = sandbox.app
    both = [app.limit(name, rate="5/minute", per=per) for name in "xy"]
    database, values = app._runtime.database, "ab" if per else [None]

    def take(db, limit):
        for value in values:
            assert _take(db, limit, value, 1, 5) == (True, 0)

    def meanwhile(db, frozen, other):
        take(db, frozen)
        with database.using_options(QueryOptions(lock_wait=1)):
            database.write(take, other)
            counters.forget_values(database)

    for limit in both:
        database.write(take, limit)
    for order in (both, both[::-1]):
        database.write(_take, both[0], "idle", 1, 5)
        sandbox.advance(200)
        database.write(meanwhile, *order)


def test_a_claim_makes_no_more_round_trips_for_more_accounts(sandbox):
    job = declare(sandbox.app, "x", sandbox.app.limit("account", rate="9/hour", per="{account}"))
    claims = Claims(sandbox.app)

    def cost(accounts):
        start(job, **{f"{n}-of-{accounts}": 2 for n in range(accounts)})
        claims.take(accounts)
        with round_trips() as sent:
            assert len(claims.take(2)) == 2
        return len(sent)

    few = cost(10)
    assert cost(300) <= few


@pytest.mark.databases("postgres", "mysql", "mariadb")
@pytest.mark.contract
def test_limits_named_in_opposite_orders_never_deadlock(site, monkeypatch):
    apps, taken, retried = [tenure.App(site.url) for _ in "xy"], [], []
    for app, name, order in zip(apps, "xy", (1, -1), strict=True):
        both = [app.limit(each, rate="50/hour", per="{account}") for each in ("one", "two")]
        start(declare(app, name, *both[::order]), a=40)
        Claims(app, name).take(1)
    lock_many = counters.lock_many
    monkeypatch.setattr(
        counters, "lock_many", lambda *a, **k: retried.append(1) or lock_many(*a, **k)
    )

    def claim(claims):
        taken.extend(run for _ in range(39) for run in claims.take(1))

    threads = [
        threading.Thread(target=claim, args=[Claims(app, f"worker-{n}")])
        for n, app in enumerate(apps)
    ]
    for action in (threading.Thread.start, threading.Thread.join):
        for thread in threads:
            action(thread)
    assert len(taken) == 48
    assert len(retried) == 78  # A deadlock's victim would have locked again.
    for app in apps:
        app.close()


@pytest.mark.contract
def test_a_pause_holds_one_value_until_its_time_is_up_and_is_never_shortened(sandbox):
    app = sandbox.app
    account = app.limit("account", per="{account}")
    job = declare(app, "x", account)
    for seconds in (60, 5):
        sandbox.run(*pause(app, account, seconds))
    start(job, a=2, b=2)
    claims = Claims(app)
    assert claims.accounts() == {"b": 2}
    sandbox.advance(50)
    app.purge()
    assert claims.take() == []
    sandbox.advance(10)
    assert claims.accounts() == {"a": 2}


@pytest.mark.contract
def test_values_are_stored_as_digests_and_then_forgotten(sandbox):
    job = declare(sandbox.app, "x", sandbox.app.limit("account", rate="1/hour", per="{account}"))
    start(job, ana_at_example=2)
    claims = Claims(sandbox.app)
    claims.take()

    def stored():
        sandbox.app.purge()
        tables = ("tenure_limit_locks", "tenure_limit_starts")
        return [name for table in tables for (name,) in sandbox.sql(f"SELECT name FROM {table}")]

    sandbox.advance(3500)
    assert len(stored()) == 3
    assert "ana_at_example" not in str(stored())
    assert claims.take() == []
    sandbox.advance(200)
    assert len(stored()) == 1
    assert len(claims.take()) == 1


@pytest.mark.contract
def test_show_doctor_and_the_listing_name_the_limit(sandbox, monkeypatch):
    # The stand-in for a worker holds no presence lock, and would be taken for lost.
    monkeypatch.setattr(
        workers,
        "live",
        lambda db: [replace(each, lost=False) for each in workers.statuses(db, healthy_for=1)],
    )
    app = sandbox.app
    provider = app.limit("provider", concurrency=2)
    account = app.limit("account", rate="1/hour", per="{account}")
    job = declare(app, "x", provider, account)
    sandbox.run(*pause(app, account, 900, "p"))
    claims = Claims(app)
    _, held = start(job, a=2)
    (paused,) = start(job, p=1)
    claims.take()
    assert why_waiting(held) == "Its value of the limit 'account' is at its rate of 1 in 60 min."
    assert why_waiting(paused) == "Its value of the limit 'account' is paused for another 15 min."
    start(job, b=1)
    claims.take()
    (free,) = start(job, c=1)
    assert why_waiting(free) == "The limit 'provider' is at its concurrency of 2."

    (finding,) = [each for each in doctor.examine(app, max_wait=0) if each.kind == "long_wait"]
    assert "limit 'account'" in finding.problem
    by_value, whole = limit_use.listing(app._runtime)
    assert (by_value.taken, by_value.full_values) == (1, 3)
    assert by_value.held_back_runs == [held.id, paused.id]
    assert by_value.paused_until is not None
    assert (whole.running, whole.held_back, whole.paused_until) == (2, 3, None)


def test_a_start_by_name_counts_for_its_value(site):
    with closing(tenure.App(site.url)) as app, closing(tenure.App(site.url)) as bare:
        job = declare(app, "x", app.limit("account", rate="1/hour", per="{account}"))
        remote.publish(app._runtime, "gone")
        start(job, a=1)
        start(bare.remote("x"), a=1, b=2)
        assert Claims(app).accounts() == {"a": 1, "b": 1}


def test_a_wrong_declaration_names_its_cause(sandbox):
    app = sandbox.app
    account, shop = app.limit("account", per="{account}"), app.limit("shop", per="{shop}")
    assert app.limit("account", per="{account}") == account
    for cause, wrong in {
        "Two different limits": lambda: app.limit("account", rate="1/second"),
        "rate must be": lambda: app.limit("new", rate="often"),
        "concurrency must be": lambda: app.limit("new", concurrency=0),
        "must be one template": lambda: declare(app, "x", account, shop),
        "has the partition 'all'": lambda: declare(app, "x", account, partition="all"),
        "no parameter for {shop} in its `per`": lambda: declare(app, "x", shop),
        "what `app.limit` returned": lambda: declare(app, "x", "account"),
        "another app's limit": lambda: declare(app, "x", tenure.App().limit("other")),
    }.items():
        with pytest.raises(tenure.InvalidArguments, match=cause):
            wrong()


# In mid-job


def taken(app):
    return [each.taken for each in limit_use.listing(app._runtime) if each.shared]


@pytest.mark.contract
@pytest.mark.parametrize("period", [10, 3600])
def test_throttle_sleeps_until_its_cost_fits(sandbox, period):
    tokens = sandbox.app.limit("tokens", rate=f"100/{period} seconds")
    clock = sandbox.app._runtime.clock

    @sandbox.app.job
    async def spend(ctx):
        began, periods = clock.monotonic(), []
        for cost in (60, 40, 0, 1, 100, 99, 1):
            await ctx.throttle(tokens, cost)
            periods.append(int((clock.monotonic() - began) / period))
        return periods

    assert sandbox.run(spend).result() == [0, 0, 0, 1, 2, 3, 3]


def test_small_costs_do_not_pass_a_large_one_that_waits(sandbox):
    tokens = sandbox.app.limit("tokens", rate="100/minute")
    write = sandbox.app._runtime.database.write
    assert write(_take, tokens, None, 10, 100) == (True, 0)
    booked, wait = write(_take, tokens, None, 100, 100)
    assert booked
    assert wait > 59_000_000
    assert write(_take, tokens, None, 1, 100)[0] is False


def test_throttle_waits_out_a_pause_and_stops_at_the_budget(sandbox):
    limit = sandbox.app.limit("account", rate="9/second", per="{account}")

    @sandbox.app.job(partition="{account}", budget=100)
    async def call(ctx, seconds: int, account: str = "a"):
        await ctx.pause_limit(limit, seconds)
        await ctx.throttle(limit)
        return ctx.remaining

    assert 60 < sandbox.run(call, 30).result() <= 70
    assert sandbox.run(call, 900).status == "timed_out"
    assert sandbox.run(call, 0, "b").result() > 90


def test_a_replay_takes_only_in_a_function_that_really_runs(sandbox):
    tokens, tries = sandbox.app.limit("tokens", rate="9000/day"), []
    other = sandbox.app.limit("unused", rate="1/day")

    @sandbox.app.job(on_interrupt="resume")
    def summarise(ctx):
        tries.append(ctx.attempt)
        ctx.throttle(tokens, 1)
        ctx.step("first", lambda: ctx.throttle(tokens, 10))
        ctx.pause_limit(other, 30)
        ctx.wait_until("later", 60)
        ctx.step("second", lambda: ctx.throttle(tokens, 100))
        ctx.throttle(tokens, 1000)

    assert sandbox.run(summarise).status == "completed"
    assert len(tries) > 1
    assert taken(sandbox.app) == [1111, 0]
    assert limit_use.listing(sandbox.app._runtime)[1].paused_until is None


@pytest.mark.parametrize(
    ("cause", "use"),
    [
        ("can never fit", lambda ctx, app: ctx.throttle(app.limit("a", rate="5/hour"), 6)),
        ("has none", lambda ctx, app: ctx.throttle(app.limit("a", concurrency=1))),
        ("cost must be", lambda ctx, app: ctx.throttle(app.limit("a", rate="5/hour"), -1)),
        ("`app.limit` returned", lambda ctx, app: ctx.pause_limit("a", 1)),
        ("as its `partition`", lambda ctx, app: ctx.pause_limit(app.limit("a", per="{b}"), 1)),
        (
            "inside a transaction",
            lambda ctx, app: ctx.once("a", lambda db: ctx.pause_limit(app.limit("a"), 1)),
        ),
    ],
)
def test_a_wrong_use_names_its_cause(sandbox, cause, use):
    @sandbox.app.job
    def wrong(ctx):
        with pytest.raises((tenure.Misuse, tenure.InvalidArguments), match=cause):
            use(ctx, sandbox.app)
        return "refused"

    assert sandbox.run(wrong).result() == "refused"


def test_a_retry_that_calls_an_effect_again_takes_again(sandbox):
    provider, times = sandbox.app.limit("provider", rate="1/minute"), []

    def call(key):
        times.append(sandbox.app._runtime.clock.monotonic())
        if len(times) < 3:
            raise OSError

    @sandbox.app.job(on_interrupt="resume", retries=2)
    def job(ctx):
        ctx.throttle(provider)
        ctx.effect("call", call, idempotent=True)

    assert sandbox.run(job).status == "completed"
    assert times[2] - times[0] > 110
