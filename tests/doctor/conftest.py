import json
from types import SimpleNamespace

import pytest

from tenure._cli import main


@pytest.fixture
def command(monkeypatch, capsys):
    """Runs the command line here, knowing nothing but the database's URL."""

    def command(url, *arguments):
        monkeypatch.setenv("TENURE_DATABASE_URL", url)
        monkeypatch.delenv("TENURE_APP", raising=False)
        capsys.readouterr()
        status = 0
        try:
            main(arguments)
        except SystemExit as ended:
            status = ended.code
        output, errors = capsys.readouterr()
        parsed = json.loads(output) if "--json" in arguments else None
        return SimpleNamespace(status=status, output=output, errors=errors, json=parsed)

    return command
