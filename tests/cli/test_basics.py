"""The commands that need no worker, and the exit statuses."""

import dataclasses
import importlib.metadata
import subprocess
import sys

import pytest
import typer

import tenure
from tenure._cli import _build, main
from tests.support import warm
from tests.support.proxy import Proxy
from tests.support.shell import ROOT


def test_help_imports_nothing_heavy():
    command = [sys.executable, "-X", "importtime", "-m", "tenure", "--help"]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "typer" in imported
    assert not imported & {"sqlalchemy", "pydantic", "httpx", "fastapi", "alembic", "psutil"}


def test_importing_leaves_out_what_only_a_runner_needs():
    code = "import sys, tenure; print(*sys.modules)"
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True)
    imported = set(done.stdout.split())
    assert "tenure._api.context" in imported
    assert not imported & {"tenure._attempt.attempt", "tenure._model.messages", "zoneinfo"}
    assert not imported & {"asyncio", "logging", "pathlib", "pydantic_core"}


def test_every_command_and_option_is_in_the_reference(cli):
    reference = (ROOT / "docs/cli.md").read_text()
    commands = list(typer.main.get_command(_build()).commands.items())
    for name, command in commands:
        assert "Usage" in cli(*name.split(), "--help")
        if subcommands := getattr(command, "commands", None):
            commands += [(f"{name} {sub}", found) for sub, found in subcommands.items()]
            continue
        assert f"`{name}" in reference
        for option in (opt for param in command.params for opt in param.opts if opt[0] == "-"):
            assert option in reference


@pytest.mark.fresh
def test_a_runs_life_without_a_worker(database, shell, cli):
    if database.kind != "sqlite":
        assert "`tenure migrate`" in cli("runs", status=69)[1]
    cli("migrate")
    assert cli.json("runs") == []
    out, _ = shell.run("start", "wait", "until=later")
    (id,) = out.split()

    (listed,) = cli.json("runs")
    assert list(listed) == [field.name for field in dataclasses.fields(tenure.Run)]
    assert (listed["id"], listed["status"], listed["key"]) == (id, "pending", "wait:later")
    assert cli("runs").splitlines()[1].split()[:3] == [id, "wait", "pending"]

    cli("pause", "default")
    assert "The queue 'default' is paused. No worker is running." in cli("show", id)
    cli("unpause", "default")
    assert cli.json("show", id)["why"] == "No worker is running."
    assert "pending" in cli("result", id, status=1)[1]

    assert "cancelled" in cli("cancel", id, "--note", "wrong file")
    last = cli.json("show", id)["history"][-1]
    assert (last["status"], last["by"], last["note"]) == ("cancelled", "ana", "wrong file")
    assert cli.json("watch", id, status=1)["status"] == "cancelled"

    (again,) = cli("rerun", id, "--by", "bo").split()
    shown = cli.json("show", again)
    assert (shown["rerun_of"], shown["history"][-1]["by"]) == (id, "bo")
    assert again in cli("rerun", id, status=75)[1]


def test_runs_filters_and_pages(app, cli):
    echo = app.jobs["echo"]
    a, b, c = echo.using(owner="ana").start(), echo.start().cancel(), app.jobs["wait"].start()
    for filters, expected in [
        ([], [c, b, a]),
        (["--job", "echo"], [b, a]),
        (["--status", "cancelled", "--status", "failed"], [b]),
        (["--owner", "ana"], [a]),
        (["--key", "wait:go"], [c]),
        (["--limit", "1", "--before", c.id], [b]),
    ]:
        assert [run["id"] for run in cli.json("runs", *filters)] == [run.id for run in expected]


def test_values_follow_the_annotations(shell, app):
    pairs = ["text=007=[1]", "n=12", "on=2030-01-02", 'tags=["a", "é"]', "self=true"]
    run = shell.json("start", "repeat", *pairs)
    assert run["job"] == "echo"
    assert app.get(run["id"]).args() == {
        "text": "007=[1]",
        "n": 12,
        "on": "2030-01-02",
        "tags": ["a", "é"],
        "self": True,
    }


def test_purge_removes_what_has_expired(app, cli):
    kept = app.jobs["echo"].start().cancel()
    fleeting = app.jobs["fleeting"].start().cancel()
    assert cli.json("purge") == {"purged": 1}
    assert "0 runs" in cli("purge")
    assert app.runs() == [kept]
    assert "purged" in cli("show", fleeting.id, status=2)[1]


@pytest.fixture
def with_app(shell, cli, monkeypatch):
    """Like `cli`, with the app loaded, and forgotten again afterwards."""
    monkeypatch.setattr(sys, "path", list(sys.path))
    monkeypatch.chdir(shell.folder)
    yield cli
    for name in ("jobs", "broken"):
        sys.modules.pop(name, None)


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("frobnicate", "No such command"),
        ("start echo", "-A app.py"),
        ("run echo", "-A app.py"),
        ("worker", "-A app.py"),
        ("-A nothing.py runs", "no file nothing.py"),
        ("-A no_such_module:app runs", "no module 'no_such_module'"),
        ("-A jobs:other runs", "no tenure.App named `other`"),
        ("-A jobs start eccho", "This app has: die, echo,"),
        ("-A jobs start echo hello", "not NAME=VALUE"),
        ("-A jobs start echo n=1 n=2", "twice"),
        ("-A jobs run echo n=many", "n: Input should be a valid integer"),
        ("-A jobs start echo colour=red", "colour"),
        ("-A jobs start fail", "text: Field required"),
        ("-A jobs worker --concurrency 0", "--concurrency"),
        ("-A jobs worker --drain nan", "--drain"),
        ("runs --status done", "needs_review"),
        ("runs --limit -1", "limit"),
        ("show 123", "no run '123'"),
        ("recover 123 retry", "resume"),
        ("resolve 123 charge", "--applied or --not-applied"),
        ("resolve 123 charge --applied --result {", "JSON"),
        ("resolve 123 charge --not-applied --result 1", "goes with --applied"),
    ],
)
def test_bad_usage_exits_2_with_its_cause(with_app, line, cause):
    out, err = with_app(*line.split(), status=2)
    assert out == ""
    assert cause in err
    assert "Traceback" not in err


def test_a_held_key_or_a_full_queue_exits_75(with_app):
    id = with_app("-A", "jobs.py", "start", "wait").strip()
    for command in ("start", "run"):
        assert f"tenure show {id}" in with_app("-A", "jobs.py", command, "wait", status=75)[1]
    with_app("-A", "jobs.py", "start", "fleeting")
    assert "allows 1" in with_app("-A", "jobs.py", "start", "fleeting", status=75)[1]


def test_an_app_that_cannot_be_imported_shows_its_own_line_only(with_app, shell):
    (shell.folder / "broken.py").write_text("key = 'hun' + 'ter2'\nint(f'password={key}')\n")
    _, err = with_app("-A", "broken.py", "runs", status=2)
    assert 'broken.py", line 2' in err
    assert err.count("File ") == 1
    assert "hunter2" not in err


@pytest.mark.databases("postgres", "mysql")
def test_an_unreachable_database_exits_69_and_hides_its_password(database, shell, app):
    app.migrate()
    with Proxy(database.url) as proxy:
        proxy.refuse()
        shell.environment["TENURE_DATABASE_URL"] = proxy.url
        for command in (["runs"], ["start", "echo"], ["worker"]):
            _, err = shell.run(*command, status=69)
            assert "cannot be reached" in err
            assert "Traceback" not in err
            assert app.engine.url.password not in err


@pytest.mark.fresh
def test_a_closed_pipe_is_not_an_error_to_report(shell, app):
    app.jobs["echo"].start_many([{}] * 3000)
    process = shell.begin("runs", "--limit", 3000)
    process.stdout.readline()
    process.stdout.close()
    assert process.stderr.read() == "The app is being imported.\n"


@pytest.mark.parametrize(
    "program", [["-m", "tenure", "runs"], ["-c", "import tenure; tenure.App().stats()"]]
)
def test_making_a_database_that_nobody_named_is_reported(tmp_path, monkeypatch, program):
    monkeypatch.delenv("TENURE_DATABASE_URL", raising=False)
    monkeypatch.delenv("TENURE_APP", raising=False)

    def complaints():
        command = [sys.executable, *program]
        return warm.run(command, cwd=tmp_path, capture_output=True, text=True, check=True).stderr

    assert complaints().count(f"a new, empty tenure.db in {tmp_path}.") == 1
    assert complaints() in ("", "No runs.\n")


def test_the_version_and_the_short_form_of_help(capsys):
    main(["--version"])
    assert capsys.readouterr().out == f"tenure {importlib.metadata.version('tenure')}\n"
    main(["runs", "-h"])
    assert "--status" in capsys.readouterr().out
