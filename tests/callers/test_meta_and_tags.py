"""What travels beside a run's arguments, and the hook that sees every start."""

import asyncio
import contextvars
from datetime import timedelta

import pytest

import tenure


@pytest.fixture
def note(sandbox):
    @sandbox.app.job(keep=tenure.Keep(result=60, status=120))
    def note(ctx, n: int = 0, text: str = "x"):
        return n

    return note


def tagged(app, *wanted):
    return [run.id for run in app.runs(tags=wanted)]


@pytest.mark.contract
def test_meta_and_tags_come_back_as_they_were_sent(note):
    meta = {"request": "é\x00", "depth": {"list": [1, 2.5, None]}}
    run = note.using(meta=meta, tags=["b", "a ", "B", "b"]).start()
    assert run.tags == run.refresh().tags == ("B", "a ", "b")
    assert run.meta() == meta


def test_a_job_reads_its_meta(sandbox):
    job = sandbox.app.job(lambda ctx: ctx.meta)
    assert sandbox.run(job.using(meta={"user": "ana"})).result() == {"user": "ana"}
    assert sandbox.run(job).result() == {}


@pytest.mark.contract
def test_runs_are_found_by_all_of_their_tags_newest_first(sandbox, note):
    first, second, third = (note.using(tags=t).start().id for t in (["a", "b"], "A", ["b", "a"]))
    only_a = note.using(tags="a").start().id
    assert tagged(sandbox.app, "a") == [only_a, third, first]
    assert tagged(sandbox.app, "b", "a") == [third, first]
    assert tagged(sandbox.app, "A") == [second]


@pytest.mark.parametrize(
    "options, problem",
    [
        ({"tags": map(str, range(10**9))}, "too many tags; the limit is 20"),
        ({"tags": ["x" * 201]}, "A tag has 201 characters"),
        ({"tags": [7]}, "A tag must be a string"),
        ({"tags": {"tenant": "a"}}, "tags must be a list"),
        (
            {"meta": {"secret": "s" * 17_000}},
            "meta takes 17,013 bytes as JSON; the limit is 16,384",
        ),
        ({"meta": ["secret"]}, "meta must be a dict"),
        ({"meta": {"id": object()}}, "meta holds a object"),
        ({"meta": {"x": float("nan")}}, "meta holds NaN"),
        ({"start_by": "soon"}, "start_by must be a datetime"),
        ({"deadline": -1}, "deadline must be more than zero"),
    ],
)
def test_what_does_not_fit_is_refused_by_name(options, problem):
    job = tenure.App().job(lambda ctx: None)
    with pytest.raises(tenure.InvalidArguments, match=problem) as refusal:
        job.using(**options)
    assert "secret" not in str(refusal.value)


def test_a_repeated_request_may_carry_other_meta(note):
    first = note.using(request_id="r", meta={"try": 1}).start()
    assert note.using(request_id="r", meta={"try": 2}).start().id == first.id
    assert first.meta() == {"try": 1}


def test_meta_expires_with_the_arguments(sandbox, note):
    run = sandbox.run(note.using(meta={"user": "ana"}))
    sandbox.advance(61)
    sandbox.app.purge()
    with pytest.raises(tenure.NoResult):
        run.meta()
    assert sandbox.sql("SELECT meta FROM tenure_runs") == [(None,)]


def test_on_start_labels_each_run_of_a_batch_by_itself(sandbox, note):
    @sandbox.app.on_start
    def label(start):
        if n := start.args["n"]:
            start.meta["seen"].append([start.job, start.owner, start.cause, start.args["text"]])
            start.tags.add(f"n:{n}")
        else:
            start.meta, start.tags = {}, set()

    runs = note.using(owner="ana", meta={"seen": []}, tags="all").start_many([{}, {"n": "1"}])
    assert (
        [run.tags for run in runs] == [run.refresh().tags for run in runs] == [(), ("all", "n:1")]
    )
    assert [run.meta() for run in runs] == [{}, {"seen": [["note", "ana", "start", "x"]]}]
    assert tagged(sandbox.app, "all") == [runs[1].id]


def test_on_start_refuses_a_whole_batch_by_raising(sandbox, note):
    @sandbox.app.on_start
    def refuse(start):
        if start.args["n"]:
            raise PermissionError("over quota")

    with pytest.raises(PermissionError, match="over quota"):
        note.start_many([{"n": 0}, {"n": 1}])
    assert sandbox.app.runs() == []


def test_on_start_cannot_pass_the_limit_of_tags(sandbox, note):
    sandbox.app.on_start(lambda start: start.tags.update(map(str, range(21))))
    with pytest.raises(tenure.InvalidArguments, match="too many tags"):
        note.start()


def test_on_start_sees_the_context_of_an_async_caller(sandbox, note):
    request = contextvars.ContextVar("request")
    sandbox.app.on_start(lambda start: start.meta.update(request=request.get()))

    async def view():
        request.set("r-1")
        return await note.astart()

    assert asyncio.run(view()).meta() == {"request": "r-1"}


def test_an_async_on_start_is_refused_since_nothing_would_await_it():
    async def hook(start): ...

    with pytest.raises(tenure.InvalidArguments, match="a plain function"):
        tenure.App().on_start(hook)


def test_a_rerun_begins_with_the_meta_and_tags_of_its_origin(sandbox, note):
    first = sandbox.run(note.using(meta={"user": "ana"}, tags="a"), 5)
    sandbox.app.on_start(lambda start: start.tags.add(f"{start.cause}:{start.args['n']}"))
    again = first.rerun()
    assert (again.meta(), again.tags) == ({"user": "ana"}, ("a", "rerun:5"))
    assert tagged(sandbox.app, "a") == [again.id, first.id]


def test_a_hook_run_does_not_pass_through_on_start(sandbox, note):
    started, finished = [], []
    sandbox.app.on_start(lambda start: started.append(start.job))
    sandbox.app.on_finish(lambda run: finished.append((run.tags, run.meta())))
    note.using(tags="a", meta={"m": 1}).start()
    sandbox.work()
    assert (started, finished) == (["note"], [(("a",), {"m": 1})])


@pytest.mark.parametrize("option, reason", [("start_by", "not_started"), ("deadline", "deadline")])
def test_a_duration_counts_from_the_start(sandbox, note, option, reason):
    job = note.using(delay=100, **{option: timedelta(seconds=1000)})
    sandbox.app.pause("default")
    sandbox.advance(5000)
    run = job.start()
    sandbox.advance(500)
    sandbox.work()
    assert run.refresh().status == "pending"
    sandbox.advance(500)
    sandbox.work()
    assert (run.refresh().status, run.refresh().reason) == ("timed_out", reason)


def test_start_by_means_nothing_once_the_run_has_begun(sandbox):
    @sandbox.app.job(retries=1, backoff=1000)
    def flaky(ctx):
        assert ctx.attempt > 1

    assert sandbox.run(flaky.using(start_by=500)).status == "completed"
