import asyncio
import json

import pytest

import tenure
from tenure._features.files.storage import Files
from tests.privacy.support import places_with


@pytest.fixture
def family(sandbox):
    app = sandbox.open()
    child = app.job(lambda ctx: "done", name="child")

    @app.job(on_interrupt="resume", name="parent")
    def parent(ctx):
        ctx.call("first", child)
        ctx.wait_for("go")

    return sandbox.run(parent)


def with_file(ctx):
    with ctx.file("letter") as file:
        file.write(b"Dear Ana")
    return "written"


@pytest.mark.contract
def test_active_runs_and_their_children_are_skipped(sandbox, family):
    app, (child,) = sandbox.app, family.children()
    for run in (family, child):
        with pytest.raises(tenure.InvalidTransition, match="waiting"):
            run.erase()
    result = app.select(status=["waiting", "completed"]).erase()
    assert (result.done, result.skipped) == (0, 2)
    family.signal("go")
    sandbox.work()
    asyncio.run(family.aerase(by="olga"))
    assert app.runs() == []
    with pytest.raises(tenure.NotFound):
        family.erase()


@pytest.mark.contract
def test_other_runs_stay_and_no_longer_mention_it(sandbox):
    app, heard = sandbox.open(), []
    job = app.job(with_file)
    job.on_finish(lambda run: heard.append(run.id))
    first = sandbox.run(job)
    second = first.rerun()
    sandbox.work()
    first.erase()
    # The rerun's own hook was given a copy of the rerun's status.
    assert places_with(first.id, app, sandbox.folder) == {"tenure_runs.args"}
    assert second.refresh().open("letter").read() == b"Dear Ana"
    assert sandbox.sql("SELECT count(*) FROM tenure_runs WHERE kind = 'on_finish'") == [(1,)]
    sandbox.advance(86400)
    app.purge()
    assert places_with(first.id, app, sandbox.folder) == set()


def test_on_purge_is_called_first_and_a_failure_erases_nothing(sandbox, apps):
    app, seen = sandbox.open(), []
    job = app.job(with_file)

    @app.on_purge
    def clean_up(run):
        seen.append(run.result())
        if len(seen) < 3:
            raise OSError

    run = sandbox.run(job)
    with pytest.raises(tenure.InvalidTransition, match="has not imported"):
        apps().get(run.id).erase()
    with pytest.raises(tenure.InvalidTransition, match="clean_up raised OSError"):
        run.erase()
    assert app.select(job=job).erase().skipped == 1
    assert app.select(job=job).erase().done == 1
    assert seen == ["written"] * 3


def test_an_erase_that_was_cut_short_can_be_repeated(sandbox, monkeypatch):
    app = sandbox.open()
    run = sandbox.run(app.job(with_file))
    with monkeypatch.context() as patch:
        patch.setattr(Files, "remove", lambda *_: 1 / 0)
        with pytest.raises(tenure.Busy, match="could not be removed"):
            run.erase()
    with pytest.raises(tenure.InvalidTransition, match="expired"):
        run.rerun()
    app.get(run.id).erase()
    assert places_with(run.id, app, sandbox.folder) == set()


def test_the_command(site):
    jobs = site.load("private.py")
    one, _ = (jobs.echo.using(owner="ana").start(text).cancel() for text in "ab")
    active = jobs.echo.using(owner="ana").start("c")
    assert site.cli("erase", one.id).stdout == f"Run {one.id} is erased.\n"
    assert site.cli("erase", active.id).returncode == 2
    assert site.cli("erase", "--owner", "ana", input="n\n").returncode == 1
    partly = site.cli("erase", "--owner", "ana", "--yes", "--json")
    assert (partly.returncode, "were not erased" in partly.stderr) == (1, True)
    result = json.loads(partly.stdout)
    assert (result["done"], result["skipped"]) == (1, 1)
