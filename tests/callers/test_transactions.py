"""Starting a run inside the caller's own transaction."""

from concurrent.futures import ThreadPoolExecutor

import pytest
import sqlalchemy as sa
from sqlalchemy.orm import Session

import tenure

pytestmark = pytest.mark.contract

orders = sa.Table("orders", sa.MetaData(), sa.Column("n", sa.Integer))
servers = pytest.mark.databases("postgres", "mysql", "mariadb")


@pytest.fixture
def engine(jobs):
    """The caller's own, with none of Tenure's settings."""
    engine = sa.create_engine(jobs.app.engine.url)
    orders.create(engine)
    yield engine
    engine.dispose()


def order(db, n):
    db.execute(orders.insert().values(n=n))


def ordered(engine):
    with engine.connect() as db:
        return sorted(db.scalars(sa.select(orders)))


@pytest.mark.databases("sqlite", "postgres", "pgbouncer", "mysql", "mariadb")
def test_the_run_commits_and_rolls_back_with_the_caller(jobs, engine):
    for n, begin in enumerate([engine.connect, lambda: Session(engine)]):
        # The start comes first too, since SQLite's driver begins only at a write.
        with begin() as db:
            gone = jobs.keyed.using(connection=db).start(str(n))
            order(db, 100)
            jobs.plain.using(connection=db).start_many([{}, {}])
            db.rollback()
        with pytest.raises(tenure.NotFound):
            gone.refresh()
        with begin() as db:
            order(db, n)
            run = jobs.keyed.using(connection=db).start(str(n))
            assert len(jobs.app.runs()) == n
            db.commit()
        assert run.refresh() == run
    assert ordered(engine) == [0, 1]
    assert len(jobs.app.runs()) == 2


def test_a_refusal_leaves_the_transaction_usable(jobs, engine):
    held = jobs.keyed.start("held")
    jobs.bounded.start_many([{}] * 3)
    with engine.begin() as db:
        keyed = jobs.keyed.using(connection=db)
        order(db, 1)
        with pytest.raises(tenure.AlreadyRunning) as refused:
            keyed.start("held")
        assert refused.value.run == held
        mine = keyed.start("mine")
        with pytest.raises(tenure.AlreadyRunning) as refused:
            keyed.start_many([{"shop": "new"}, {"shop": "mine"}])
        assert refused.value.run.id == mine.id
        with pytest.raises(tenure.QueueFull):
            jobs.bounded.using(connection=db).start()
        request = jobs.plain.using(connection=db, request_id="r")
        assert request.start().id == request.start().id
        order(db, 2)
    assert ordered(engine) == [1, 2]
    assert [run.key for run in jobs.app.runs(job="keyed")] == ["shop:mine", "shop:held"]
    assert len(jobs.app.runs(job="plain")) == 1


def test_a_key_in_an_open_transaction_gives_busy(jobs, engine, database):
    def in_a_transaction():
        with engine.begin() as db:
            if database.kind != "sqlite":  # where the other transaction is the only writer
                order(db, 1)
            with pytest.raises(tenure.Busy):
                jobs.keyed.using(connection=db).start("7")

    with engine.connect() as holder, ThreadPoolExecutor(1) as threads:
        jobs.keyed.using(connection=holder).start("7")
        other = threads.submit(in_a_transaction)
        with pytest.raises(tenure.Busy):
            jobs.keyed.start("7")
        other.result()
        holder.rollback()
    assert ordered(engine) == ([] if database.kind == "sqlite" else [1])
    assert jobs.keyed.start("7") == jobs.app.runs()[0]


@servers
def test_repeatable_read_meets_a_holder_that_is_newer_than_its_snapshot(jobs, engine):
    freed = jobs.keyed.start("freed")
    with engine.connect().execution_options(isolation_level="REPEATABLE READ") as db:
        db.execute(sa.select(orders)).all()
        order(db, 1)
        held = jobs.keyed.start("7")
        freed.cancel()
        with pytest.raises(tenure.AlreadyRunning) as refused:
            jobs.keyed.using(connection=db).start("7")
        assert refused.value.run == held
        # The refusal left no lock that would keep the holder from ending.
        assert held.cancel().status == "cancelled"
        run = jobs.keyed.using(connection=db).start("freed")
        db.commit()
    assert ordered(engine) == [1]
    assert jobs.app.runs(status="pending") == [run]


@pytest.mark.databases("sqlite")
def test_a_first_start_in_a_transaction_can_create_the_tables(connect, database):
    jobs = connect(database.url)
    orders.create(jobs.app.engine)
    for end in ("rollback", "commit"):
        with jobs.app.engine.connect() as db:
            order(db, 1)
            run = jobs.plain.using(connection=db).start()
            getattr(db, end)()
    assert jobs.app.runs() == [run]
    assert ordered(jobs.app.engine) == [1]


@pytest.mark.databases("sqlite")
def test_an_engine_is_not_a_connection(jobs, engine):
    with pytest.raises(tenure.InvalidArguments, match="Connection or Session"):
        jobs.plain.using(connection=engine).start()


def test_max_pending_counts_the_starts_of_the_same_transaction(jobs):
    with jobs.app.engine.begin() as connection:
        bounded = jobs.bounded.using(connection=connection)
        for n in range(3):
            bounded.start(n)
        with pytest.raises(tenure.QueueFull):
            bounded.start(3)
    assert len(jobs.app.runs()) == 3
