"""Runs end in batches, by one transition, whatever else their ends call for."""

import json
from contextlib import closing

import pytest
import sqlalchemy as sa

import tenure
from tenure._db import schema
from tenure._model.attempts import AttemptRecord, Report
from tenure._model.outcome import AttemptOutcome, Decision
from tenure._model.states import Status
from tenure._runs import records as checkpoints
from tenure._runs import rows
from tenure._runs.ending import attempt_ends, transitions
from tenure._runs.ending.transitions import AFTER_END, AfterEnd, Move
from tests.support.round_trips import round_trips

pytestmark = pytest.mark.contract

COMPLETED = AttemptOutcome("completed")


@pytest.fixture
def app(migrated_database):
    with closing(tenure.App(migrated_database.url)) as app:
        yield app


def running(app, count, *, job="work", hooks=0):
    """The ids of new runs, as a first claim leaves them."""
    if job not in app.jobs:
        app.job(name=job)(lambda ctx: None)
    ids = [run.id for run in app.jobs[job].start_many([{}] * count)]
    claimed = {"status": "running", "ready": 0, "attempt": 1, "attempt_began_at": 1, "hooks": hooks}
    with app.engine.begin() as db:
        db.execute(sa.update(schema.runs).where(schema.runs.c.id.in_(ids)).values(claimed))
    return ids


def end(app, outcomes, **details):
    records = [AttemptRecord(id, 1, "work", each, 0.0, **details) for id, each in outcomes.items()]
    recorded = attempt_ends.commit(app._runtime.database, records)
    return {record.id: status for record, status in recorded}


def row(app, run_id):
    return app._runtime.database.write(rows.lock, run_id)


def hook_subjects(app):
    with app.engine.begin() as db:
        found = db.scalars(sa.select(schema.runs.c.args).where(schema.runs.c.job.like("tenure:%")))
        return sorted(json.loads(args)["record"]["id"] for args in found)


@pytest.mark.databases("postgres", "mysql", "mariadb")
def test_plain_successes_take_one_statement(app):
    ids = running(app, 30)
    with round_trips() as sent:
        assert end(app, dict.fromkeys(ids, COMPLETED)) == dict.fromkeys(ids, "completed")
    assert len(sent) == 1


def test_a_success_leaves_the_same_row_with_or_without_further_work(app):
    plain, hooked = running(app, 1) + running(app, 1, hooks=1)
    end(app, {plain: COMPLETED, hooked: COMPLETED})
    first, second = row(app, plain), row(app, hooked)
    differing = {name for name in first._fields if getattr(first, name) != getattr(second, name)}
    assert differing <= {"id", "hooks", "created_at", "due_at", "finished_at", "purge_at"}
    assert first.purge_at - first.finished_at == second.purge_at - second.finished_at


@pytest.mark.parametrize("result", [None, "7"])
def test_the_row_decides_which_successes_need_more(app, result):
    plain, doubtful, stale, hooked = running(app, 3) + running(app, 1, hooks=1)
    app._runtime.database.write(checkpoints.save, (doubtful, 1), "pay", "effect", "in_doubt", None)
    app._runtime.database.write(lambda db: rows.change(db, rows.lock(db, stale), attempt=2))
    outcome = AttemptOutcome("completed", result=result)
    statuses = end(app, dict.fromkeys([plain, doubtful, stale, hooked], outcome))
    assert statuses == {plain: "completed", hooked: "completed", doubtful: "needs_review"}
    assert hook_subjects(app) == [hooked]
    assert [app.get(id).result() for id in (plain, hooked)] == [result and 7] * 2


def test_recording_again_after_a_lost_reply_changes_nothing(app):
    first, second = running(app, 2)
    end(app, {first: AttemptOutcome("completed", result="1")})
    again = dict.fromkeys([first, second], AttemptOutcome("completed", result="2"))
    assert end(app, again) == {second: "completed"}
    assert [app.get(id).result() for id in (first, second)] == [1, 2]


def test_each_run_of_a_batch_gets_its_own_values(app):
    messages = [
        "plain",
        "",
        None,
        'it\'s \\ 100% :x "é" 🙂\n%(ids)s',
        "null",
        "__[POSTCOMPILE_ids]",
    ]
    ids = running(app, len(messages))
    end(app, {id: AttemptOutcome("failed", "r", m) for id, m in zip(ids, messages, strict=True)})
    assert [app.get(id).message for id in ids] == messages
    assert [app.get(id).history()[-1].note for id in ids] == messages


def test_round_trips_do_not_grow_with_the_runs_or_the_jobs(app):
    def cost(count):
        outcomes = {}
        for n in range(count):
            done, failed, retried = running(app, 3, job=f"job{n}", hooks=1)
            outcomes[done] = AttemptOutcome("completed", result=str(n))
            outcomes[failed] = AttemptOutcome("failed", "failure", f"No {n}.", trace=f"line {n}")
            outcomes[retried] = AttemptOutcome("error", "error", delay=100 + n)
        with round_trips() as sent:
            assert len(end(app, outcomes, report=Report(1, "s", 1, 2, None, None))) == 3 * count
        return len(sent)

    assert cost(2) == cost(12)
    assert len(hook_subjects(app)) == 2 * 14


def test_a_step_sees_plain_successes_and_its_moves_are_applied(app, monkeypatch):
    (marked,) = running(app, 1, job="marked")
    (other,) = running(app, 1, hooks=1)

    def fail_the_other(db, ended, now):
        if any(run.job == "marked" for run in ended):
            yield Move(rows.lock(db, other), Decision(Status.FAILED, "failed"))

    step = AfterEnd(schema.runs.c.job == "marked", fail_the_other)
    monkeypatch.setattr(transitions, "AFTER_END", [*AFTER_END, step])
    end(app, {marked: COMPLETED})
    assert app.get(other).status == "failed"
    assert hook_subjects(app) == [other]
