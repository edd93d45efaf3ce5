import json
import runpy
import shutil
from pathlib import Path

import pytest

from tenure._cli import main
from tests.support.shell import Shell


@pytest.fixture
def url(request, tmp_path):
    if "database" in request.fixturenames:
        return request.getfixturevalue("database").url
    return f"sqlite:///{tmp_path}/tenure.db"


@pytest.fixture
def shell(tmp_path, url):
    shutil.copy(Path(__file__).with_name("jobs.py"), tmp_path)
    with Shell(tmp_path, TENURE_DATABASE_URL=url, TENURE_APP="jobs.py", LOGNAME="ana") as shell:
        yield shell


@pytest.fixture
def app(shell, url, monkeypatch, capsys):
    monkeypatch.setenv("TENURE_DATABASE_URL", url)
    app = runpy.run_path(str(shell.folder / "jobs.py"))["app"]
    capsys.readouterr()
    yield app
    app.close()


@pytest.fixture
def cli(url, monkeypatch, capsys):
    """Runs a command in this process, from the URL alone, which saves an interpreter's start."""
    monkeypatch.setenv("TENURE_DATABASE_URL", url)
    monkeypatch.setenv("LOGNAME", "ana")
    monkeypatch.delenv("TENURE_APP", raising=False)

    def cli(*args, status=0):
        try:
            main(list(args))
            code = 0
        except SystemExit as ended:
            code = ended.code
        out, err = capsys.readouterr()
        assert code == status, (out, err)
        return (out, err) if status else out

    def as_json(*args, status=0):
        output = cli(*args, "--json", status=status)
        return json.loads(output[0] if status else output)

    cli.json = as_json
    return cli
