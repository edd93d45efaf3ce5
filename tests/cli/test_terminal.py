"""Users' text stays text in a terminal."""

import contextlib
import json
import os
import pty
import termios

import pytest

TEXT = "[red]x[/nothing]:smile:\x1b]0;title\x07\x9b2J\x7f\u202e\rforged\nforged"
ESCAPED = r"[red]x[/nothing]:smile:\x1b]0;title\x07\x9b2J\x7f\u202e\rforged"


def assert_inert(output):
    for live in ("\x1b]", "\x07", "\x9b", "\x7f", "\u202e", "\rforged", "\nforged"):
        assert live not in output


@pytest.fixture
def terminal(shell):
    """Runs a command on a terminal, and calls `then` once `on` has appeared."""
    shell.environment |= {"TERM": "xterm-256color", "COLUMNS": "300"}

    def terminal(*args, status=0, on=None, then=None):
        ours, theirs = pty.openpty()
        termios.tcsetwinsize(theirs, (50, 300))
        process = shell.begin(*args, stdout=theirs, stderr=theirs)
        os.close(theirs)
        seen = b""
        with open(ours, "rb", buffering=0) as screen, contextlib.suppress(OSError):
            while data := screen.read(65536):
                seen += data
                if on and on.encode() in seen:
                    on = then()
        assert process.wait(60) == status, seen
        return seen.decode()

    return terminal


def test_run_draws_a_bar_with_the_stage_as_text(terminal, shell):
    go = (shell.folder / "go").touch
    screen = terminal("run", "wait", f"stage={TEXT}", on="3 of 10", then=go)
    assert "━" in screen
    assert ESCAPED in screen
    assert_inert(screen)


def test_no_command_lets_text_take_effect(shell, app, cli):
    failed = app.jobs["fail"].using(owner=TEXT, key=TEXT, queue=TEXT).start(TEXT)
    crashed = app.jobs["fail"].start(TEXT, False)
    echoed = app.jobs["echo"].start(TEXT)
    assert_inert(shell.run("worker", "--until-idle")[1])
    waiting = app.jobs["echo"].using(queue=TEXT).start()

    outputs = [
        cli("pause", TEXT),
        cli("runs"),
        cli("show", failed.id),
        cli("show", crashed.id, "--diagnostics"),
        cli("watch", failed.id, status=1)[1],
        cli("result", failed.id, status=1)[1],
        cli("show", waiting.id),
    ]
    cli("cancel", waiting.id, "--by", TEXT, "--note", TEXT)
    outputs.append(cli("show", waiting.id))
    for output in outputs:
        assert ESCAPED in output
        assert_inert(output)
    assert len(cli("runs").splitlines()) == 5

    for command in (["result"], ["result", "--json"], ["watch"]):
        output = cli(*command, echoed.id)
        assert_inert(output)
        assert json.loads(output)["text"] == TEXT
    assert_inert(cli("runs", "--json"))
    assert_inert(cli("show", TEXT, status=2)[1])


def test_a_file_is_not_poured_into_a_terminal(terminal):
    assert "Redirect" in terminal("result", "123", "--file", "report.bin", status=2)


def test_text_that_the_terminal_cannot_encode_is_escaped(shell, app):
    app.jobs["echo"].using(owner="Zoë 😀").start()
    shell.environment["PYTHONIOENCODING"] = "ascii"
    assert r"Zo\xeb \U0001f600" in shell.run("runs")[0]
