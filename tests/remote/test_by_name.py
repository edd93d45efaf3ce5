"""A process that has not imported a job starts it with its real key, queue and checks."""

import asyncio
import contextlib
import json
import os
import sys
from datetime import date
from decimal import Decimal

import pytest

import tenure
from tenure._features import remote
from tenure._runs import workers
from tenure.testing import Sandbox
from tests.support import warm


@pytest.fixture
def bare(site, monkeypatch):
    """An app with no jobs, on the site's database."""
    monkeypatch.setattr(remote, "_FRESH_FOR", -1)
    with contextlib.closing(tenure.App(site.url)) as app:
        yield app


@pytest.fixture
def jobs(site):
    module = site.load("catalogue.py")
    remote.publish(site.app._runtime, "gone")
    return module


@pytest.mark.contract(slow=True)
def test_a_start_by_name_is_the_same_start_with_no_worker_alive(site, bare):
    jobs = site.load("catalogue.py")
    site.work()
    run = bare.remote("import_day").using(owner="ana").start(shop="7", day="2027-03-01")
    assert (run.key, run.queue, run.owner) == ("7:2027-03-01:full", "imports", "ana")
    with pytest.raises(tenure.AlreadyRunning):
        jobs.import_day.start(7, date(2027, 3, 1))
    renamed = asyncio.run(bare.remote("load").astart(shop=8, day=date(2027, 3, 1)))
    assert renamed.job == "import_day"
    lines = [{"sku": "A", "price": Decimal("1.10")}, {"sku": "B", "price": "2.20"}]
    priced = bare.remote("price").start(lines=lines, note=date(2027, 1, 2))
    site.work()
    assert site.app.get(run.id).result() == [7, date(2027, 3, 1), "full", "s3cret"]
    assert site.app.get(priced.id).result() == [Decimal("3.30"), date(2027, 1, 2)]
    assert site.signals("finished") == ["price"]
    assert site.sql("SELECT keep_status FROM tenure_runs WHERE id = :id", id=run.id) == [(99e6,)]
    assert "s3cret" not in str(site.sql("SELECT * FROM tenure_published_jobs"))


@pytest.mark.parametrize(
    ("name", "arguments", "error", "cause"),
    [
        ("imprt_day", {}, tenure.NotFound, "The published jobs: .*import_day"),
        ("import_day", {"shop": 7}, tenure.InvalidArguments, "day"),
        ("import_day", {"shop": "x", "day": "2027-03-01"}, tenure.InvalidArguments, "shop"),
        ("import_day", {"shop": 7, "day": "2027-03-01", "dya": 1}, tenure.InvalidArguments, "dya"),
        ("price", {"lines": "A"}, tenure.InvalidArguments, "expected array, not string"),
        ("by_function", {"shop": 7}, tenure.InvalidArguments, r"using\(key="),
        ("by_enum", {"colour": "red"}, tenure.InvalidArguments, r"using\(key="),
    ],
)
def test_a_refused_start_records_nothing(jobs, bare, name, arguments, error, cause):
    job = bare.remote(name)
    with pytest.raises(error, match=cause):
        job.start(**arguments)
    assert bare.runs() == []


def test_a_given_key_stands_in_for_a_key_function(jobs, bare):
    assert bare.remote("by_function").using(key="shop:7").start(shop=7).key == "shop:7"
    assert jobs.app.remote("load") is jobs.import_day


def test_a_start_that_would_skip_on_start_is_refused(jobs, bare):
    jobs.app.on_start(lambda start: start.tags.add("checked"))
    remote.publish(jobs.app._runtime, "gone")
    with pytest.raises(tenure.InvalidArguments, match="`on_start` hook"):
        bare.remote("price").start(lines=[])
    bare.on_start(lambda start: start.tags.add("checked"))
    assert bare.remote("price").start(lines=[]).tags == ("checked",)


@pytest.mark.contract
def test_in_a_deploy_the_newest_code_that_a_live_worker_has_decides(site, bare):
    def start_worker(name, queue):
        with contextlib.closing(tenure.App(site.url)) as app:
            app.job(lambda ctx: None, name="sync", queue=queue)
            row = {"id": name, "host": "h", "pid": 1, "jobs": "{}", "queues": "[]"}
            app._runtime.database.write(workers.register, row | {"lease": 10**9, "draining": 0})
            remote.publish(app._runtime, name)

    def stop_worker(name):
        bare._runtime.database.write(workers.remove, name)

    sync = bare.remote("sync")
    start_worker("old1", "old")
    assert sync.start().queue == "old"
    start_worker("new", "new")
    start_worker("old2", "old")  # An old worker that was restarted.
    assert sync.start().queue == "new"
    stop_worker("new")  # The deploy is rolled back.
    assert sync.start().queue == "old"
    stop_worker("old1")
    stop_worker("old2")
    assert sync.start().queue == "old"
    site.load("catalogue.py")
    site.sql("UPDATE tenure_published_jobs SET published_at = published_at - 60000000")
    start_worker("next", "next")
    with bare.engine.connect() as db:
        assert db.exec_driver_sql("SELECT worker FROM tenure_published_jobs").all() == [("next",)]


def test_a_job_of_another_app_can_be_a_child(jobs, site):
    app = tenure.App(site.url)

    @app.job(on_interrupt="resume")
    def parent(ctx):
        ctx.call("day", app.remote("import_day"), shop=7, day="2027-03-01")

    with Sandbox(app, database=site.url) as sandbox:
        run = sandbox.run(parent)
        assert run.status == "waiting"
        assert [child.key for child in run.children()] == ["7:2027-03-01:full"]


def test_the_command_line_needs_no_app_to_start_a_published_job(jobs, site):
    def tenure_command(*words):
        command = [sys.executable, "-m", "tenure", *words]
        env = os.environ | {"TENURE_DATABASE_URL": site.url}
        return warm.run(command, env=env, capture_output=True, text=True, timeout=60)

    started = tenure_command("start", "import_day", "shop=7", "day=2027-03-01", "--json")
    assert json.loads(started.stdout)["key"] == "7:2027-03-01:full", started.stderr
    unknown = tenure_command("start", "nothing")
    assert (unknown.returncode, "import_day" in unknown.stderr) == (2, True)


def test_a_server_without_the_app_offers_the_published_jobs(jobs, bare):
    from fastapi.testclient import TestClient

    from tenure.web import Principal, create_app

    bare._runtime.uses_published_jobs = True
    web = create_app(bare, expose=["load"], authenticate=lambda _: Principal("ana"))
    with TestClient(web) as client:
        arguments = {"args": {"shop": 7, "day": "2027-03-01"}}
        assert client.post("/api/jobs/import_day/runs", json=arguments).json()["queue"] == "imports"
        assert client.post("/api/jobs/price/runs", json={"args": {"lines": []}}).status_code == 403
        assert 'type="date"' in client.get("/start?job=import_day").text
