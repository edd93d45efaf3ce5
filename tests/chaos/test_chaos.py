import re

import pytest

from tests.chaos.run import run

pytestmark = [pytest.mark.slow, pytest.mark.timeout(400)]

ONCE = "a tick or a bulk rerun happens once"
# For each safeguard: the fault, and the promise and violation that its absence must lead to.
SEEN_AT_ONCE = {
    "fence": ("stop_worker", "only the holder writes", r"wrote the rows \["),
    "key": ("stop_runner", "one active run per key", "began under .* had ended"),
    "intent": ("kill_runner", "doubt is a state", r"was called \d+ times"),
    "schedule_lock": ("cut", ONCE, r"the tick at \d+ made \d+ runs"),
    "look_for_reruns": ("cut", ONCE, r"was rerun \d+ times"),
}
SEEN_AT_THE_END = {
    "wait_for_children": ("no child outlives its parent", "outlived its parent"),
    "wake_ups": ("no wake-up is lost", r"still waits, though all of its \d+ children have ended"),
    "follower": ("no change is missed", r"was edited \d+ times, and its syncs saw [1-9]"),
    "order": ("a line keeps its order", r"the line \S+ went \["),
}
IN_CI = ("fence", "key", "intent")
TO_THE_END = {"only": ["cut"], "faults": 10, "pause": 3, "seed": 8, "patience": 20}


def shows(violations, promise, sign):
    return any(broken == promise and re.search(sign, problem) for broken, problem in violations)


def only_at(full_size):
    if not full_size:
        pytest.skip("This takes up to a minute, so only make test-all runs it.")


@pytest.mark.contract
@pytest.mark.databases("sqlite", "postgres", "mysql", "mariadb")
def test_a_short_fault_run_breaks_no_promise(private_database, tmp_path):
    url, server = private_database.url, private_database.server
    verdict = run(url, server, tmp_path, faults=40, seed=8)

    assert verdict.violations == []
    assert verdict.runs["completed"] > 0
    assert verdict.attempts > verdict.runs["completed"]


@pytest.mark.databases("postgres")
@pytest.mark.parametrize("safeguard", SEEN_AT_ONCE)
def test_the_checker_reports_a_missing_safeguard(database, tmp_path, full_size, safeguard):
    only_at(full_size or safeguard in IN_CI)
    fault, *violation = SEEN_AT_ONCE[safeguard]

    def noticed(violations):
        return shows(violations, *violation)

    options = {"sabotage": safeguard, "only": [fault], "enough": noticed}
    verdict = run(database.url, database.server, tmp_path, faults=1000, seed=8, **options)

    assert noticed(verdict.violations)


@pytest.mark.databases("postgres")
def test_with_every_safeguard_the_checker_reports_none_of_that_at_any_moment(
    database, tmp_path, full_size
):
    only_at(full_size)

    def noticed(violations):
        return any(shows(violations, *violation) for _, *violation in SEEN_AT_ONCE.values())

    options = {"only": [fault for fault, *_ in SEEN_AT_ONCE.values()], "enough": noticed}
    verdict = run(database.url, database.server, tmp_path, faults=120, seed=8, **options)

    assert verdict.violations == []
    assert verdict.faults.total() == 120


@pytest.mark.databases("postgres")
@pytest.mark.parametrize("safeguard", SEEN_AT_THE_END)
def test_the_checker_reports_a_missing_safeguard_once_all_has_settled(
    database, tmp_path, full_size, safeguard
):
    only_at(full_size)
    options = {"sabotage": safeguard, **TO_THE_END}
    verdict = run(database.url, database.server, tmp_path, **options)

    assert shows(verdict.violations, *SEEN_AT_THE_END[safeguard])


@pytest.mark.databases("postgres")
def test_with_every_safeguard_the_same_run_settles_and_breaks_no_promise(
    database, tmp_path, full_size
):
    only_at(full_size)
    verdict = run(database.url, database.server, tmp_path, **TO_THE_END)

    assert verdict.violations == []
    assert verdict.runs["completed"] > 0
