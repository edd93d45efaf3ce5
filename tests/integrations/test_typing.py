"""What mypy and pyright tell a user about their own file."""

import json
import re
import subprocess
import sys
from pathlib import Path

import pytest

pytestmark = pytest.mark.slow  # Each checker reads all of SQLAlchemy and pydantic.

USER = (Path(__file__).with_name("apps") / "typed.py").read_text()


def test_mypy_finds_exactly_the_marked_mistakes(tmp_path):
    (tmp_path / "user.py").write_text(USER)
    command = [sys.executable, "-m", "mypy", "--strict", "user.py"]
    said = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True).stdout

    lines = enumerate(USER.splitlines(), 1)
    marked = [(str(number), line.split("# ")[1]) for number, line in lines if "# " in line]
    assert re.findall(r"^user.py:(\d+): error: .*\[([\w-]+)\]$", said, re.M) == marked, said


def test_pyright_finds_mistakes_on_exactly_the_marked_lines(tmp_path):
    (tmp_path / "user.py").write_text(USER)
    (tmp_path / "pyrightconfig.json").write_text(json.dumps({"extraPaths": sys.path}))
    command = [sys.executable, "-m", "pyright", "--outputjson", "--pythonpath", sys.executable]
    said = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True).stdout

    found = {each["range"]["start"]["line"] for each in json.loads(said)["generalDiagnostics"]}
    assert found == {number for number, line in enumerate(USER.splitlines()) if "# " in line}, said
