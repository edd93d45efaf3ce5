import re

import pytest

from tests.chaos.run import run

pytestmark = [pytest.mark.slow, pytest.mark.timeout(400)]

ONCE = "a tick or a bulk rerun happens once"
REPLAY, UNDONE = "a replay takes the same path, or stops", "what was done is undone"
SAID, LIMITS = "nothing said is lost or doubled", "no window is over a limit"
# For each safeguard: the fault, the work, and the promise and violation that its absence leads to.
SEEN_AT_ONCE = {
    "fence": ("stop_worker", "imports", "only the holder writes", r"wrote the rows \["),
    "key": ("stop_runner", "imports", "one active run per key", "began under .* had ended"),
    "intent": ("kill_runner", "imports", "doubt is a state", r"was called \d+ times"),
    "schedule_lock": ("cut", "ticks", ONCE, r"the tick at \d+ made \d+ runs"),
    "look_for_reruns": ("cut", "failures", ONCE, r"was rerun \d+ times"),
    "caught_errors": ("cut", "checkouts", REPLAY, r"paid by \['card', 'wallet'\]"),
    "order_of_results": ("cut", "races", REPLAY, r"the (fastest|verdict) of \w+ changed"),
    "record_of_a_first": ("cut", "races", REPLAY, r"the choice of \w+ changed"),
    "stop_for_straying": ("deploy", "subscriptions", REPLAY, "paid its fee 2 times"),
    "record_of_a_patch": ("deploy", "subscriptions", REPLAY, r"the patch \d+ of \w+ changed"),
    "undos": ("cut", "orders", UNDONE, r"is failed\. .*'reserve'\], and undid \[\]"),
    "order_of_undos": ("cut", "orders", UNDONE, r"undid \['reserve', 'debit', 'book'\]"),
    "record_of_an_undo": ("kill_runner", "orders", UNDONE, r"undid .*'debit', 'debit'"),
    "order_of_messages": ("cut", "messages", SAID, "came in the order"),
    "new_lineage": ("cut", "messages", SAID, "had the effect keys"),
    "withdrawal": ("cut", "exports", SAID, r"ended up with .*'one', .*'one'"),
    "silence_in_a_replay": ("cut", "exports", SAID, r"ended up with .*'begin', .*'begin'"),
    "count_of_starts": ("cut", "limits", LIMITS, "before the rate had room"),
    "count_of_holders": ("cut", "limits", LIMITS, "were held at once"),
    "throttle": ("cut", "limits", LIMITS, "throttles passed within"),
}
SEEN_AT_THE_END = {
    "wait_for_children": ("trees", "no child outlives its parent", "outlived its parent"),
    "wake_ups": ("trees", "no wake-up is lost", r"still waits, though all of its \d+ children"),
    "follower": ("edits", "no change is missed", r"was edited \d+ times, and its syncs saw [1-9]"),
    "order": ("lines", "a line keeps its order", r"the line \S+ went \["),
    "removal_from_the_inbox": ("messages", SAID, r"\(plain\) was accepted, and came [2-9]"),
    "request_id": ("messages", SAID, r"\(request_id\) was accepted, and came 2"),
    "joining_the_sender": ("messages", SAID, r"\(rolled back\) was refused, and came 1"),
    "passing_on": ("messages", SAID, "completed, and kept the unread message"),
    "commit_with_the_batch": ("exports", "a file has each byte once", "the file of"),
}
IN_CI = ("fence", "key", "intent")
TO_THE_END = {"only": ["cut"], "faults": 10, "pause": 1.5, "seed": 8, "patience": 20}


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
    fault, work, *violation = SEEN_AT_ONCE[safeguard]

    def noticed(violations):
        return shows(violations, *violation)

    options = {"sabotage": safeguard, "only": [fault], "work": [work], "enough": noticed}
    verdict = run(database.url, database.server, tmp_path, faults=1000, seed=8, **options)

    assert noticed(verdict.violations)


@pytest.mark.databases("postgres")
def test_with_every_safeguard_the_checker_reports_none_of_that_at_any_moment(
    database, tmp_path, full_size
):
    only_at(full_size)

    def noticed(violations):
        return any(shows(violations, *violation) for _, _, *violation in SEEN_AT_ONCE.values())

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
    work, *violation = SEEN_AT_THE_END[safeguard]
    options = {"sabotage": safeguard, "work": [work], **TO_THE_END}
    verdict = run(database.url, database.server, tmp_path, **options)

    assert shows(verdict.violations, *violation)


@pytest.mark.databases("postgres")
def test_the_checker_reports_what_a_rekey_passes_over(database, tmp_path, full_size):
    only_at(full_size)

    def noticed(violations):
        return shows(violations, "a rekey leaves nothing behind", "tenure_records.value are plain")

    options = {"only": ["stop_runner"], "work": ["checkouts"], "encrypt": True, "enough": noticed}
    options["sabotage"] = "rekey_of_records"
    verdict = run(database.url, database.server, tmp_path, faults=45, seed=8, **options)

    assert noticed(verdict.violations)


@pytest.mark.databases("postgres")
def test_with_every_safeguard_the_same_run_settles_and_breaks_no_promise(
    database, tmp_path, full_size
):
    only_at(full_size)
    verdict = run(database.url, database.server, tmp_path, **TO_THE_END)

    assert verdict.violations == []
    assert verdict.runs["completed"] > 0
