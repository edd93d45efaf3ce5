"""Each way in which a value is stored keeps its type, for `def` and `async def` jobs."""

import inspect
import json
import os
import subprocess
import sys
from datetime import UTC, date, datetime
from decimal import Decimal
from typing import Annotated
from zoneinfo import ZoneInfo

import pytest
from freezegun import freeze_time
from pydantic import Field, PlainSerializer
from sqlalchemy import text

import tenure
from tenure._api.run import result_json
from tenure._model.values import codec
from tests.support.site import ROOT
from tests.values.shapes import PDF, Charge, Document, Patch, Refund, Sealed, document, seal

VALUE = {1: Decimal("19"), "patch": Patch(name="A"), "scan": PDF, "days": (date(2027, 1, 2),)}


@pytest.fixture(params=["def", "async def"])
def job(request, sandbox):
    """Declares a job of either kind. It is written as a generator, whose `yield` means `await`."""

    def declare(function, **options):
        def plain(*args, **kwargs):
            work, value = function(*args, **kwargs), None
            try:
                while inspect.isgenerator(work):
                    value = work.send(value)
            except StopIteration as end:
                return end.value
            return work

        async def awaiting(*args, **kwargs):
            work, value = function(*args, **kwargs), None
            try:
                while inspect.isgenerator(work):
                    value = await work.send(value)
            except StopIteration as end:
                return end.value
            return work

        made = plain if request.param == "def" else awaiting
        made.__signature__ = inspect.signature(function)
        return sandbox.app.job(name=function.__name__, on_interrupt="resume", **options)(made)

    return declare


def worked(sandbox, run):
    sandbox.work()
    return run.refresh()


def test_records_keep_their_types_in_a_replay(sandbox, job):
    seen = []

    @job
    def echo(ctx, value):
        return value

    @job
    def order(ctx, given):
        price = yield ctx.step("price", lambda: Decimal("19"))
        step = yield ctx.step("step", lambda: VALUE)
        once = yield ctx.once("once", lambda db: VALUE)
        effect = yield ctx.effect("effect", lambda key: VALUE)
        child = yield ctx.call("child", echo, VALUE)
        seen.append([price * 2, given, ctx.meta["value"], step, once, effect, child])
        return (yield ctx.wait_for("go"))

    run = worked(sandbox, order.using(meta={"value": VALUE}).start(VALUE))
    assert worked(sandbox, run.signal("go", VALUE)).result() == VALUE
    assert seen == [[Decimal(38), *[VALUE] * 6]] * 2
    assert run.meta() == {"value": VALUE}
    assert worked(sandbox, run.rerun()).meta() == {"value": VALUE}


def test_a_resolved_effect_gives_its_type(sandbox, job):
    @job
    def charge(ctx):
        return (yield ctx.effect("charge", lambda key: 1 / 0))

    run = sandbox.run(charge).resolve("charge", applied=True, by="ana", result=Decimal("1.10"))
    assert run.effects()[0].result == "1.10"
    assert worked(sandbox, run.recover("resume", by="ana")).result() == Decimal("1.10")


def test_a_cursor_keeps_its_type_over_a_retry(sandbox):
    asked, days = [], [(date(2027, 1, day), day) for day in (1, 2)]

    def after(cursor, size):
        asked.append(cursor)
        if len(asked) == 2:
            raise ConnectionError
        return [day for day in days if cursor is None or day > cursor][:size]

    @sandbox.app.job(retries=1, on_interrupt="resume")
    def walk(ctx):
        for batch in ctx.batches("days", after, size=1, cursor=lambda day: day):
            batch.done()

    assert sandbox.run(walk).status == "completed"
    assert asked == [None, days[0], days[0], days[1]]


def test_a_schedules_arguments_keep_their_types(sandbox, job):
    seen = []

    @job
    def report(ctx, value):
        seen.append(value)

    report.schedule("nightly", cron="0 3 * * *", args={"value": VALUE})
    sandbox.advance(24 * 3600)
    sandbox.work()
    assert seen == [VALUE]


def test_a_wait_converts_plain_json_by_its_type(sandbox, job):
    @job
    def approve(ctx):
        return (yield ctx.wait_for("go", type=Refund))

    assert worked(sandbox, approve.start().signal("go", {"order": "7"})).result() == Refund(7)
    assert worked(sandbox, approve.start().signal("go", Refund(7))).result() == Refund(7)
    for wrong in (Charge(7), {"order": "seven"}):
        run = worked(sandbox, approve.start().signal("go", wrong))
        assert run.status == "failed"
        assert "InvalidArguments: The value of 'go'" in run.diagnostics()[0].trace


def test_a_signal_of_another_type_is_another_signal(sandbox, job):
    @job
    def approve(ctx): ...

    run = approve.start().signal("go", {"a": Charge(7), "b": 1})
    run.signal("go", {"b": 1, "a": Charge(7)})
    with pytest.raises(tenure.InvalidTransition, match="another value"):
        run.signal("go", {"a": Refund(7), "b": 1})


@pytest.mark.contract
def test_keys_bytes_and_fields_without_a_parameter_arrive(sandbox, job):
    @job
    def consume(ctx, fields: dict, scan: Document, raw: bytes) -> tuple[str, Document, bytes]:
        return fields.get(7), scan, raw

    for content in (PDF, b"text"):
        run = sandbox.run(consume, {7: "INV-7"}, document(content), content)
        assert run.result() == ("INV-7", document(content), content)


def test_starts_that_differ_only_in_type_are_not_the_same(sandbox, job):
    seen = []

    def handle(ctx, event: Charge | Refund):
        seen.append(event)

    handle = job(handle, key="order", if_running="follow")
    handle.start(Charge(0))
    first, second = handle.start(Charge(7)), handle.start(Refund(7))
    assert first.id != second.id == handle.start(Refund(7)).id
    sandbox.work()
    assert seen[-1] == Refund(7)
    for one, other in [(Charge(7), Refund(7)), (Refund(7), Charge(7))]:
        once = handle.using(request_id=type(one).__name__)
        assert once.start(one).id == once.start(one).id
        with pytest.raises(tenure.InvalidArguments, match="other arguments"):
            once.start(other)


@pytest.mark.parametrize(
    ("annotation", "arrives"),
    [(Sealed, "4711-pin"), (Annotated[str, PlainSerializer(seal)], seal("4711-pin"))],
)
def test_a_serializer_seals_a_result_as_it_does_an_argument(sandbox, job, annotation, arrives):
    @job
    def vault(ctx, pin: annotation) -> tuple[annotation, object]:
        return "4711-pin", Decimal(1)

    assert sandbox.run(vault, "4711-pin").result() == (arrives, Decimal(1))
    stored = str(sandbox.sql("SELECT r.args, v.* FROM tenure_runs r, tenure_results v"))
    assert (stored.count(seal("4711-pin")), stored.count("4711-pin")) == (2, 0)


def test_a_field_as_a_default_is_a_default_and_a_check(sandbox, job):
    fresh = Field(default_factory=list)

    def buy(ctx, sku: str = Field(), qty: int = Field(3, ge=1), more: list = fresh):
        return sku, qty, more

    buy = job(buy, key="{sku}:{qty}")
    run = sandbox.run(buy, "a")
    assert (run.result(), run.key, run.args()) == (("a", 3, []), "a:3", {"sku": "a"})
    with pytest.raises(tenure.InvalidArguments, match="qty: Input should be greater"):
        buy.start("a", -5)
    with pytest.raises(tenure.InvalidArguments, match="sku: Field required"):
        buy.start()


def test_utc_needs_no_time_zone_data(sandbox, job, monkeypatch):
    @job
    def remind(ctx, at: datetime):
        return at

    run = remind.start(datetime(2027, 1, 2, tzinfo=ZoneInfo("UTC")))
    sandbox.sql("UPDATE tenure_runs SET args = REPLACE(args, 'UTC', 'No/Data')")
    assert worked(sandbox, run).result() == datetime(2027, 1, 2, tzinfo=UTC)


def test_a_process_with_no_time_zone_data_reads_utc_in_silence():
    stored = codec.dump(datetime(2027, 1, 2, tzinfo=ZoneInfo("UTC")))
    script = (
        "import sys; sys.modules['tzdata'] = None; from tenure._model.values import codec;"
        "print(codec.load(sys.argv[1]).isoformat())"
    )
    command, env = [sys.executable, "-c", script, stored], os.environ | {"PYTHONTZPATH": ""}
    done = subprocess.run(command, env=env, cwd=ROOT, capture_output=True, text=True)
    assert (done.stdout, done.stderr) == ("2027-01-02T00:00:00+00:00\n", "")


@pytest.mark.parametrize(("table", "column"), [("runs", "args"), ("records", "value")])
def test_a_missing_class_needs_review_until_it_is_back(sandbox, job, table, column):
    @job
    def settle(ctx, given):
        found = yield ctx.step("find", lambda: Refund(8))
        yield ctx.wait_for("go")
        return given, found

    def rename(old, new):
        sandbox.sql(f"UPDATE tenure_{table} SET {column} = REPLACE({column}, '{old}', '{new}')")

    run = sandbox.run(settle, Refund(7))
    rename("Refund", "Gone")
    run = worked(sandbox, run.signal("go"))
    assert (run.status, run.reason) == ("needs_review", "unreadable_value")
    assert "tests.values.shapes:Gone" in run.message
    rename("Gone", "Refund")
    assert worked(sandbox, run.recover("resume", by="ana")).result() == (Refund(7), Refund(8))


def test_a_caller_is_told_of_a_missing_class_and_imports_nothing(sandbox, job):
    @job
    def settle(ctx):
        return Refund(7)

    @job
    def read(ctx):
        return run.result()

    run = sandbox.run(settle)
    sandbox.sql("UPDATE tenure_results SET value = REPLACE(value, 'tests.values.shapes', 'this')")
    with pytest.raises(tenure.NoResult, match="this:Refund"):
        run.result()
    assert "this" not in sys.modules
    assert json.loads(result_json(run)) == {"order": 7}
    assert sandbox.run(read).reason == "unreadable_value"


def test_a_database_row_is_refused_by_name(sandbox):
    @sandbox.app.job
    def count(ctx):
        ctx.once("count", lambda db: db.execute(text("SELECT 1")).one())

    run = sandbox.run(count)
    assert (run.reason, "'count' holds a Row" in run.message) == ("misuse", True)


def test_a_class_made_in_a_function_is_found():
    class Local(Patch): ...

    assert codec.load(codec.dump([Local(name="A")])) == [Local(name="A")]


def test_a_frozen_time_is_recorded(sandbox, job):
    @job
    def stamp(ctx):
        return (yield ctx.step("now", lambda: (datetime.now(UTC), date.today())))

    with freeze_time("2025-01-02"):
        assert sandbox.run(stamp).result() == (datetime(2025, 1, 2, tzinfo=UTC), date(2025, 1, 2))
