"""`tenure check` says what new code would do to the runs under way, and changes nothing."""

import asyncio
import contextlib
import json
import threading
from typing import NamedTuple

import pytest
import sqlalchemy as sa

import tenure
from tenure._api.deploy_check import check
from tenure.testing import Sandbox
from tests.support.site import PATIENCE


def dump(app):
    """Every row of every table."""
    tables = sa.MetaData()
    with app.engine.connect() as db:
        tables.reflect(db, resolve_fks=False)
        return {n: sorted(map(repr, db.execute(t.select()))) for n, t in tables.tables.items()}


@pytest.mark.timeout(900)
@pytest.mark.parametrize("flavour", ["sync", "async"])
def test_it_finds_what_a_deploy_would_break(site, flavour, monkeypatch, full_size):
    def load(release):
        monkeypatch.setenv("RELEASE", release)
        return site.load("orders.py", flavour=flavour).app

    each = 250 if full_size else 2
    with Sandbox(old := load("old"), database=site.url) as sandbox:
        ids = {name: [job.start(n).id for n in range(each)] for name, job in old.jobs.items()}
        sandbox.work()
    before = dump(old)

    load("careless")
    done = site.cli("check", "--json", timeout=600)
    report = json.loads(done.stdout)
    assert (done.returncode, report["ok"], report["checked"]) == (1, False, 4 * each)
    assert sorted((g["job"], g["kind"], g["runs"]) for g in report["groups"]) == [
        ("approve", "other_wait", ids["approve"]),
        ("pay", "diverged", ids["pay"]),
        ("quote", "records", ids["quote"]),
    ]
    text = site.cli("check", "--job", "pay", timeout=600).stdout
    assert f"Would stray: {each} runs of pay" in text
    assert all(word in text for word in ("'charge:0'", "'pay:0'", ids["pay"][0], "0 sound"))

    new = load("careful")
    done = site.cli("check", timeout=600)
    summary = f"Checked {4 * each:,} runs: {4 * each:,} sound, 0 at fault, 0 cannot tell.\n"
    assert (done.returncode, done.stdout) == (0, summary)
    assert dump(old) == before

    with Sandbox(new, database=site.url) as sandbox:
        for name, run_ids in ids.items():
            for run_id in run_ids:
                new.get(run_id).signal("accepted" if name == "approve" else "approved")
        assert [run.status for run in sandbox.work()] == ["completed"] * 4 * each
    assert len(site.signals("charges")) == len(set(site.signals("charges"))) == 4 * each


class Deploy:
    """One run that waits under old code, and a new app on the same database."""

    def __init__(self, sandbox):
        self.sandbox, self.old, self.new = sandbox, sandbox.open(), tenure.App(sandbox.url)
        self.called = []
        sandbox.sql("CREATE TABLE seen (n INTEGER)")

    def call(self, *args):
        self.called.append(args)
        return 7

    def begin(self, function=None):
        def usual(ctx, order: int):
            ctx.step("price", lambda: 7)
            ctx.effect("charge", lambda key: None)
            ctx.wait_for("approved")

        job = self.old.job(name="work", on_interrupt="resume")(function or usual)
        return self.sandbox.run(job, 1)

    def verdicts(self, function, name="work", **options):
        self.new.job(name=name, on_interrupt="resume", **options)(function)
        before = dump(self.old)
        report = check(self.new)
        assert (report.checked, self.called) == (1, [])
        assert dump(self.old) == before
        return [(group.kind, group.message) for group in report.groups]


@pytest.fixture
def deploy(sandbox):
    made = Deploy(sandbox)
    with contextlib.closing(made.new):
        yield made


def locked(app):
    with app.lock("ledger"):
        pass


def started_in_a_transaction(app):
    with app.engine.begin() as db:
        app.jobs["other"].using(connection=db).start()


NEW_WORK = {
    "step 'new'": lambda ctx, d: ctx.step("new", d.call),
    "effect 'mail:1'": lambda ctx, d: ctx.effect("mail:1", d.call),
    "'note:1'": lambda ctx, d: ctx.once("note:1", d.call),
    "loop 'rows:1'": lambda ctx, d: [d.call() for _ in ctx.batches("rows:1", [1])],
    "child 'part:1'": lambda ctx, d: ctx.start("part:1", d.new.jobs["other"]),
    "ctx.http": lambda ctx, d: d.call(ctx.http),
    "ctx.subprocess": lambda ctx, d: d.call(ctx.subprocess(["true"])),
    "ctx.file": lambda ctx, d: d.call(ctx.file("export")),
    "takes a lock": lambda ctx, d: locked(d.new),
    "The job": lambda ctx, d: d.new.jobs["other"].start(),
    "writes": lambda ctx, d: ctx.run.cancel(),
    "writes to": lambda ctx, d: started_in_a_transaction(d.new),
}


@pytest.mark.parametrize("said", NEW_WORK)
def test_it_cannot_tell_at_anything_new_and_does_none_of_it(deploy, said):
    deploy.begin()
    deploy.new.job(name="other")(lambda ctx: None)

    def work(ctx, order: int):
        with contextlib.suppress(Exception):
            NEW_WORK[said](ctx, deploy)
        deploy.call()

    ((kind, message),) = deploy.verdicts(work)
    assert (kind, said in message) == ("cannot_tell", True)
    assert check(deploy.new).ok


def test_transactions_are_rolled_back_and_nobody_hears_of_a_commit(deploy):
    deploy.begin()
    counted = []

    def work(ctx, order: int):
        ctx.sleep(3600)
        with ctx.session() as session:
            sa.event.listen(session, "after_commit", deploy.call)
            session.execute(sa.text("INSERT INTO seen VALUES (1)"))
            counted.append(session.scalar(sa.text("SELECT count(*) FROM seen")))
        ctx.step("price", deploy.call)
        ctx.effect("charge", deploy.call)
        ctx.wait_for("approved")

    assert (deploy.verdicts(work), counted) == ([], [1])


def test_no_code_runs_past_the_latest_record(deploy):
    def old(ctx, order: int):
        ctx.step("price", lambda: 7)
        raise tenure.Later(60)

    deploy.old.job(name="work", on_interrupt="resume")(old).start(1)
    deploy.sandbox.work()
    assert deploy.verdicts(lambda ctx, order: deploy.call(ctx.step("price", deploy.call))) == []


def test_the_tasks_of_an_async_job_are_replayed_together(deploy):
    def job(function):
        async def work(ctx, order: int):
            await asyncio.gather(ctx.step("a", function), ctx.effect("b", function))
            async with ctx.transaction() as db:
                await db.execute(sa.text("INSERT INTO seen VALUES (1)"))
            await asyncio.gather(ctx.wait_for("one"), ctx.wait_for("two"))

        return work

    deploy.begin(job(lambda *_: 7))
    assert deploy.verdicts(job(deploy.call)) == []


def other_type(ctx, order: list[str]):
    pass


def other_name(ctx, number: int = 0):
    pass


def other_use(ctx, order: int):
    return ctx.step("price", lambda: None).amount


def no_wait(ctx, order: int):
    ctx.step("price", lambda: None)


@pytest.mark.parametrize(
    ("function", "kind", "said"),
    [
        (other_type, "arguments", "order"),
        (other_name, "arguments", "order"),
        (other_use, "records", "AttributeError: 'int' object has no attribute 'amount'"),
        (no_wait, "cannot_tell", "returns before it asks for the run's latest record"),
    ],
)
def test_it_says_what_no_longer_fits(deploy, function, kind, said):
    deploy.begin()
    ((found, message),) = deploy.verdicts(function)
    assert (found, said in message) == (kind, True)


class Price(NamedTuple):
    cents: int


def test_a_record_whose_class_is_gone_is_named(deploy):
    def work(ctx, order: int):
        ctx.step("price", lambda: Price(7))
        ctx.wait_for("approved")

    deploy.begin(work)
    deploy.sandbox.sql("UPDATE tenure_records SET value = replace(value, 'Price', 'OldPrice')")
    ((kind, message),) = deploy.verdicts(work)
    assert (kind, "OldPrice" in message) == ("records", True)


def test_a_job_is_gone_unless_another_answers_to_its_name(deploy):
    def work(ctx, order: int):
        ctx.wait_for("approved")

    deploy.begin(work)
    assert [kind for kind, _ in deploy.verdicts(work, name="labour")] == ["job_gone"]
    assert (check(deploy.new, "work").ok, check(deploy.new, "labour").checked) == (False, 0)
    with pytest.raises(tenure.NotFound, match="no job 'wrok'"):
        check(deploy.new, "wrok")
    assert deploy.verdicts(work, name="toil", aliases=["work"]) == []
    assert check(deploy.new, "toil").checked == 1


def test_a_run_that_a_worker_holds_is_not_disturbed(deploy):
    in_its_transaction, go_on = threading.Event(), threading.Event()

    def work(ctx, order: int):
        with ctx.transaction() as db:
            db.execute(sa.text("INSERT INTO seen VALUES (1)"))
        ctx.step("price", lambda: 7)
        with ctx.transaction() as db:
            db.execute(sa.text("UPDATE seen SET n = 2"))
            in_its_transaction.set()
            assert go_on.wait(PATIENCE)

    run = deploy.old.job(name="work", on_interrupt="resume")(work).start(1)
    worker = threading.Thread(target=deploy.sandbox.work)
    worker.start()
    try:
        assert in_its_transaction.wait(PATIENCE)
        assert deploy.verdicts(work) == [
            ("cannot_tell", "The job opens a transaction, and a worker holds the run.")
        ]
    finally:
        go_on.set()
        worker.join()
    assert (run.refresh().status, run.refresh().attempt) == ("completed", 1)
    assert deploy.sandbox.sql("SELECT n FROM seen") == [(2,)]


def test_it_does_not_migrate_even_sqlite(tmp_path):
    with contextlib.closing(tenure.App(f"sqlite:///{tmp_path}/new.db")) as app:
        with pytest.raises(tenure.DatabaseUnavailable, match="migrate"):
            check(app)
        assert dump(app) == {}
