"""Which cases run, as pytest itself lists them for a file with each kind of test."""

import os
import re
import sys

import pytest

from tests.support import warm
from tests.support.databases import DEFAULT_KINDS, why_missing
from tests.support.site import ROOT

TESTS = """
import pytest

@pytest.mark.parametrize("number", range(30))
def test_plain(database, number): ...

@pytest.mark.contract
def test_contract(database): ...

@pytest.mark.contract(slow=True)
def test_costly(database): ...

@pytest.mark.parametrize("flavour", ["sync", "async"])
def test_workers(site, flavour): ...

@pytest.mark.slow
def test_slow(database): ...
"""
INSTALLED = {kind for kind in DEFAULT_KINDS if not why_missing(kind)}


@pytest.mark.parametrize(
    ("options", "chosen", "plain", "cases", "contract", "slow"),
    [
        ([], "", {"sqlite"}, 30, INSTALLED, 0),
        (["--slow", "--spread"], "", INSTALLED, 30, INSTALLED, 1),
        (["--every-database"], "", INSTALLED, 30 * len(INSTALLED), INSTALLED, 0),
        ([], "sqlite", {"sqlite"}, 30, {"sqlite"}, 0),
    ],
    ids=["default", "ci", "every", "named"],
)
def test_each_test_gets_its_databases(tmp_path, options, chosen, plain, cases, contract, slow):
    (tmp_path / "test_each.py").write_text(TESTS)
    plugins = [f"-ptests.support.{name}" for name in ("databases", "selection", "site")]
    listed = warm.run(
        [sys.executable, "-m", "pytest", "--collect-only", "-q", *plugins, *options, tmp_path],
        cwd=ROOT,
        env=os.environ
        | {"TENURE_TEST_DATABASES": chosen, "TENURE_TEST_REQUIRE_ALL": "0"}
        | {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"},
        capture_output=True,
        text=True,
        check=True,
    ).stdout

    def kinds(test):
        return [kind for kind in re.findall(rf"{test}\[([a-z]+)", listed) if kind in INSTALLED]

    assert set(kinds("test_plain")) == plain
    assert len(kinds("test_plain")) == cases
    assert set(kinds("test_contract")) == contract
    assert set(kinds("test_costly")) == (contract if options else {"sqlite"})
    assert len(kinds("test_slow")) == slow
    assert ("-sync]" in listed, "-async]" in listed) == (True, bool(slow))
