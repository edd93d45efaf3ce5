from datetime import UTC, datetime, timedelta

import pytest
import sqlalchemy as sa

import tenure

pytestmark = pytest.mark.contract

LOOKALIKES = ["a", "A", "á", "a\u0301", "a ", "😀", "😁", "ß", "ss", "%", "_", "'; --", "\\"]


def test_a_start_returns_what_was_recorded(jobs, connect, database):
    run = jobs.keyed.using(owner="ana", queue="imports").start("7", n="3")
    stored = connect(database.url).app.get(run.id)
    assert stored == run
    assert (run.status, run.attempt, run.key) == ("pending", 0, "shop:7")
    assert (run.job, run.owner, run.queue) == ("keyed", "ana", "imports")
    assert run.created_at.utcoffset() == timedelta(0)
    assert stored.args() == {"shop": "7", "n": 3}
    with pytest.raises(tenure.NoResult, match="pending"):
        run.result()
    with pytest.raises(TimeoutError):
        run.wait(0)

    later = datetime(2099, 1, 2, 3, 4, 5, 678901, tzinfo=UTC)
    assert jobs.plain.using(at=later).start().refresh().due_at == later
    delayed = jobs.plain.using(delay=timedelta(hours=1)).start().refresh()
    assert delayed.due_at - delayed.created_at == timedelta(hours=1)


def test_a_key_is_shared_by_all_jobs_and_freed_by_the_end(jobs):
    first = jobs.keyed.start("7")
    with pytest.raises(tenure.AlreadyRunning, match=first.id) as refused:
        jobs.plain.using(key="shop:7").start()
    assert refused.value.run == first
    first.cancel()
    assert jobs.app.runs(key="shop:7", status="pending") == []
    second = jobs.keyed.start("7")
    assert [run.id for run in jobs.app.runs(key="shop:7")] == [second.id, first.id]


def test_keys_owners_queues_and_requests_are_compared_exactly(jobs):
    for text in LOOKALIKES:
        jobs.plain.using(key=text, owner=text, queue=text).start()
        jobs.plain.using(request_id=text).start()
    assert len(jobs.app.runs()) == 2 * len(LOOKALIKES)
    for text in LOOKALIKES:
        (run,) = jobs.app.runs(owner=text)
        assert (run.key, run.owner, run.queue) == (text, text, text)
        assert jobs.app.runs(key=text) == [run]
    long = [jobs.plain.using(key="😀" * 9999 + end).start() for end in "ab"]
    assert [run.refresh().key[-2:] for run in long] == ["😀a", "😀b"]


def test_a_request_id_returns_the_first_run(jobs):
    job = jobs.keyed.using(owner="ana", request_id="r1")
    first = job.start("7", n=1)
    assert job.start(n=1, shop="7") == first
    with pytest.raises(tenure.InvalidArguments, match="other arguments"):
        job.start("7", n=2)
    first.cancel()
    again = job.start("7", n=1)
    assert (again.id, again.status) == (first.id, "cancelled")

    others = [job.using(owner="bo").start("7", n=1), jobs.plain.using(request_id="r1").start()]
    assert len({first.id, *(run.id for run in others)}) == len(jobs.app.runs()) == 3

    many = jobs.plain.using(request_id="r2")
    runs = many.start_many([{"n": 1}, {"n": 2}])
    assert many.start_many([{"n": 1}, {"n": 2}]) == runs
    for changed in ([{"n": 1}], [{"n": 1}, {"n": 2}, {"n": 3}], [{"n": 2}, {"n": 1}]):
        with pytest.raises(tenure.InvalidArguments, match="other arguments"):
            many.start_many(changed)


def test_start_many_records_all_or_nothing(jobs):
    held = jobs.keyed.start("held")
    fine = [{"shop": str(n)} for n in range(3)]
    for last, error in [
        ({"shop": "held"}, tenure.AlreadyRunning),
        ({"shop": "0"}, tenure.AlreadyRunning),
        ({"shop": "9", "n": "many"}, tenure.InvalidArguments),
        ("9", tenure.InvalidArguments),
    ]:
        with pytest.raises(error):
            jobs.keyed.start_many([*fine, last])
    assert jobs.keyed.start_many([]) == []
    assert jobs.app.runs() == [held]

    runs = jobs.keyed.start_many(iter(fine))
    assert [run.refresh().args() for run in runs] == fine


def test_start_many_takes_more_than_fits_one_statement(jobs):
    runs = jobs.plain.start_many({"n": n} for n in range(5001))
    assert jobs.app.stats()["plain"].backlog == 5001
    assert runs[-1].args() == {"n": 5000}


def test_max_pending_refuses_a_start_until_there_is_room(jobs):
    first, _ = jobs.bounded.start_many([{}, {}])
    with pytest.raises(tenure.QueueFull, match="allows 3"):
        jobs.bounded.start_many([{}, {}])
    request = jobs.bounded.using(request_id="r")
    last = request.start()
    with pytest.raises(tenure.NotAccepted):
        jobs.bounded.start()
    assert request.start() == last
    first.cancel()
    jobs.bounded.start()
    assert len(jobs.app.runs(status="pending")) == 3


def test_runs_are_filtered_and_paged_newest_first(jobs):
    app = jobs.app
    runs = [
        (jobs.plain if n % 2 else jobs.bounded).using(owner="ana" if n < 3 else "bo").start(n)
        for n in range(6)
    ]
    runs[1] = runs[1].cancel()

    def found(**filters):
        return [runs.index(run) for run in app.runs(**filters)]

    assert found() == [5, 4, 3, 2, 1, 0]
    assert found(job="plain") == found(job=jobs.plain) == [5, 3, 1]
    assert found(status="cancelled") == found(status=[tenure.Status.CANCELLED, "failed"]) == [1]
    assert found(owner="ana", job="bounded", status="pending") == [2, 0]
    assert found(job="Plain") == found(owner="an") == found(limit=0) == []
    assert found(limit=2) == [5, 4]
    assert found(limit=2, before=runs[4]) == found(limit=2, before=runs[4].id) == [3, 2]
    assert found(before=runs[0]) == []
    assert found(before=runs[2].created_at) == [1, 0]
    with pytest.raises(tenure.InvalidArguments, match="needs_review"):
        app.runs(status="done")
    for id in ("", "nothing", "\0", "\ud800", f"{runs[0].id},{runs[1].id}", runs[0].id + " "):
        with pytest.raises(tenure.NotFound):
            app.get(id)


def test_an_app_shares_the_callers_engine_without_changing_it(connect, database):
    engine = sa.create_engine(connect(database.url).app.engine.url, pool_size=1, max_overflow=0)
    jobs = connect(engine)
    with engine.connect() as only_connection:
        isolation = only_connection.get_isolation_level()
        jobs.app.migrate()
        run = jobs.keyed.start("7")
    jobs.app.close()
    assert jobs.app.engine is engine
    with engine.connect() as connection:
        assert connection.get_isolation_level() == isolation
    assert jobs.app.get(run.id) == run
    engine.dispose()


@pytest.mark.databases("postgres", "mysql", "mariadb")
def test_a_server_without_tables_names_the_command(connect, database):
    jobs = connect(database.url)
    with pytest.raises(tenure.NotAccepted, match="`tenure migrate`"):
        jobs.plain.start()
    for call in (jobs.app.runs, jobs.app.stats, jobs.app.purge, lambda: jobs.app.pause("q")):
        with pytest.raises(tenure.DatabaseUnavailable, match="`tenure migrate`"):
            call()
    connect(database.url).app.migrate()
    assert jobs.plain.start().refresh().status == "pending"
