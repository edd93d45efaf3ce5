"""How the fork server ends."""

import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.site import PATIENCE


@pytest.mark.parametrize("name", ["SIGCHLD", "SIGTERM"])
def test_a_signal_that_comes_as_it_exits_prints_no_traceback(name):
    program = Path(__file__).parent / "apps" / "late_signal.py"
    ended = subprocess.run(
        [sys.executable, program, name], capture_output=True, text=True, timeout=PATIENCE
    )
    assert (ended.returncode, ended.stdout, ended.stderr) == (0, "exiting with 0\n", "")
