"""`examples/saas`, and the guide whose recipes come from it."""

import contextlib
import re
import shutil
import sys

import httpx
import pytest

import tenure
from tests.support.shell import ROOT, Shell
from tests.support.site import PATIENCE, Worker, until
from tests.support.workspace import free_port
from tests.worker.conftest import collector as collector

EXAMPLE = ROOT / "examples/saas"
TENURE = ("tenure", "-A", "crm.jobs:app")


def test_each_recipe_of_the_guide_is_in_the_example():
    guide = (ROOT / "docs/application.md").read_text()
    recipes = re.findall(r"```python\n# (\S+)\n(.*?)```", guide, re.DOTALL)
    assert len(recipes) == guide.count("```python") > 0
    assert [name for name, code in recipes if code not in (EXAMPLE / name).read_text()] == []


@pytest.fixture
def python(database, tmp_path):
    """Runs a module in a copy of the example."""
    folder = shutil.copytree(EXAMPLE, tmp_path / "saas")
    with Shell(folder, (sys.executable, "-m"), DATABASE_URL=database.url, SENTRY_DSN="") as shell:
        yield shell


@pytest.mark.databases("sqlite")
def test_its_own_tests_pass(python):
    assert "1 passed" in python.run("pytest", "-q")[0]


def test_autogenerate_leaves_tenures_tables_alone(python):
    python.run(*TENURE, "migrate")
    python.run("alembic", "upgrade", "head")
    python.run("alembic", "revision", "--autogenerate", "--rev-id", "next", "-m", "x")
    written = (python.folder / "migrations/versions/next_x.py").read_text()
    assert "    pass\n" in written and "op." not in written


@contextlib.contextmanager
def serving(python, name, *args):
    log, command = python.folder / f"{name}.log", [sys.executable, "-m", *map(str, args)]
    process = Worker(command, log, cwd=python.folder, env=python.environment)
    with contextlib.closing(process):
        yield process


@pytest.mark.slow
def test_a_request_is_followed_into_the_workers_log_and_to_sentry(python, database, collector):
    python.run("alembic", "upgrade", "head")
    python.run(*TENURE, "migrate")
    python.environment |= {
        "SENTRY_DSN": f"https://key@{collector.address}/1",
        "SSL_CERT_FILE": collector.ca_file,
        **collector.env,
    }
    health, port = free_port(), free_port()
    with (
        contextlib.closing(tenure.App(database.url)) as outside,
        serving(python, "web", "uvicorn", "crm.web:api", "--port", port) as web,
        serving(python, "worker", *TENURE, "worker", "--health", health) as worker,
        httpx.Client(trust_env=False, timeout=PATIENCE, headers={"X-Tenant": "acme"}) as http,
    ):

        def imported(request_id):
            headers, url = {"X-Request-Id": request_id}, f"http://127.0.0.1:{port}/imports"
            answer = http.post(url, headers=headers, json=["ana@example.com"] * 2)
            return outside.get(answer.json()["id"]).wait(PATIENCE)

        worker.ready()
        until(lambda: http.get(f"http://127.0.0.1:{health}/ready").status_code == 200)
        until(lambda: "Uvicorn running" in web.log)
        run = imported("r-42")
        assert (run.counts, run.tags) == ({"imported": 1, "duplicates": 1}, ("tenant:acme",))
        assert "INFO [r-42] crm.jobs: Imported upload 1" in worker.log

        with outside.engine.begin() as db:
            db.exec_driver_sql("DROP TABLE contacts")
        assert imported("r-43").status == "failed"
        until(lambda: "ERROR [r-43] tenure.job" in worker.log, what="the failure's log line")
        until(lambda: collector.sentry_events, what="the event")
        assert [event["logger"] for event in collector.sentry_events] == ["tenure.job"]
