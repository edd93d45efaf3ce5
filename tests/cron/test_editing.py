"""Starting a schedule by hand, and saving one only if nobody else has."""

from datetime import UTC, datetime

import pytest

import tenure
from tenure._api.schedule import row_of
from tenure._features.monitoring.doctor import examine
from tenure._features.schedules import editing

YEAR = 366 * 86400


@pytest.fixture(params=["stored", "code"])
def yearly(request, sandbox):
    """A schedule whose runs fail while `yearly.down` is set."""
    app = tenure.App()

    @app.job(name="sync", on_interrupt="fail", cron="@yearly" if request.param == "code" else None)
    def sync(ctx):
        assert not read.down

    def read():
        return app.get_schedule("sync")

    read.down = False
    sandbox.open(app)
    if request.param == "stored":
        sync.schedule("sync", cron="@yearly")
    return read


@pytest.mark.contract
def test_a_start_by_hand_becomes_the_last_run_and_moves_no_tick(yearly):
    before = yearly()
    run = before.start()
    assert (yearly().last_run, yearly().next_tick) == (run.id, before.next_tick)
    second = before.pause().start()
    assert (yearly().last_run, yearly().paused) == (second.id, True)


def test_a_start_by_hand_that_completes_ends_a_row_of_failures(sandbox, yearly):
    yearly.down = True
    for _ in range(3):
        sandbox.advance(YEAR)
        sandbox.work()
    assert "keeps failing" in examine(sandbox.app)[0].problem
    yearly.down = False
    run = yearly().start()
    sandbox.work()
    assert (yearly().last_run, examine(sandbox.app)) == (run.id, [])


@pytest.mark.contract
def test_a_start_by_hand_is_the_last_run_only_if_its_transaction_commits(sandbox, yearly):
    schedule = yearly()
    with sandbox.app.engine.connect() as db:
        kept = schedule.start(connection=db)
        db.commit()
        schedule.start(connection=db)
        db.rollback()
    assert yearly().last_run == kept.id


@pytest.mark.databases("postgres", "mysql", "mariadb")
def test_a_start_by_hand_succeeds_while_an_edit_holds_the_schedule(sandbox, yearly, caplog):
    schedule = yearly()
    with sandbox.app.engine.begin() as db:
        schedule.pause(connection=db)
        run = schedule.start()
    assert [each.id for each in sandbox.app.runs()] == [run.id]
    assert f"Run {run.id} is not noted" in caplog.text


def test_a_start_that_is_sent_again_does_not_displace_a_later_run(sandbox, yearly):
    first = yearly().start()
    sandbox.advance(YEAR)
    sandbox.work()
    later, runtime = yearly().last_run, sandbox.app._runtime
    editing.note_start(runtime, row_of(yearly()), first.id, "ana")
    assert yearly().last_run == later != first.id


def test_a_schedule_in_code_that_was_started_before_any_worker_owes_no_tick(sandbox):
    job = sandbox.app.job(lambda ctx: None, name="late", cron="@yearly", on_interrupt="fail")
    run = sandbox.app.get_schedule("late").start()
    assert sandbox.app.get_schedule("late").last_run == run.id
    sandbox.advance(YEAR)
    sandbox.work()
    assert [each.id for each in sandbox.app.runs(job=job)] == [run.id]
    assert sandbox.app.get_schedule("late").last_run == run.id


@pytest.fixture
def save(sandbox):
    job = sandbox.app.job(lambda ctx: None, name="sync")

    def save(cron, if_revision, by=None):
        return editing.save(job._starter, "one", cron, "UTC", None, by=by, if_revision=if_revision)

    return save


@pytest.mark.contract
def test_the_second_of_two_edits_is_refused_and_shown_the_first(sandbox, save):
    read = save("@yearly", editing.ABSENT).revision
    first = save("@monthly", read, by="ana")
    with pytest.raises(editing.ScheduleChanged, match="saved by ana") as refused:
        save("@weekly", read, by="ben")
    assert refused.value.current == first
    assert save("@monthly", read) == first  # The second of two clicks.
    assert sandbox.app.get_schedule("one").cron == "@monthly"


def test_ticks_pauses_and_starts_are_not_edits(sandbox, save):
    read = save("@yearly", None).revision
    sandbox.advance(YEAR)
    assert len(sandbox.work()) == 1
    sandbox.app.get_schedule("one").pause().start()
    assert save("@monthly", read).paused


def test_an_edit_neither_restores_a_deleted_schedule_nor_replaces_its_successor(sandbox, save):
    read = save("@yearly", None).revision
    sandbox.app.get_schedule("one").delete()
    with pytest.raises(editing.ScheduleChanged, match="deleted"):
        save("@monthly", read)
    assert sandbox.app.schedules() == []
    save("@yearly", editing.ABSENT)
    for stale in (read, editing.ABSENT):
        with pytest.raises(editing.ScheduleChanged):
            save("@monthly", stale)


def test_meta_is_stored_apart_from_the_options_and_keeps_its_types(sandbox):
    meta = {"since": datetime(2027, 1, 1, tzinfo=UTC), "note": "private"}
    job = sandbox.app.job(lambda ctx: None, name="sync")
    job.using(meta=meta, priority=2).schedule("one", cron="@yearly")
    assert sandbox.sql("SELECT options FROM tenure_schedules") == [('{"priority": 2}',)]
    sandbox.advance(YEAR)
    assert [run.meta() for run in sandbox.work()] == [meta]


@pytest.mark.contract
def test_a_stored_schedule_keeps_its_id_when_a_job_of_that_name_gets_a_cron(sandbox):
    sandbox.app.job(lambda ctx: None, name="sync").schedule("report", cron="@yearly")
    sandbox.app.job(lambda ctx: None, name="report", cron="@yearly", on_interrupt="fail")
    sandbox.work()
    sandbox.advance(YEAR)
    assert sorted(run.job for run in sandbox.work()) == ["report", "sync"]
