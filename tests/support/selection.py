"""A pytest plugin that decides which tests run, and on which of their databases.

A test runs once: on SQLite, or else on the first installed database that its `databases` marker
names. A test that is marked `contract` runs on each of its databases, except in its async flavour.
With `contract(slow=True)` it does so only when the slow tests run, and otherwise runs once.
A test that is marked `slow` is left out, unless its own file is named on the command line.
So is the async flavour of a test that has real workers.

    --slow                     also the slow tests
    --spread                   a test's one database is picked by its name, from all of its own
    --every-database           every test on each of its databases, and at full size
    TENURE_TEST_DATABASES=a,b  every test on each of these
"""

import os
import re
import zlib
from collections import defaultdict

import pytest

from tests.support.databases import kinds_left_out, why_missing

_QUICKEST_FIRST = ("sqlite", "postgres", "mariadb", "mysql", "pgbouncer")


def pytest_addoption(parser):
    for name, effect in {
        "--slow": "also run the tests that are marked slow",
        "--spread": "spread the tests that run once over all the databases",
        "--every-database": "run every test on each of its databases, and at full size",
    }.items():
        parser.addoption(name, action="store_true", help=effect)


def pytest_configure(config):
    config.addinivalue_line("markers", "contract(slow=False): SQL, locking, migrations or fences")
    config.addinivalue_line("markers", "slow: fault runs, installs, browsers or scale")


def pytest_report_header(config):
    return (
        None if config.getoption("--slow") else "slow tests: left out, unless their file is named"
    )


@pytest.fixture
def full_size(pytestconfig):
    """Whether this is `make test-all`, in which a test may take the time for a large case."""
    return pytestconfig.getoption("--every-database")


@pytest.hookimpl(trylast=True)  # After -k and -m, so that the choice is among what they left.
def pytest_collection_modifyitems(config, items):
    left_out = kinds_left_out()
    unwanted = {item for item in items if kind_of(item) in left_out or _too_slow(item)}
    if not (os.environ.get("TENURE_TEST_DATABASES") or config.getoption("--every-database")):
        for test, cases in _run_once(items).items():
            turn = zlib.crc32(test.encode()) if config.getoption("--spread") else 0
            # With none of its databases installed, a case stays to be reported as skipped.
            usable = [case for case in cases if not why_missing(kind_of(case))] or cases
            usable.sort(key=lambda case: _QUICKEST_FIRST.index(kind_of(case)))
            unwanted.update(set(cases) - {usable[turn % len(usable)]})
    config.hook.pytest_deselected(items=[item for item in items if item in unwanted])
    items[:] = [item for item in items if item not in unwanted]


def _run_once(items):
    """The cases of each test that is to run once, by its name without the database."""
    cases = defaultdict(list)
    for item in items:
        if (kind := kind_of(item)) is not None and not _wants_each_database(item):
            test = re.sub(rf"(?<=[\[-]){kind}(?=[-\]])", "", item.nodeid, count=1)
            cases[test].append(item)
    return cases


def _wants_each_database(item):
    contract = item.get_closest_marker("contract")
    if contract is None or _is_async_twin(item):
        return False
    return not contract.kwargs.get("slow") or _has_time(item)


def _too_slow(item):
    on_real_workers = not {"site", "private_site"}.isdisjoint(item.fixturenames)
    slow = item.get_closest_marker("slow") or (on_real_workers and _is_async_twin(item))
    return slow and not _has_time(item)


def _is_async_twin(item):
    return hasattr(item, "callspec") and item.callspec.params.get("flavour") == "async"


def _has_time(item):
    return item.config.getoption("--slow") or item.session.isinitpath(item.path)


def kind_of(item):
    return item.callspec.params.get("database_kind") if hasattr(item, "callspec") else None
