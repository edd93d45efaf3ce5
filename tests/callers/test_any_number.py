"""Each time, duration and number is stored and listed rightly, or refused with nothing recorded."""

import contextlib
import itertools
import math
from datetime import UTC, datetime, timedelta, timezone

import pytest
from hypothesis import HealthCheck, example, given, settings
from hypothesis import strategies as st

import tenure
from tenure._cli import main
from tests.compatibility import formats
from tests.web.support import Served, submit

SEEDED = settings(
    max_examples=25,
    derandomize=True,
    database=None,
    deadline=None,
    suppress_health_check=list(HealthCheck),
)
CENTURY = timedelta(days=36500)
WEST, EAST = (timezone(timedelta(hours=hours)) for hours in (-5, 9))
FIRST, LAST = (end.replace(tzinfo=UTC) for end in (datetime.min, datetime.max))

EDGE_TIMES = [
    *(end.replace(tzinfo=zone) for end in (FIRST, LAST) for zone in (UTC, WEST, EAST, None)),
    *(datetime(year, 1, 1, tzinfo=UTC) for year in (1970, 2040, 9999)),
]
EDGE_NUMBERS = [
    *(0, 1, -1, 1e-9, 0.5, 2**31 - 1, 2**31, 2**62, 2**63, -(2**63), 10**400),
    *(math.inf, -math.inf, math.nan, True, "5", timedelta.max, timedelta.min),
]
zones = st.sampled_from([UTC, WEST, EAST])
values = st.one_of(st.datetimes(timezones=zones), st.timedeltas(), st.floats(), st.integers())


def for_any_value(test):
    for edge in EDGE_TIMES + EDGE_NUMBERS:
        test = example(value=edge)(test)
    return SEEDED(given(value=values)(test))


def as_duration(value):
    """What is stored for it, or None if it is no duration."""
    if isinstance(value, bool) or not isinstance(value, int | float | timedelta):
        return None
    seconds = value.total_seconds() if isinstance(value, timedelta) else value
    if not seconds >= 0:
        return None
    return timedelta(seconds=seconds and min(max(seconds, 1e-6), CENTURY.total_seconds()))


def is_time(value):
    return isinstance(value, datetime) and value.tzinfo is not None


def is_priority(value):
    return type(value) is int and abs(value) <= 10**9


ACCEPTS = {
    "at": lambda value: is_time(value) and FIRST <= value <= LAST,
    "delay": lambda value: as_duration(value) is not None,
    "debounce": lambda value: as_duration(value) is not None,
    "budget": lambda value: bool(as_duration(value)),
    "deadline": lambda value: is_time(value) or bool(as_duration(value)),
    "start_by": lambda value: is_time(value) or bool(as_duration(value)),
    "priority": is_priority,
}


@pytest.fixture
def job(sandbox):
    return sandbox.app.job(lambda ctx: None, name="remind", key="k", max_pending=1)


@pytest.fixture
def olga(sandbox, job):
    with contextlib.ExitStack() as stack:
        yield Served(stack, sandbox.app, rate=None).olga


@pytest.fixture
def cli(sandbox, monkeypatch, capsys):
    monkeypatch.setenv("TENURE_DATABASE_URL", sandbox.url)
    monkeypatch.delenv("TENURE_APP", raising=False)

    def cli(*args):
        """The exit status and the output. An error that the command does not expect is raised."""
        status = 0
        try:
            main(list(args))
        except SystemExit as ended:
            status = ended.code
        return status, capsys.readouterr().out

    return cli


def stored(sandbox, column="id"):
    return [value for (value,) in sandbox.sql(f"SELECT {column} FROM tenure_runs")]


@pytest.mark.parametrize("option", ["at", "others"])
@for_any_value
def test_an_option_of_a_start(sandbox, job, option, value):
    for name in ["at"] if option == "at" else [*ACCEPTS][1:]:
        if not ACCEPTS[name](value):
            with pytest.raises(tenure.InvalidArguments, match=name):
                job.using(**{name: value}).start()
            assert stored(sandbox) == []
            continue
        run = job.using(**{name: value}).start()
        (listed,) = sandbox.app.runs(status="pending")
        assert (listed.id, listed.due_at) == (run.id, run.due_at)
        with pytest.raises(tenure.QueueFull):
            job.using(key="another").start()
        if name == "at":
            assert listed.due_at == value
        elif name in ("delay", "debounce"):
            assert listed.due_at - listed.created_at == as_duration(value)
        elif name == "priority":
            assert stored(sandbox, "tenure_runs.rank") == [-value]
        elif name == "budget":
            assert timedelta(microseconds=stored(sandbox, name)[0]) == as_duration(value)
        else:
            since_1970 = stored(sandbox, "deadline_at" if name == "deadline" else name)[0]
            wanted = value if is_time(value) else listed.created_at + as_duration(value)
            assert timedelta(microseconds=since_1970) == wanted - datetime.fromtimestamp(0, UTC)
        sandbox.sql("DELETE FROM tenure_lines")
        sandbox.sql("DELETE FROM tenure_runs")


@pytest.mark.parametrize("at", [FIRST, datetime(9999, 1, 1, tzinfo=UTC), LAST])
def test_a_run_at_an_end_of_the_calendar_is_shown_everywhere_and_runs(sandbox, olga, cli, at):
    job = sandbox.app.job(lambda ctx: None, name="line", key="line", if_running="queue")
    holder, run = job.start(), job.using(at=at, deadline=LAST).start()
    holder.cancel()
    assert [(each.id, each.due_at) for each in sandbox.app.runs(status="pending")] == [(run.id, at)]
    assert_shown(olga, cli, run)
    assert '"backlog": 1' in cli("stats", "--json")[1]
    if at > FIRST:
        assert sandbox.work() == []
        assert run.wake().due_at < run.created_at + timedelta(days=1)
    assert [each.status for each in sandbox.work()] == ["completed"]
    assert_shown(olga, cli, run)


def assert_shown(olga, cli, run):
    for path in ("/", "/queues", "/metrics", "/runs", "/api/runs", f"/runs/{run.id}"):
        assert (path, olga.get(path).status_code) == (path, 200)
    assert run.id in cli("runs")[1]
    assert run.id in cli("show", run.id)[1]
    assert cli("stats")[0] == 0
    assert cli("doctor")[0] in (0, 1)


@pytest.mark.parametrize(("due_at", "shown"), [(2**58, LAST), (-(2**56), FIRST)])
def test_a_time_past_the_calendar_that_a_release_stored_spoils_no_list(
    sandbox, job, olga, cli, due_at, shown
):
    run = job.using(delay=60).start()
    sandbox.sql("UPDATE tenure_runs SET due_at = :at, wake_at = :at", at=due_at)
    assert [each.due_at for each in sandbox.app.runs()] == [shown]
    assert_shown(olga, cli, run)
    assert sandbox.app.select(job=job).cancel().done == 1


@pytest.mark.contract
@pytest.mark.unmigrated
@pytest.mark.parametrize("at", [datetime(9999, 1, 1, tzinfo=UTC), LAST.replace(tzinfo=WEST)])
def test_a_far_run_that_a_release_stored_is_pending_after_the_upgrade(site, at):
    app = site.load(formats.JOBS, migrate=False).app
    formats.restore(app, "0001")
    due_at = (at - datetime.fromtimestamp(0, UTC)) // timedelta(microseconds=1)
    far = "SET ready = 0, due_at = :at, wake_at = :at WHERE status = 'pending'"
    site.sql(f"UPDATE tenure_runs {far}", at=due_at)
    app.migrate()
    assert {run.due_at for run in app.runs(status="pending")} == {min(at, LAST)}
    assert app.runs(status="waiting") == []


@pytest.mark.slow
@for_any_value
def test_a_filter_from_python_the_command_line_and_http(sandbox, job, olga, cli, value):
    (run,) = sandbox.app.runs() or [job.start().refresh()]
    text = value.isoformat() if isinstance(value, datetime) else str(value)
    for name in ("since", "before", "limit"):
        expected = None
        if name == "limit" and type(value) is int and 0 <= value < 2**31:
            expected = [run.id][:value]
        elif name != "limit" and is_time(value):
            expected = [run.id] if (value > run.created_at) == (name == "before") else []
        if expected is None:
            with pytest.raises(tenure.InvalidArguments, match=name):
                sandbox.app.runs(**{name: value})
        else:
            assert [each.id for each in sandbox.app.runs(**{name: value})] == expected
            if name != "limit":
                selection = sandbox.app.select(**{name: value})
                assert (selection.count(), is_time(selection.before)) == (len(expected), True)
        # As text, a value may mean something that it does not in Python, as "5" does.
        status, output = cli("runs", f"--{name}={text}")
        answer = olga.get("/api/runs", params={name: text})
        assert (status in (0, 2), answer.status_code in (200, 422)) == (True, True), name
        if expected is not None:
            assert (status, run.id in output) == (0, bool(expected))
            if name != "limit" or 1 <= value <= 1000:
                assert [each["id"] for each in answer.json()] == expected


@pytest.mark.slow
@pytest.mark.databases("sqlite")
@for_any_value
def test_any_other_field_of_a_request_is_answered(sandbox, job, olga, cli, value):
    (run,) = sandbox.app.runs() or [job.start()]
    text = value.isoformat() if isinstance(value, datetime) else str(value)
    fields = dict.fromkeys(("since", "until", "before", "attempt", "done"), text)
    recovery = f'{{"action": "fail", "attempt": {text}}}'
    group = {"job": "remind", "kind": "OSError", "do": "rerun"}
    answers = [
        olga.get("/runs", params={"until": text}),
        olga.get("/failures", params={"hours": text}),
        olga.get("/api/schedules", params={"limit": text}),
        olga.post(f"/api/runs/{run.id}/recover", content=recovery, headers=AS_JSON),
        olga.post("/api/bulk/rerun", json={"filters": {"job": "remind", "before": text}}),
        olga.get("/failures/rerun", params=group | {"since": text, "until": text}),
        submit(olga, "/bulk", do="cancel", run=text, counted_at=text),
        submit(olga, f"/runs/{run.id}/recover", action="fail", **fields),
    ]
    assert [each.url.path for each in answers if each.status_code >= 500] == []
    assert cli("schedules", f"--limit={text}")[0] in (0, 2)
    assert cli("doctor", f"--max-wait={text}", f"--max-hold={text}")[0] in (0, 1, 2)
    assert [(each.id, each.status) for each in sandbox.app.runs()] == [(run.id, "pending")]


AS_JSON = {"Content-Type": "application/json"}
NAMES = (f"job{number}" for number in itertools.count())
DECLARED = ("budget", "grace", "debounce", "backoff", "retries", "concurrency", "max_pending")


@pytest.mark.parametrize("option", [*DECLARED, "priority", "memory", "keep"])
def test_a_declared_option_is_refused_or_its_runs_are_worked(sandbox, option):
    def fail_once(ctx):
        assert ctx.attempt > 1

    accepted = []
    for value in EDGE_NUMBERS:
        with contextlib.suppress(tenure.InvalidArguments):
            given = tenure.Keep(status=value, result=value) if option == "keep" else value
            options = {"name": next(NAMES), "retries": 1, "backoff": 0, option: given}
            accepted.append(sandbox.app.job(fail_once, key=options["name"], **options))
    runs = [job.start() for job in accepted]
    ended = {run.id for run in sandbox.work()}
    waiting = {run.id for run in sandbox.app.runs(status="pending")}
    assert 2 <= len(runs) < len(EDGE_NUMBERS)
    assert ended | waiting == {run.id for run in runs}


def raising(error):
    raise error


IN_A_JOB = {
    "Later": lambda ctx, value: raising(tenure.Later(value)),
    "wait_until": lambda ctx, value: ctx.wait_until("then", value),
    "wait_for": lambda ctx, value: ctx.wait_for("word", timeout=value),
    "progress": lambda ctx, value: ctx.progress(value, value),
    "total": lambda ctx, value: [each.done() for each in ctx.batches("b", [1], total=value)],
    "count": lambda ctx, value: [(b.count(n=value), b.done()) for b in ctx.batches("b", [1])],
}


@pytest.mark.parametrize("call", IN_A_JOB)
def test_a_value_that_a_job_passes_is_refused_or_stored(sandbox, olga, call):
    edges = EDGE_TIMES + EDGE_NUMBERS

    @sandbox.app.job(on_interrupt="resume")
    def passing(ctx, index: int):
        with contextlib.suppress(tenure.WaitTimeout):
            try:
                if ctx.attempt == 1:
                    IN_A_JOB[call](ctx, edges[index])
            except (tenure.InvalidArguments, TypeError):
                return "refused"

    passing.start_many({"index": index} for index in range(len(edges)))
    sandbox.work()
    runs = sandbox.app.runs(status=["completed", "pending", "waiting"])
    assert sorted(run.args()["index"] for run in runs) == [*range(len(edges))]
    assert {run.result() for run in runs if run.status == "completed"} >= {"refused"}
    assert [olga.get(path).status_code for path in ("/runs", "/api/runs")] == [200, 200]


@pytest.mark.parametrize("memory", ["0.1", "9" * 400, "99999999TB"])
def test_a_size_that_is_no_number_of_bytes_is_refused(memory):
    with pytest.raises(tenure.InvalidArguments, match="memory"):
        tenure.App().job(lambda ctx: None, memory=memory)
