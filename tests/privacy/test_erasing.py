import asyncio
import contextlib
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
    assert places_with(first.id, app, sandbox.folder) == set()
    assert second.refresh().open("letter").read() == b"Dear Ana"
    assert sandbox.sql("SELECT count(*) FROM tenure_runs WHERE kind = 'on_finish'") == [(1,)]


@pytest.fixture
def chain(sandbox):
    """Three failed runs, each resuming the one before, and the keys that their effect was given."""
    app, keys = sandbox.open(), []
    good = app.job(lambda ctx: "done", name="good")

    @app.job(on_interrupt="resume")
    def bad(ctx):
        raise tenure.Failure("Not yet")

    def pay(key):
        keys.append(key)
        raise tenure.NotApplied

    @app.job(on_interrupt="resume")
    def parent(ctx):
        ctx.step("write", lambda: with_file(ctx))
        ctx.call("good", good)
        with contextlib.suppress(tenure.NotApplied):
            ctx.effect("pay", pay)
        ctx.call("bad", bad)

    parent.on_finish(lambda run: None)
    made = [sandbox.run(parent)]
    for _ in range(2):
        made.append(made[-1].rerun(resume=True))
        sandbox.work()
    assert [run.refresh().status for run in made] == ["failed"] * 3
    return made, keys


@pytest.mark.contract
def test_a_chain_of_resumes_forgets_the_id_and_keeps_its_effect_keys(sandbox, chain):
    (first, second, third), keys = chain
    for run in (second, first):
        ids = [run.id, *(child.id for child in run.children())]
        run.erase()
        for run_id in ids:
            assert places_with(run_id, sandbox.app, sandbox.folder) == set()
        if run is second:
            with pytest.raises(tenure.InvalidTransition, match="already resumed"):
                first.rerun(resume=True)
    assert [effect.key for effect in third.refresh().effects()] == keys[:1]
    assert third.open("letter").read() == b"Dear Ana"


def test_an_erased_child_leaves_its_id_with_none_of_its_parents(sandbox, chain):
    for child in chain[0][-1].children():
        child.erase()
        assert places_with(child.id, sandbox.app, sandbox.folder) == set()


def test_a_run_stays_while_the_run_that_resumes_it_needs_its_children(chain):
    last = chain[0][-1]
    last.rerun(resume=True)
    with pytest.raises(tenure.InvalidTransition, match="of the same tree, is pending"):
        last.erase()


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
