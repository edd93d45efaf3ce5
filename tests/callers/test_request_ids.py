"""One run for each `request_id`, across a rename and after a lost race."""

import contextlib

import pytest
import sqlalchemy as sa

import tenure
from tenure._runs.starting import request_ids


@pytest.fixture
def declare(migrated_database):
    """Declares a job in an app of its own, as one deploy has it."""
    with contextlib.ExitStack() as stack:

        def declare(name, **options):
            app = stack.enter_context(contextlib.closing(tenure.App(migrated_database.url)))
            return app, app.job(lambda ctx, n=0: None, name=name, **options)

        yield declare


@pytest.mark.parametrize("options", [{}, {"key": "k", "if_running": "queue"}])
@pytest.mark.parametrize("first_by", ["old", "new", "new in a transaction"])
def test_a_request_is_known_under_both_names_of_a_renamed_job(declare, options, first_by):
    _, old = declare("old", **options)
    app, new = declare("new", aliases=["old"], **options)
    calls = [{"n": 1}, {"n": 2}]
    with app.engine.begin() as db:
        sender = {"old": old, "new": new}.get(first_by) or new.using(connection=db)
        first = [run.id for run in sender.using(request_id="r").start_many(calls)]
    for job in (old.using(request_id="r"), new.using(request_id="r")):
        assert [run.id for run in job.start_many(calls)] == first
        with pytest.raises(tenure.InvalidArguments, match="other arguments"):
            job.start(1)
    assert len(app.runs()) == 2


@pytest.mark.contract
@pytest.mark.parametrize("count", [1, 2])
def test_a_caller_that_loses_the_race_leaves_nothing_behind(declare, monkeypatch, count):
    app, job = declare("sync", key="k", if_running="join")
    holder, calls = job.start(), [{}] * count
    job, earlier, winners = job.using(request_id="r"), request_ids.earlier, []

    def let_the_rival_in(db, request):
        found = earlier(db, request)
        monkeypatch.undo()
        winners.extend(job.start_many(calls))
        return found

    monkeypatch.setattr(request_ids, "earlier", let_the_rival_in)
    with app.engine.begin() as db:
        loser = job.using(if_running="queue", tags="t", deadline=60, connection=db)
        assert [run.id for run in loser.start_many(calls)] == [holder.id] * count
    assert [run.id for run in winners] == [holder.id] * count
    assert counts(app) == {"runs": 1, "tags": 0, "lines": 0, "waits": 0}


@pytest.mark.contract
@pytest.mark.databases("mysql", "mariadb")
def test_a_start_that_meets_a_lock_half_way_leaves_nothing_behind(declare):
    app, job = declare("sync")
    job.start()
    engine = app.engine.execution_options(isolation_level="REPEATABLE READ")
    with engine.begin() as other, engine.begin() as db:
        other.execute(sa.text("SELECT * FROM tenure_tags FOR UPDATE"))
        db.execute(sa.text("SET SESSION innodb_lock_wait_timeout = 1"))
        job.using(connection=db).start()
        with pytest.raises(tenure.Busy):
            job.using(connection=db, tags="t").start()
    assert counts(app)["runs"] == 2


def counts(app):
    with app.engine.connect() as db:
        return {
            table: db.scalar(sa.text(f"SELECT COUNT(*) FROM tenure_{table}"))
            for table in ("runs", "tags", "lines", "waits")
        }
