"""A forked process stands in for a new interpreter."""

import os
import signal
import subprocess
import sys

import pytest

from tests.support import warm

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="Elsewhere nothing is forked.")

SURROUNDINGS = """\
import atexit, os, sys
atexit.register(print, "at exit")
print(__name__, sys.argv, sys.orig_argv, sys.path, os.getcwd(), os.getppid(), os.getpgid(0))
print(sorted(os.environ), os.environ["SET_LATE"], sorted(os.listdir("/proc/self/fd")))
print(input(), sys.stdout.encoding, sys.stdout.write_through, sys.stderr.errors, file=sys.stderr)
sys.exit(3)
"""
IS_WARM = [sys.executable, "-c", "import sys; print('sqlalchemy' in sys.modules)"]


@pytest.fixture
def forking(monkeypatch):
    monkeypatch.setattr(warm, "_allowed", True)


@pytest.mark.parametrize(
    "how",
    [["-m", "show"], ["show.py"], ["-c", SURROUNDINGS], ["-u", "show.py"]],
    ids=["module", "script", "code", "unbuffered"],
)
def test_it_has_the_same_surroundings(forking, tmp_path, monkeypatch, how):
    (tmp_path / "show.py").write_text(SURROUNDINGS.replace("sys.argv", "sys.argv[1:]"))
    monkeypatch.setenv("SET_LATE", "1")
    options = {"cwd": tmp_path, "input": "café\n", "capture_output": True, "text": True}
    options["env"] = os.environ  # without what C libraries have set here
    command = [sys.executable, *how, "word"]
    forked, new = warm.run(command, **options), subprocess.run(command, **options)
    assert (forked.returncode, forked.stdout, forked.stderr) == (3, new.stdout, new.stderr)


def test_it_dies_of_a_signal(forking):
    with warm.Popen([sys.executable, "-c", "input()"], stdin=subprocess.PIPE) as process:
        assert process.poll() is None
        process.terminate()
        assert process.wait() == -signal.SIGTERM


@pytest.mark.parametrize(("variable", "warmed"), [("OTHER", True), ("PYTHONHASHSEED", False)])
def test_a_variable_for_the_interpreter_gets_a_new_one(forking, monkeypatch, variable, warmed):
    monkeypatch.setenv(variable, "1729")
    assert warm.run(IS_WARM, capture_output=True, text=True).stdout == f"{warmed}\n"


@pytest.mark.fresh
def test_so_does_the_marker():
    assert warm.run(IS_WARM, capture_output=True, text=True).stdout == "False\n"
