"""Finding an app's source, and following changes to it."""

import shutil
from pathlib import Path

import pytest

from tests.support.site import PATIENCE, is_running, until

pytestmark = pytest.mark.databases("sqlite")


@pytest.fixture
def depot(site, monkeypatch):
    """A package in the site's folder, whose `jobs.py` has a relative import."""
    site.load("no_jobs.py")
    monkeypatch.setenv("TENURE_DATABASE_URL", site.url)
    monkeypatch.setenv("PYTHONDONTWRITEBYTECODE", "1")
    site.path = "depot/jobs.py"
    source, ignored = Path(__file__).with_name("apps"), shutil.ignore_patterns("__pycache__")
    return shutil.copytree(source / "depot", site.folder / "depot", ignore=ignored)


@pytest.mark.fresh
def test_a_file_with_relative_imports_is_imported_from_its_package(site, depot):
    done = site.cli("run", "greet")
    assert (done.returncode, done.stdout.strip()) == (0, '"hello"'), done.stderr


@pytest.mark.slow
@pytest.mark.fresh
def test_reload_follows_a_change_and_outlasts_a_mistake(site, depot):
    worker = site.worker("--reload", "--concurrency", 1).ready()
    (depot / "greeting.py").write_text("GREETING = (")
    until(lambda: "SyntaxError" in worker.log and "Waiting for a change" in worker.log)
    (depot / "greeting.py").write_text('GREETING = "hola"')
    run = site.app.get(site.cli("start", "greet").stdout.strip())
    assert run.wait(PATIENCE).result() == "hola"
    tree = worker.tree()
    worker.terminate()
    assert worker.wait() == 0
    until(lambda: not any(is_running(process.pid) for process in tree))
