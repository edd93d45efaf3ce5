"""Busy keys in callers' transactions, with the races forced by holding those open."""

import asyncio
from concurrent.futures import ThreadPoolExecutor
from operator import attrgetter

import pytest
import sqlalchemy as sa
from sqlalchemy.ext.asyncio import create_async_engine

import tenure
from tenure._features.keys import settling
from tenure._runs import rows
from tests.keys.support import begin, end, states

on_servers = pytest.mark.databases("postgres", "mysql", "mariadb")


@pytest.fixture(params=["READ COMMITTED", "REPEATABLE READ"])
def caller(request, sandbox):
    """An open transaction, whose snapshot has been taken."""
    with sandbox.app.engine.connect().execution_options(isolation_level=request.param) as db:
        db.execute(sa.text("SELECT COUNT(*) FROM tenure_runs"))
        yield db


@pytest.mark.contract
@on_servers
def test_a_run_begins_after_the_commit_though_the_follower_ran_before_it(
    sandbox, sync, ran, caller
):
    holder = begin(sync.start())
    job = sync.using(if_running="follow")
    follower = job.start(1)
    ours = job.using(connection=caller).start(1)
    # Neither the holder's end nor the follower's run waits for the open transaction.
    end(holder)
    sandbox.work()
    assert (ran, states(follower)) == ([1], ["completed"])
    caller.commit()
    sandbox.work()
    assert (ran, states(ours)) == ([1, 1], ["completed"])


@pytest.mark.contract
def test_a_start_like_the_follower_takes_its_place_and_one_run_follows(sandbox, sync, ran):
    holder = begin(sync.start())
    job = sync.using(if_running="follow")
    follower = job.start(1)
    with sandbox.app.engine.begin() as db:
        ours = job.using(connection=db).start(1)
    sandbox.work()
    end(holder)
    sandbox.work()
    assert (ran, states(ours), follower.refresh().reason) == ([1], ["completed"], "superseded")


@pytest.mark.contract
@on_servers
def test_nothing_is_cancelled_or_superseded_before_the_commit(sandbox, sync, caller):
    holder = begin(sync.start())
    follower = sync.using(if_running="follow").start(1)
    ours = sync.using(if_running="replace", connection=caller).start(2)
    sandbox.work()
    assert states(holder, follower) == ["running", "waiting"]
    caller.commit()
    sandbox.work()
    assert states(holder, follower, ours) == ["cancel_requested", "cancelled", "waiting"]


@pytest.mark.contract
@on_servers
@pytest.mark.parametrize("mode", ["follow", "queue"])
def test_an_open_transaction_holds_up_no_other_start_of_its_key(sandbox, sync, ran, caller, mode):
    job = sync.using(if_running=mode)
    job.using(connection=caller).start(1)
    with sandbox.app.engine.begin() as other:
        job.using(connection=other).start(2)
    job.start(3)
    job.start(4)
    sandbox.work()
    caller.commit()
    sandbox.work()
    assert ran == ([4, 1] if mode == "follow" else [2, 3, 4, 1])


@pytest.mark.contract
@on_servers
def test_join_returns_a_holder_that_is_newer_than_the_snapshot(sync, caller):
    holder = sync.start()
    job = sync.using(if_running="join", request_id="r")
    assert job.using(connection=caller).start().id == holder.id
    caller.commit()
    holder.cancel()
    assert job.start().id == holder.id


@pytest.mark.contract
def test_join_returns_the_callers_own_uncommitted_run(sandbox, sync):
    with sandbox.app.engine.begin() as db:
        job = sync.using(if_running="join", connection=db, tags="t")
        first = job.start()
        other, again = job.start_many([{"shop": "b"}, {}])
    assert again.id == first.id
    assert [run.id for run in sandbox.app.runs(tags=["t"])] == [other.id, first.id]


@pytest.mark.contract
def test_a_request_repeated_in_one_transaction_is_one_run(sandbox, sync):
    with sandbox.app.engine.begin() as db:
        job = sync.using(if_running="queue", connection=db, request_id="r")
        assert job.start().id == job.start().id
    assert len(sandbox.sql("SELECT * FROM tenure_lines")) == 1


@pytest.mark.contract
def test_a_rollback_leaves_the_holder_and_its_follower_alone(sandbox, sync):
    holder = begin(sync.start())
    follower = sync.using(if_running="follow").start(1)
    with sandbox.app.engine.connect() as db:
        sync.using(if_running="replace", connection=db).start(2)
        db.rollback()
    sandbox.work()
    assert states(holder, follower) == ["running", "waiting"]
    assert len(sandbox.app.runs()) == 2


@pytest.mark.contract
def test_of_many_followers_committed_at_once_only_the_last_runs(sandbox, sync, ran):
    with sandbox.app.engine.begin() as db:
        sync.using(if_running="follow", connection=db).start_many({"n": n} for n in range(520))
    sandbox.work()
    assert ran == [519]


@pytest.mark.contract
@on_servers
def test_a_holder_frozen_in_its_commit_holds_up_no_start_and_no_other_key(sandbox, sync, ran):
    holder = begin(sync.start())

    def while_locked(db):
        rows.lock(db, holder.id)
        with sandbox.app.engine.begin() as caller:
            sync.using(if_running="queue", connection=caller).start(2, shop="b")
        follower = sync.using(if_running="follow").start(1)
        sandbox.work()
        return follower

    follower = sandbox.app._runtime.database.write(while_locked)
    assert (ran, states(follower)) == ([2], ["waiting"])
    end(holder)
    sandbox.work()
    assert ran == [2, 1]


@pytest.mark.contract
@pytest.mark.parametrize("mode, runs", [("join", 1), ("follow", 1), ("queue", 8)])
def test_eight_callers_race_for_a_free_key(sandbox, sync, mode, runs):
    job = sync.using(if_running=mode)
    for shop in "abc":
        with ThreadPoolExecutor(8) as threads:
            started = list(threads.map(job.start, [0] * 8, [shop] * 8))
        sandbox.app.pause("default")
        sandbox.work()
        found = states(*{run.id: run for run in started}.values())
        # On an overloaded machine, a follower that gave up on the lock supersedes its like.
        assert sorted(each for each in found if each != "cancelled") == [
            "pending",
            *["waiting"] * (runs - 1),
        ]


@pytest.mark.contract
def test_racing_repeats_of_one_request_queue_one_run(sync):
    job = sync.using(if_running="queue", request_id="r")
    with ThreadPoolExecutor(8) as threads:
        assert len({run.id for run in threads.map(job.start, [0] * 8)}) == 1
    with pytest.raises(tenure.InvalidArguments):
        job.start(1)


def test_an_async_transaction_can_follow(sandbox, sync, ran):
    url = sa.make_url(sandbox.url)
    driver = sandbox.app._runtime.database.dialect.async_driver

    async def view():
        engine = create_async_engine(url.set(drivername=f"{url.get_backend_name()}+{driver}"))
        async with engine.begin() as db:
            job = sync.using(if_running="follow", connection=db, tags="t", request_id="r")
            await job.astart_many([{"n": 1}, {"n": 2}])
        await engine.dispose()

    asyncio.run(view())
    sandbox.work()
    assert ran == [2]


@pytest.mark.contract
def test_repeats_of_a_delayed_follower_do_not_put_it_off(sandbox, sync, ran):
    for _ in range(2):
        with sandbox.app.engine.begin() as db:
            sync.using(if_running="follow", delay=1000, connection=db).start(1)
        sandbox.work()
        sandbox.advance(600)
    sandbox.work()
    assert ran == [1]


@pytest.mark.contract
def test_a_start_whose_time_is_up_at_its_commit_displaces_no_follower(sandbox, sync, ran):
    job = sync.using(if_running="follow")
    holder = begin(job.start())
    follower = job.start(1)
    with sandbox.app.engine.begin() as db:
        late = job.using(start_by=1000, connection=db).start(2)
        sandbox.advance(2000)
    sandbox.work()
    end(holder)
    sandbox.work()
    assert (ran, states(follower, late)) == ([1], ["completed", "timed_out"])


@pytest.mark.contract
@on_servers
def test_join_does_not_return_a_run_that_only_the_snapshot_shows_as_active(sandbox, sync):
    ended = sync.start(shop="b")
    engine = sandbox.app.engine.execution_options(isolation_level="REPEATABLE READ")
    with engine.begin() as db:
        job = sync.using(if_running="join", connection=db)
        db.execute(sa.text("SELECT COUNT(*) FROM tenure_runs"))
        ended.cancel()
        first = job.start()
        again, other = job.start_many([{}, {"shop": "b"}])
    assert (again.id, states(other)) == (first.id, ["pending"])


@pytest.mark.databases("postgres")
def test_a_key_that_an_open_transaction_has_taken_holds_up_no_other_line(sandbox, sync, ran):
    with sandbox.app.engine.begin() as slow:
        sync.using(connection=slow).start(1)
        with sandbox.app.engine.begin() as db:
            job = sync.using(if_running="follow", connection=db)
            job.start_many([{"n": 2}, {"n": 3, "shop": "b"}])
        sandbox.work()
        assert ran == [3]
    sandbox.work()
    assert ran == [3, 1, 2]


def test_a_line_waits_for_a_run_that_took_its_key_before_the_commit(sandbox, sync):
    with sandbox.app.engine.begin() as db:
        waiting = sync.using(if_running="queue", connection=db).start(1)
    # As a start that checked the key just before that commit leaves it.
    holder = sync.start(shop="elsewhere")
    ((key,),) = sandbox.sql("SELECT key_hash FROM tenure_lines")
    taking = "UPDATE tenure_runs SET key_hash = :key, active_key = :key WHERE id = :id"
    sandbox.sql(taking, key=key, id=holder.id)
    holder = begin(holder)
    sandbox.work()
    assert (states(waiting), sandbox.sql("SELECT * FROM tenure_revisits")) == (["waiting"], [])
    end(holder)
    assert states(waiting) == ["pending"]


@on_servers
def test_locked_holders_hide_no_line_that_is_listed_after_theirs(sandbox, sync, monkeypatch):
    monkeypatch.setattr(settling, "PAGE", 2)
    database = sandbox.app._runtime.database
    holders = sync.start_many({"shop": shop} for shop in "abcde")
    *first, last = sorted(
        database.read(rows.read_many, [run.id for run in holders]), key=attrgetter("key_hash")
    )
    with sandbox.app.engine.begin() as db:
        sync.using(if_running="queue", connection=db).start_many({"shop": s} for s in "abcde")

    def while_locked(db):
        rows.lock_many(db, [run.id for run in first])
        settler = settling.LineSettler(database)
        return [settler.attend() == 0 for _ in range(3)]

    assert database.write(while_locked) == [False, False, True]
    assert sandbox.sql("SELECT id FROM tenure_runs WHERE has_line = 1") == [(last.id,)]
    assert len(sandbox.sql("SELECT * FROM tenure_revisits")) == 4
