import json
import os
import signal
import sys
from pathlib import Path

import psutil
import pytest

from tenure._cli import main
from tests.locks.support import everywhere, is_free
from tests.support.proxy import Proxy
from tests.support.site import until

only_sqlite = pytest.mark.databases("sqlite")

STUBBORN = Path(__file__).with_name("scripts") / "stubborn.py"


@pytest.fixture
def locked(spawn):
    return lambda *command, **options: spawn(
        "-m", "tenure", "lock", "report", "--", *command, **options
    )


@pytest.fixture
def stubborn(locked):
    def start(**options):
        process = locked(sys.executable, STUBBORN, **options)
        tree = [psutil.Process(int(pid)) for pid in process.stdout.readline().split()]
        assert len(tree) == 2
        return process, tree

    return start


def alive(process):
    try:
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


@pytest.mark.slow
@everywhere
def test_of_ten_commands_one_runs_and_nine_exit_75(app, script):
    # Forking spares nine imports. The winner waits for our line, so no loser can have waited.
    process = script("ten_commands.py")
    assert [process.stdout.readline() for _ in range(9)] == ["75\n"] * 9
    output, errors = process.communicate("\n")
    assert output == "3\n"
    assert errors.count("'report' is held") == 9
    assert is_free(app, "report")


@everywhere
def test_after_kill_the_lock_is_free_only_once_the_command_is_gone(app, stubborn):
    process, tree = stubborn()
    assert not is_free(app, "report")
    process.kill()
    assert is_free(app, "report", timeout=30)
    assert not any(map(alive, tree))


@only_sqlite
@pytest.mark.parametrize("victim", ["group", "guard"])
def test_the_command_ends_whichever_part_is_killed(app, stubborn, victim):
    process, tree = stubborn(start_new_session=True)
    if victim == "group":
        os.killpg(process.pid, signal.SIGKILL)
    else:
        psutil.Process(process.pid).children()[0].kill()
    assert is_free(app, "report", timeout=30)
    assert not any(map(alive, tree))


@pytest.mark.databases("postgres", "mysql")
def test_losing_the_lock_ends_the_command(app, database, stubborn):
    with Proxy(database.url) as proxy:
        process, tree = stubborn(url=proxy.url)
        proxy.cut()
        assert process.wait() == 69
    assert not any(map(alive, tree))
    assert "'report' was lost" in process.stderr.read()


@only_sqlite
def test_a_signal_reaches_the_command_which_keeps_the_lock_until_it_ends(app, locked):
    trap = "trap 'echo told; read line; exit 9' TERM; sleep 100 & echo $!; wait"
    process = locked("sh", "-c", trap)
    left_behind = psutil.Process(int(process.stdout.readline()))
    process.terminate()
    assert process.stdout.readline() == "told\n"
    assert not is_free(app, "report")
    process.communicate("\n")
    assert process.returncode == 9
    assert not alive(left_behind)


@only_sqlite
def test_a_signal_to_every_process_leaves_the_command_time_to_clean_up(app, locked):
    process = locked("sh", "-c", "trap '' TERM; echo up; read line; exit 9")
    assert process.stdout.readline() == "up\n"
    root = psutil.Process(process.pid)
    for each in (*root.children(recursive=True), root):
        each.terminate()
    assert not is_free(app, "report")
    process.communicate("\n")
    assert process.returncode == 9


@only_sqlite
@pytest.mark.parametrize(
    ("command", "status"),
    [(["true"], 0), (["sh", "-c", "kill -9 $$"], 137), (["no-such-command"], 127), (["/"], 126)],
)
def test_the_status_is_what_a_shell_would_give(locked, command, status):
    assert locked(*command).wait() == status


@only_sqlite
def test_a_waiting_command_is_listed_and_runs_in_its_turn(
    app, spawn, database, monkeypatch, capsys
):
    monkeypatch.setenv("TENURE_DATABASE_URL", database.url)
    name = "night\x1b[2Jly"

    def listed(*options):
        main(["locks", *options])
        return capsys.readouterr().out

    assert listed() == "No locks are held.\n"
    with app.lock(name):
        waiter = spawn("-m", "tenure", "lock", name, "--timeout", "inf", "--", "echo", "--help me")
        until(lambda: "waiting" in listed())
        assert [row.split()[:2] for row in listed().splitlines()[1:]] == [
            ["night\\x1b[2Jly", "held"],
            ["night\\x1b[2Jly", "waiting"],
        ]
        entry = json.loads(listed("--json"))[1]
        assert (entry["name"], entry["process"].split("@")[0]) == (name, str(waiter.pid))
    assert waiter.communicate() == ("--help me\n", "")
