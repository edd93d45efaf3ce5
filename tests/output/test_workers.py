"""Output and the live log under real workers, which are killed and frozen."""

import subprocess
import threading
from concurrent.futures import Future

import pytest

from tests.output.support import kept, values
from tests.support.site import PATIENCE, is_running, until

EXPORTED = ["begin", *range(6), "waiting", "end"]
SERVERS = pytest.mark.databases("postgres", "mariadb", "mysql")


def assert_each_once(run, follower):
    heard = follower.result(PATIENCE)
    assert run.refresh().status == "completed"
    assert values(run) == kept(heard) == EXPORTED
    assert [item.withdraws for item in heard if item.withdraws] == [(4, 5)]
    with run.open("rows") as file:
        assert file.read() == bytes(range(6))


def follow(run):
    """On a daemon thread, so that a test which fails does not wait for the run for ever."""
    heard = Future()
    threading.Thread(
        target=lambda: heard.set_result([*run.output(follow=True)]), daemon=True
    ).start()
    return heard


def has_logged(run, text):
    return any(text in found.log for found in run.diagnostics())


@pytest.mark.contract(slow=True)
@pytest.mark.parametrize("flavour", ["sync", pytest.param("async", marks=pytest.mark.slow)])
def test_after_a_kill_each_item_is_there_once(site, flavour):
    run = site.load("talking.py", flavour=flavour, quick=True).export.start()
    follower, old = follow(run), site.worker()
    until(lambda: values(run) == EXPORTED[:5] and has_logged(run, "half way"))
    old.kill()
    site.worker()
    assert_each_once(run, follower)
    assert has_logged(run, "half way")  # The lost worker's log outlives it.


@pytest.mark.contract
@pytest.mark.slow
def test_a_thawed_holder_adds_nothing(site):
    run = site.load("talking.py", flavour="sync", quick=True, lease=2).export.start()
    follower, old = follow(run), site.worker()
    until(lambda: values(run) == EXPORTED[:5])
    processes = [process.pid for process in old.tree()]
    old.freeze()
    site.worker()
    assert_each_once(run, follower)
    before = site.sql("SELECT * FROM tenure_output ORDER BY last_seq")
    site.release("go")
    old.thaw()
    until(lambda: site.signals("left") or not all(map(is_running, processes)))
    assert site.sql("SELECT * FROM tenure_output ORDER BY last_seq") == before


@pytest.mark.contract
@SERVERS
def test_an_item_does_not_wait_for_the_transaction_around_it(site):
    run = site.load("talking.py").in_a_transaction.start()
    site.worker()
    until(lambda: values(run) == ["inside"])
    site.release("go")
    assert (run.wait(PATIENCE).status, values(run)) == ("completed", ["inside"])


@pytest.mark.contract
def test_a_running_attempts_log_is_in_its_diagnostics(site):
    run = site.load("talking.py").greet.start()
    site.worker()
    until(lambda: has_logged(run, "one \N{SNOWMAN}"))
    site.release("go")
    assert run.wait(PATIENCE).status == "completed"
    (found,) = run.diagnostics()
    assert [line.rpartition(": ")[2] for line in found.log.splitlines()] == [
        "one \N{SNOWMAN}",
        "two",
    ]


def test_tenure_run_prints_items_as_they_come_and_keeps_stdout_for_the_result(site):
    site.load("talking.py")
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen(site.command("run", "greet"), cwd=site.folder, **pipes) as process:
        try:
            assert "    hello \\x1b[2J\n" in iter(process.stderr.readline, "")
        finally:
            site.release("go")
        rest = process.stderr.read()
        assert process.stdout.read() == "7\n"
    assert '    {"done": true}\n' in rest
