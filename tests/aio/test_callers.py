"""Starting and following runs from an event loop."""

import asyncio
import contextlib

import pytest
import sqlalchemy as sa
from sqlalchemy.ext.asyncio import AsyncSession, create_async_engine

import tenure
from tests.support.site import PATIENCE

DRIVERS = {
    "sqlite": ["sqlite+aiosqlite"],
    "postgres": ["postgresql+psycopg", "postgresql+asyncpg"],
    "mysql": ["mysql+asyncmy", "mysql+aiomysql"],
    "mariadb": ["mysql+aiomysql"],
}


@contextlib.asynccontextmanager
async def engine_for(url, driver, **options):
    engine = create_async_engine(sa.make_url(url).set(drivername=driver), **options)
    try:
        yield engine
    finally:
        await engine.dispose()


@pytest.mark.fresh
def test_a_run_from_start_to_result(site):
    double = site.load("double.py").double

    async def main():
        run = await double.astart(21)
        with pytest.raises(tenure.AlreadyRunning) as refusal:
            await double.astart(shop=21)
        assert refusal.value.run.id == (await site.app.aget(run.id)).id == run.id
        with pytest.raises(TimeoutError):
            await run.await_end(0.05)
        kept, dropped = await double.astart_many([{"shop": 1}, {"shop": 2}])
        assert (await dropped.acancel(by="ana")).status == "cancelled"
        site.worker()
        ended = [await each.await_end(PATIENCE) for each in (run, kept)]
        assert [await each.aresult() for each in ended] == [42, 2]
        assert (await run.arefresh()).status == "completed"

    asyncio.run(main())


@pytest.mark.contract
@pytest.mark.parametrize("session", [False, True])
def test_a_start_shares_the_fate_of_an_async_transaction(site, database, session):
    double = site.load("double.py").double
    site.sql("CREATE TABLE orders (n INTEGER)")

    async def order(engine, n, commit):
        async with AsyncSession(engine) if session else engine.connect() as db:
            await db.execute(sa.text("INSERT INTO orders VALUES (:n)"), {"n": n})
            await double.using(connection=db).astart_many([{"shop": n}, {"shop": -n}])
            with pytest.raises(tenure.AlreadyRunning):
                await double.using(connection=db).astart(n)
            with pytest.raises(tenure.InvalidArguments, match="astart"):
                double.using(connection=db).start(0)
            await double.using(connection=db, delay=5).astart(100 * n)
            await (db.commit() if commit else db.rollback())

    async def main(n, driver):
        async with engine_for(site.url, driver) as engine:
            await order(engine, n, commit=True)
            await order(engine, n + 10, commit=False)

    kept = dict(enumerate(DRIVERS[database.kind], 1))
    for n, driver in kept.items():
        asyncio.run(main(n, driver))
    assert site.sql("SELECT n FROM orders ORDER BY n") == [(n,) for n in kept]
    shops = {run.args()["shop"] for run in site.app.runs()}
    assert shops == {n * factor for n in kept for factor in (1, -1, 100)}


@pytest.mark.databases("sqlite")
@pytest.mark.unmigrated
def test_the_first_start_makes_the_tables_in_the_callers_transaction(site):
    double = site.load("double.py", migrate=False).double
    site.sql("CREATE TABLE orders (n INTEGER)")

    async def main():
        async with engine_for(site.url, "sqlite+aiosqlite") as engine, engine.begin() as db:
            await db.execute(sa.text("INSERT INTO orders VALUES (1)"))
            return await double.using(connection=db).astart(1)

    assert asyncio.run(main()).refresh().status == "pending"


@pytest.mark.contract
def test_starts_that_wait_for_a_key_leave_the_loop_free_to_release_it(site, database):
    double = site.load("double.py").double

    async def main():
        async with engine_for(site.url, DRIVERS[database.kind][0]) as engine:
            async with engine.begin() as db:
                first = await double.using(connection=db).astart(1)
                rivals = asyncio.gather(
                    *[double.astart(1) for _ in range(8)], return_exceptions=True
                )
                await asyncio.sleep(0.3)
                assert not rivals.done()
            # Had a rival blocked the loop, it would have given up with `Busy` before this commit.
            assert [refusal.run.id for refusal in await rivals] == [first.id] * 8

    asyncio.run(main())
