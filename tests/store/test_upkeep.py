"""A supervisor's bookkeeping, in batches that no single run can hold up."""

import logging
from contextlib import closing
from types import SimpleNamespace

import pytest
import sqlalchemy as sa

import tenure
from tenure._db import schema
from tenure._db.database import QueryOptions
from tenure._model.attempts import AttemptRecord, Report
from tenure._model.outcome import AttemptOutcome
from tenure._runs import rows as run_rows
from tenure._worker.services.maintenance import ProgressSaver
from tenure._worker.services.recorder import Recorder
from tenure._worker.services.recovery import Recovery
from tests.support.round_trips import round_trips

pytestmark = pytest.mark.contract

SERVERS = pytest.mark.databases("postgres", "mysql", "mariadb")


@pytest.fixture
def app(migrated_database):
    with closing(tenure.App(migrated_database.url)) as app:
        app.job(name="work", on_interrupt="resume")(lambda ctx: None)
        yield app


def change(app, ids, **columns):
    with app.engine.begin() as db:
        db.execute(sa.update(schema.runs).where(schema.runs.c.id.in_(ids)).values(columns))


def running(app, count, worker="worker"):
    ids = [run.id for run in app.jobs["work"].start_many([{}] * count)]
    change(app, ids, status="running", ready=0, attempt=1, attempt_began_at=1, worker=worker)
    return ids


def rows(app, ids):
    return app._runtime.database.write(run_rows.lock_many, ids)


def while_locked(app, run_id, action):
    database = app._runtime.database

    def work(db):
        run_rows.lock(db, run_id)
        with database.using_options(QueryOptions(lock_wait=0.1)):
            return action()

    return database.write(work)


class Attempts:
    """What `ActiveAttempts` tells the services, without its runners."""

    def __init__(self, reports=(), spent=(), ended=()):
        self.reports, self.spent, self.ended = dict(reports), dict(spent), list(ended)
        self.recorded = []

    def unsaved_reports(self):
        return dict(self.reports)

    def mark_saved(self, reports):
        self.reports = {id: each for id, each in self.reports.items() if id not in reports}

    def spent_times(self, older_than):
        return self.spent

    def take_ended(self):
        ended, self.ended = self.ended, []
        return ended

    def mark_recorded(self, records):
        self.recorded += [record.id for record in records]


def report(done, number=1):
    return Report(number, f"stage {done}", done, None, (1.0, 2.0), None)


def save_progress(app, ids, dones):
    attempts = Attempts(
        {(id, 1): report(done) for id, done in zip(ids, dones, strict=True)},
        {(id, 1): 1000 + n for n, id in enumerate(ids)},
    )
    ProgressSaver(app._runtime.database, attempts).save()
    return attempts


def test_the_progress_of_many_runs_takes_the_round_trips_of_two(app):
    def cost(count):
        ids = running(app, count)
        with round_trips() as sent:
            save_progress(app, ids, range(count))
        stored = [(row.done, row.stage, row.spent) for row in rows(app, ids)]
        assert stored == [(n, f"stage {n}", 1000 + n) for n in range(count)]
        return len(sent)

    assert cost(100) == cost(2)


def test_progress_passes_the_fence_and_yields_to_a_later_report(app):
    taken, ended, ahead = ids = running(app, 3)
    change(app, [taken], attempt=2)
    change(app, [ended], status="failed")
    change(app, [ahead], report=5, done=50)
    save_progress(app, ids, [1, 2, 3])
    stored = [(row.done, row.spent) for row in rows(app, ids)]
    assert stored == [(None, None), (None, None), (50, 1002)]


def test_a_refused_report_keeps_no_other_from_being_saved(app, caplog):
    ids = running(app, 5)
    with caplog.at_level(logging.WARNING, "tenure"):
        attempts = save_progress(app, ids, [0, 1, 10**30, 3, 4])
    assert [row.done for row in rows(app, ids)] == [0, 1, None, 3, 4]
    assert [row.spent for row in rows(app, ids)] == [1000, 1001, 1002, 1003, 1004]
    assert not attempts.reports
    assert f"The progress of run {ids[2]} could not be saved" in caplog.text


@SERVERS
def test_a_locked_row_keeps_its_report_for_later(app):
    locked, free = ids = running(app, 2)
    attempts = while_locked(app, locked, lambda: save_progress(app, ids, [1, 2]))
    assert [row.done for row in rows(app, [locked, free])] == [None, 2]
    assert list(attempts.reports) == [(locked, 1)]


def ends(ids):
    return [AttemptRecord(id, 1, "work", AttemptOutcome("completed"), 0.0) for id in ids]


def test_a_refused_last_report_changes_no_run_s_outcome(app):
    records = ends(running(app, 5))
    records[2] = records[2]._replace(report=report(10**30))
    Recorder(app._runtime.database, Attempts(ended=records), "worker").record()
    assert [run.status for run in app.runs()] == ["completed"] * 5


@SERVERS
def test_one_locked_row_does_not_make_the_other_ends_go_singly(app):
    def cost(count):
        ids = running(app, count)
        attempts = Attempts(ended=ends(ids))
        recorder = Recorder(app._runtime.database, attempts, "worker")
        # With a result, the end is a transaction, whose wait for a lock is short here.
        attempts.ended[0] = attempts.ended[0]._replace(
            outcome=AttemptOutcome("completed", result="1")
        )
        with round_trips() as sent:
            while_locked(app, ids[0], recorder.record)
        assert attempts.recorded == ids[1:]
        assert recorder.waiting
        return sum("tenure_runs" in str(statement) for statement in sent)

    assert cost(40) == cost(3)


def with_a_line(app, worker="worker"):
    """A running run, and the next in line for its key, whose row the first one's end must lock."""
    job = app.job(name="keyed", key="k", if_running="queue", on_interrupt="fail")(lambda ctx: None)
    holder, behind = job.start(), job.start()
    change(
        app, [holder.id], status="running", ready=0, attempt=1, attempt_began_at=1, worker=worker
    )
    return holder.id, behind.id


@SERVERS
def test_an_end_that_waits_for_another_row_holds_up_no_other_end(app):
    before, (holder, behind), after = running(app, 3), with_a_line(app), running(app, 3)
    failed = AttemptOutcome("failed", "failure")
    records = [record._replace(outcome=failed) for record in ends([*before, holder, *after])]
    attempts = Attempts(ended=records)
    recorder = Recorder(app._runtime.database, attempts, "worker")

    def record_often():
        for _ in range(6):
            recorder._retry_at = 0.0
            recorder.record()

    while_locked(app, behind, record_often)
    assert sorted(attempts.recorded) == sorted(before + after)
    record_often()
    assert attempts.recorded[-1] == holder
    assert not recorder.waiting


def recover(app, worker):
    heartbeat = SimpleNamespace(healthy_for=1000.0, identity={"id": "heir"})
    Recovery(app._runtime.database, heartbeat).recover_lost_workers()
    with app.engine.begin() as db:
        held = (schema.runs.c.worker == worker) & (schema.runs.c.status == "running")
        return db.scalars(sa.select(schema.runs.c.id).where(held)).all()


def test_a_lost_worker_s_runs_are_recovered_together(app):
    def cost(count):
        running(app, count, f"lost-{count}")
        with round_trips() as sent:
            assert recover(app, f"lost-{count}") == []
        return len(sent)

    assert cost(200) == cost(2)
    assert {(run.status, run.reason) for run in app.runs()} == {("pending", "worker_lost")}


@SERVERS
def test_a_locked_row_delays_the_recovery_of_no_other_run(app):
    ids = running(app, 5, "lost")
    assert while_locked(app, ids[2], lambda: recover(app, "lost")) == [ids[2]]


@SERVERS
def test_a_recovery_that_waits_for_another_row_holds_up_no_other(app):
    running(app, 3, "lost")
    holder, behind = with_a_line(app, "lost")
    assert while_locked(app, behind, lambda: recover(app, "lost")) == [holder]


def expired(app, count, **keeps):
    ids = running(app, count)
    keeps = dict.fromkeys(("keep_status", "keep_result", "keep_diagnostics"), 0) | keeps
    change(app, ids, status="completed", finished_at=1, purge_at=1, **keeps)
    return ids


def test_purging_takes_the_same_round_trips_for_any_number_of_runs(app):
    def cost(count):
        gone, kept = expired(app, count), expired(app, count, keep_status=10**17)
        with round_trips() as sent:
            assert app.purge() == 2 * count
        left = {row.id: (row.purged, row.purge_at) for row in rows(app, gone + kept)}
        assert left == dict.fromkeys(kept, (3, 1 + 10**17))
        return len(sent)

    assert cost(150) == cost(2)


def tagged(app):
    with app.engine.begin() as db:
        return db.scalars(sa.select(schema.tags.c.run_id)).all()


def test_a_run_s_tags_are_purged_with_it(app):
    run = app.jobs["work"].using(tags=["a"]).start()
    change(app, [run.id], status="failed", ready=0, finished_at=1, purge_at=1)
    assert tagged(app) == [run.id]
    app.purge()
    assert tagged(app) == []
