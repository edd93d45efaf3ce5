"""Each race between a message and its run, forced by holding a transaction open."""

import contextlib
from concurrent.futures import ThreadPoolExecutor

import pytest

import tenure
from tenure._db.errors import CommitInDoubt
from tenure._features.keys import settling
from tenure._features.messages import inbox
from tenure._runs.ending import attempt_ends
from tests.trees.test_races import executed, record, servers, uncommitted

pytestmark = pytest.mark.contract


@contextlib.contextmanager
def blocked(call):
    """Makes a call that must wait for a lock, and so ends only after the block has freed it."""
    with ThreadPoolExecutor(1) as thread:
        future = thread.submit(call)
        with pytest.raises(TimeoutError):
            future.result(0.3)
        yield future


def test_a_message_comes_between_the_jobs_look_and_its_wait(sandbox, either):
    run = either.listen.start(7)
    parking = executed(sandbox, run)
    run.send("just in time")
    record(sandbox, parking)
    sandbox.work()
    assert run.result() == ["just in time"]


@servers
def test_a_message_commits_only_after_the_run_has_begun_to_wait(sandbox, jobs):
    run = jobs.listen.start(7)
    with jobs.app.engine.begin() as db:
        run.send("open", connection=db)
        assert [each.status for each in sandbox.work()] == ["waiting"]
    sandbox.work()
    assert run.result() == ["open"]


@pytest.mark.parametrize("by_key", [False, True])
def test_a_message_comes_as_the_job_returns(sandbox, either, by_key):
    run = either.listen.send("a", 7)
    returning = executed(sandbox, run)
    assert (either.listen.send("b", 7) if by_key else run.send("b")).id == run.id
    record(sandbox, returning)
    assert [each.result() for each in sandbox.work()] == [["b"]]


@servers
def test_a_send_meets_an_end_that_is_being_committed(sandbox, jobs):
    run = jobs.listen.send("a", 7)
    with contextlib.ExitStack() as calls:
        with uncommitted(sandbox, attempt_ends.record, [executed(sandbox, run)]):
            by_key = calls.enter_context(blocked(lambda: jobs.listen.send("b", 7)))
            by_id = calls.enter_context(blocked(lambda: run.send("c")))
        assert by_key.result().id != run.id
        assert isinstance(by_id.exception(), tenure.InvalidTransition)
    sandbox.work()
    assert jobs.heard == ["a", "b"]


@servers
@pytest.mark.parametrize("by_key", [False, True])
def test_a_message_commits_after_the_runs_end(sandbox, either, by_key):
    run = either.listen.send("a", 7)
    with either.app.engine.begin() as db:
        either.listen.using(connection=db).send("b", 7) if by_key else run.send("b", connection=db)
        assert [each.status for each in sandbox.work()] == ["completed"]
    assert [each.result() for each in sandbox.work()] == [["b"]]
    assert (run.messages(), sandbox.sql("SELECT COUNT(*) FROM tenure_revisits")) == ([], [(0,)])


@servers
@pytest.mark.parametrize("passed_on_first", [False, True])
def test_a_late_message_stays_ahead_of_its_senders_next(sandbox, jobs, passed_on_first):
    run = jobs.listen.send("a", 7)
    with jobs.app.engine.begin() as db:
        run.send("b", connection=db)
        sandbox.work()
    following = jobs.listen.send("c", 7, turns=2)
    if not passed_on_first:
        record(sandbox, executed(sandbox, following))
    sandbox.work()
    assert (following.result(), len(jobs.app.runs())) == (["b", "c"], 2)


@servers
def test_a_late_message_goes_to_no_other_owners_run(sandbox, jobs):
    run = jobs.listen.using(owner="ana").send("a", 7)
    with jobs.app.engine.begin() as db:
        run.send("ana's", connection=db)
        sandbox.work()
    bobs = jobs.listen.using(owner="bob").send("bob's", 7)
    record(sandbox, executed(sandbox, bobs))
    (anas,) = sandbox.work()
    assert (bobs.result(), anas.owner, anas.result()) == (["bob's"], "ana", ["ana's"])


@servers
def test_passing_on_outlasts_a_transaction_that_has_taken_the_key(sandbox, jobs):
    run, other = jobs.listen.send("a", 7), jobs.listen.start(8)
    with jobs.app.engine.begin() as db:
        run.send("b", connection=db)
        sandbox.work()
        other.send("not held up", connection=db)
    with jobs.app.engine.begin() as db:
        following = jobs.listen.using(connection=db).send("c", 7, turns=2)
        sandbox._opened()._worker.catch_up()
        assert other.refresh().status == "pending"
    sandbox.work()
    assert following.result() == ["b", "c"]


@pytest.fixture
def brief(jobs):
    @jobs.app.job(key="k:{n}", on_interrupt="resume", keep=tenure.Keep(result=0))
    def brief(ctx, n: int = 0):
        message = ctx.receive("message")
        jobs.heard.append(message)

    return brief


@servers
@pytest.mark.parametrize("commits", ["during the purge", "after it", "never"])
def test_a_purge_waits_for_a_message_that_is_not_committed_yet(
    sandbox, jobs, brief, monkeypatch, commits
):
    def with_arguments():
        return {id for (id,) in sandbox.sql("SELECT id FROM tenure_runs WHERE args IS NOT NULL")}

    def commit_after_the_look(*args, look=inbox.on_their_way):
        found = look(*args)
        db.commit()
        return found

    run = brief.send("a")
    with jobs.app.engine.connect() as db:
        run.send("b", connection=db)
        record(sandbox, executed(sandbox, run))
        if commits == "during the purge":
            monkeypatch.setattr(inbox, "on_their_way", commit_after_the_look)
        jobs.app.purge()
        monkeypatch.undo()
        assert with_arguments() == {run.id}
        db.rollback() if commits == "never" else db.commit()
    sandbox.work()
    assert jobs.heard == (["a"] if commits == "never" else ["a", "b"])
    sandbox.advance(601)
    jobs.app.purge()
    assert not with_arguments()


@servers
def test_a_run_ends_and_is_purged_between_a_senders_look_and_its_insert(
    sandbox, jobs, brief, monkeypatch
):
    returning = executed(sandbox, run := brief.send("a"))

    def after_the_purge(*args):
        monkeypatch.undo()
        record(sandbox, returning)
        jobs.app.purge()
        inbox.announce_sender(*args)

    monkeypatch.setattr(inbox, "announce_sender", after_the_purge)
    with jobs.app.engine.begin() as db:
        assert brief.using(connection=db).send("b").id != run.id
    sandbox.work()
    assert jobs.heard == ["a", "b"]
    assert sandbox.sql("SELECT COUNT(*) FROM tenure_messages") == [(0,)]


@servers
def test_a_message_that_commits_after_its_run_was_erased_expires_with_a_warning(
    sandbox, jobs, caplog
):
    sandbox.sql("INSERT INTO tenure_messages (run_id, value, at) VALUES ('ab', '1', 1)")
    sandbox.sql("INSERT INTO tenure_revisits (run_id) VALUES ('ab')")
    assert sandbox.work() == [] and "had been purged" in caplog.text
    assert sandbox.sql("SELECT COUNT(*) FROM tenure_messages") == [(0,)]


@pytest.mark.parametrize("second", ["own", "callers"])
@pytest.mark.parametrize("commits", [True, False])
def test_two_first_messages_make_one_run(sandbox, jobs, second, commits):
    def send():
        with jobs.app.engine.begin() as db:
            return jobs.listen.using(connection=db if second == "callers" else None).send("b", 7, 2)

    with jobs.app.engine.connect() as db:
        jobs.listen.using(connection=db).send("a", 7, 2)
        with blocked(send) as sending:
            db.commit() if commits else db.rollback()
    assert [run.id for run in jobs.app.runs()] == [sending.result().id]
    sandbox.work()
    assert jobs.heard == ["a", "b"][not commits :]


def test_two_sendings_of_one_request_make_one_message(sandbox, jobs):
    run = jobs.listen.start(7)
    with jobs.app.engine.connect() as db:
        run.send("a", request_id="1", connection=db)
        with blocked(lambda: run.send("a", request_id="1")) as sending:
            db.commit()
    assert len(sending.result().messages()) == 1


@servers
def test_a_callers_old_snapshot_does_not_pick_an_ended_run(sandbox, jobs):
    run = jobs.listen.send("fail", 7)
    engine = jobs.app.engine.execution_options(isolation_level="REPEATABLE READ")
    with engine.begin() as db:
        db.exec_driver_sql("SELECT * FROM tenure_runs").all()
        sandbox.work()
        following = jobs.listen.using(connection=db).send("b", 7)
    sandbox.work()
    assert (run.refresh().status, following.result()) == ("failed", ["b"])


@servers
def test_messages_keep_arriving_while_the_run_restarts(sandbox, either):
    run = either.chat.send("a", 7).send("b")
    with either.app.engine.begin() as db, contextlib.ExitStack() as calls:
        restarting = executed(sandbox, run)
        run.send("c")
        run.send("d", connection=db, request_id="open")
        run.signal("open", connection=db)
        with uncommitted(sandbox, attempt_ends.record, [restarting]):
            sending = calls.enter_context(blocked(lambda: either.chat.send("e", 7)))
        assert (sending.result().id, run.args()["rounds"]) == (run.id, 1)
    sandbox.work()
    assert (either.heard, run.args()["rounds"]) == ([*"abcde"], 2)


def test_a_holder_that_has_lost_the_run_takes_no_message(sandbox, jobs):
    @jobs.app.job(on_interrupt="resume")
    def overtaken(ctx):
        found = [ctx.receive("first")]
        if ctx.attempt == 1:
            ctx.run.recover("resume", by="olga", force=True)
        return [*found, ctx.receive("second")]

    run = overtaken.start().send("a").send("b")
    executed(sandbox, run)
    assert [each.value for each in run.messages()] == ["b"]
    sandbox.work()
    assert run.result() == ["a", "b"]


def test_the_reply_to_a_sends_commit_is_lost(jobs, monkeypatch):
    database, run = jobs.app._runtime.database, jobs.listen.start(7)
    write, losses = database.write, []

    def losing(*args):
        result = write(*args)
        if losses:
            raise losses.pop()
        return result

    monkeypatch.setattr(database, "write", losing)
    losses.append(CommitInDoubt("lost"))
    run.send("a", request_id="1")
    losses.append(CommitInDoubt("lost"))
    with pytest.raises(tenure.Unconfirmed, match="request_id") as unconfirmed:
        jobs.listen.send("b", 7)
    assert unconfirmed.value.run_id == run.id
    assert [each.value for each in run.messages()] == ["a", "b"]


def test_a_purge_waits_until_the_messages_have_been_passed_on(sandbox):
    heard = []

    @sandbox.app.job(key="k", if_running="queue", on_interrupt="resume", keep=tenure.Keep(result=0))
    def brief(ctx):
        heard.append(ctx.receive("message"))

    run = brief.send("a").send("b")
    brief.start()
    record(sandbox, executed(sandbox, run))
    sandbox.app.purge()
    sandbox.work()
    assert heard == ["a", "b"]
    sandbox.advance(601)
    sandbox.app.purge()
    assert sandbox.sql("SELECT COUNT(*) FROM tenure_records") == [(0,)]


@servers
def test_no_run_is_started_for_a_message_that_was_received_meanwhile(sandbox, jobs, monkeypatch):
    run, lock_holders = jobs.listen.send("a", 7), settling.lock_holders
    with jobs.app.engine.begin() as db:
        run.send("b", connection=db)
        sandbox.work()

    def after_another_run(*args):
        monkeypatch.setattr(settling, "lock_holders", lock_holders)
        with ThreadPoolExecutor(1) as thread:
            following = thread.submit(jobs.listen.start, 7).result()
            thread.submit(lambda: record(sandbox, executed(sandbox, following))).result()
        return lock_holders(*args)

    monkeypatch.setattr(settling, "lock_holders", after_another_run)
    sandbox.work()
    assert [each.status for each in jobs.app.runs()] == ["completed", "completed"]


@pytest.mark.parametrize("how", ["undoing", "children", "asked"])
@pytest.mark.parametrize("sender", ["own", "callers"])
def test_what_is_sent_to_the_key_of_a_stopping_run_goes_to_the_next(sandbox, either, how, sender):
    def send(value):
        with either.app.engine.begin() as db:
            return either.booking.using(connection=db if sender == "callers" else None).send(
                value, 7
            )

    run = either.booking.start(7, child=how == "children")
    ends = [executed(sandbox, run)]
    if how != "asked":
        record(sandbox, ends.pop())
        ends += [executed(sandbox, child) for child in run.children()]
    send("before")
    assert run.cancel().status in ("pending", "waiting", "cancel_requested")
    assert [send(value).id for value in "ab"] == [run.id] * 2
    if how != "asked":
        with pytest.raises(tenure.InvalidTransition, match="is ending"):
            run.send("to this run alone")
    record(sandbox, *ends)
    sandbox.work()
    assert (run.refresh().status, either.heard) == ("cancelled", ["a", "b"])
    assert [each.value for each in run.messages()] == ["before"]


@servers
@pytest.mark.parametrize("next_stops_too", [False, True])
def test_a_message_for_the_next_run_commits_after_that_has_begun(sandbox, jobs, next_stops_too):
    run = sandbox.run(jobs.booking, 7).cancel()
    with jobs.app.engine.begin() as db:
        jobs.booking.using(connection=db).send("a", 7)
        sandbox.work()
        following = sandbox.run(jobs.booking, 7)
        if next_stops_too:
            following.cancel()
    jobs.booking.send("b", 7)
    sandbox.work()
    assert (run.refresh().status, jobs.heard) == ("cancelled", ["a", "b"])
    assert len(jobs.app.runs()) == 2 + next_stops_too


@servers
@pytest.mark.parametrize("locker", ["send", "signal"])
def test_a_claim_that_skipped_a_locked_run_is_told_to_look_again(
    sandbox, jobs, monkeypatch, locker
):
    database, worker, heard = jobs.app._runtime.database, sandbox._opened()._worker, set()
    run, write = jobs.listen.start(7), database.write
    lane = worker._lane(run.job, run.queue, None)

    def with_a_claim_before_the_commit(work, *args):
        def held_open(db):
            result = work(db, *args)
            with ThreadPoolExecutor(1) as thread:
                claims = worker._claimer.fill({lane.number: lane}, 1)
                assert thread.submit(list, claims).result() == []
            return result

        monkeypatch.setattr(database, "write", write)
        return write(held_open)

    monkeypatch.setattr(database, "write", with_a_claim_before_the_commit)
    monkeypatch.setattr(database, "on_wakeups", heard.update)
    getattr(run, locker)("a")
    assert heard == {(run.job, run.queue, True)}
