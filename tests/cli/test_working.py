"""The commands that work runs, or follow and steer runs that a worker has."""

import json
import os
import signal

import psutil
import pytest

from tests.support.proxy import Proxy
from tests.support.site import until


def newest(app, status):
    return until(lambda: app.runs(status=status))[0]


def ctrl_c(process):
    os.killpg(process.pid, signal.SIGINT)


def test_run_works_its_own_run_and_prints_only_json(database, shell, app):
    app.migrate()
    other = app.jobs["echo"].start()
    out, err = shell.run("run", "echo", "text=é", "--json")
    run = json.loads(out)
    assert (run["status"], run["attempt"], run["result"]["text"]) == ("completed", 1, "é")
    assert "The job is running." in err
    assert other.refresh().status == "pending"


def test_run_says_how_it_ended(shell):
    out, err = shell.run("run", "echo", "n=3")
    assert "The job is running." in out
    assert json.loads(out.splitlines()[-1])["n"] == 3
    assert "completed" in err
    _, err = shell.run("run", "fail", "text=parse", "expected=false", status=1)
    assert "--diagnostics" in err
    assert "hunter2" not in err
    run = shell.json("run", "pay", status=1)
    assert (run["status"], run["result"]) == ("needs_review", None)


def test_ctrl_c_cancels_a_run(shell, app):
    process = shell.begin("run", "wait", "--json")
    run = newest(app, "running")
    ctrl_c(process)
    assert json.loads(shell.finish(process, 1)[0])["status"] == "cancelled"
    assert [event.by for event in run.history() if event.kind == "cancel_requested"] == ["ana"]


def test_a_second_ctrl_c_forces_it(shell, app):
    process = shell.begin("run", "stubborn")
    pid = shell.folder / "pid"
    runner = psutil.Process(int(until(lambda: pid.exists() and pid.read_text())))
    ctrl_c(process)
    run = newest(app, "cancel_requested")
    assert runner.is_running()
    ctrl_c(process)
    shell.finish(process, 1)
    assert run.refresh().status == "cancelled"
    assert not runner.is_running()


def test_run_says_why_it_waits_and_ctrl_c_cancels_that_too(shell, app):
    app.pause("default")
    process = shell.begin("run", "echo")
    assert next(line for line in process.stderr if "paused" in line).endswith("is paused.\n")
    ctrl_c(process)
    shell.finish(process, 1)
    assert [(run.status, run.attempt) for run in app.runs()] == [("cancelled", 0)]


def test_sigterm_leaves_a_resumable_run_for_a_worker(shell, app):
    process = shell.begin("run", "wait")
    run = newest(app, "running")
    process.terminate()
    assert "pending" in shell.finish(process, 1)[1]
    (shell.folder / "go").touch()
    shell.run("worker", "--until-idle")
    assert run.refresh().result() == "done"


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT])
def test_one_signal_drains_a_worker_and_a_second_ends_the_drain(shell, app, number):
    stubborn, polite = app.jobs["stubborn"].start(), app.jobs["wait"].start()
    worker = shell.begin("worker", "--drain", 600)
    until(lambda: polite.refresh().stage and (shell.folder / "pid").exists())
    os.killpg(worker.pid, number)
    until(lambda: polite.refresh().status == "pending")
    assert stubborn.refresh().status == "running"
    os.killpg(worker.pid, number)
    shell.finish(worker)
    assert stubborn.refresh().status == "needs_review"


def test_an_operator_steers_runs_from_the_url_alone(shell, app, cli):
    shell.begin("worker", "--queue", "default", "--concurrency", 2)
    died, paying, report = (app.jobs[name].start() for name in ("die", "pay", "report"))
    crashed = app.jobs["fail"].start("parse", False)

    assert cli.json("watch", died.id, status=1)["status"] == "needs_review"
    assert f"tenure recover {died.id} cancel" in cli("cancel", died.id, status=2)[1]
    cli("recover", died.id, "resume", "--by", "bo", "--note", "the disk was full")
    assert cli("watch", died.id) == '"survived"\n'
    assert "the disk was full" in cli("show", died.id)
    assert "completed" in cli("recover", died.id, "fail", status=2)[1]

    paying.wait(60)
    assert [effect["name"] for effect in cli.json("show", paying.id)["in_doubt"]] == ["charge"]
    assert "Resolve 'charge' first" in cli("recover", paying.id, "resume", status=2)[1]
    cli("resolve", paying.id, "charge", "--not-applied")
    cli("recover", paying.id, "resume")
    assert paying.wait(60).attempt == 2
    assert "charge (key " in cli("show", paying.id)
    cli("resolve", paying.id, "charge", "--applied", "--result", '{"receipt": 7}')
    cli("recover", paying.id, "resume")
    assert cli.json("watch", paying.id)["result"] == {"receipt": 7}
    assert cli.json("result", paying.id) == json.loads(cli("result", paying.id)) == {"receipt": 7}

    assert "Not yet." in cli("watch", report.id, status=1)[1]
    (shell.folder / "mended").touch()
    resumed = cli.json("rerun", report.id, "--resume")["id"]
    cli("watch", resumed)
    assert (shell.folder / "steps").read_text() == "x"
    del shell.environment["TENURE_APP"]
    with (shell.folder / "copy").open("wb") as copy:
        shell.finish(shell.begin("result", resumed, "--file", "report.bin", stdout=copy))
    assert (shell.folder / "copy").read_bytes() == bytes(range(256))
    assert "no file" in cli("result", resumed, "--file", "other", status=2)[1]

    crashed.wait(60)
    assert "ValueError" not in cli("show", crashed.id) + cli("show", crashed.id, "--json")
    for form in ([], ["--json"]):
        details = cli("show", crashed.id, "--diagnostics", *form)
        assert "ValueError: parse" in details
        assert "hunter2" not in details

    stubborn = app.jobs["stubborn"].start()
    until((shell.folder / "pid").exists)
    assert cli.json("cancel", stubborn.id, "--force")["status"] in ("cancel_requested", "cancelled")
    assert stubborn.wait(60).status == "cancelled"


@pytest.mark.databases("postgres")
def test_watch_waits_through_an_outage_and_ctrl_c_leaves_the_run_alone(database, shell, app):
    app.migrate()
    run = app.jobs["echo"].start()
    with Proxy(database.url) as proxy:
        shell.environment["TENURE_DATABASE_URL"] = proxy.url
        watching = shell.begin("watch", run.id)
        assert any("No worker is running." in line for line in watching.stderr)
        proxy.refuse()
        proxy.cut()
        assert any("cannot be reached" in line for line in watching.stderr)
        proxy.resume()
        assert any("No worker is running." in line for line in watching.stderr)
        ctrl_c(watching)
        assert "Traceback" not in shell.finish(watching, 130)[1]
    assert run.refresh().status == "pending"
