"""Every ending against every state of a run."""

from dataclasses import replace
from itertools import product
from typing import get_args

from tenure._model.outcome import (
    UNDONE,
    WORKER_LOST,
    AttemptOutcome,
    Facts,
    Kind,
    decide,
    reconsider,
)

ENDINGS = [
    AttemptOutcome(kind, delay=delay)
    for kind in get_args(Kind)
    for delay in (None, 0.0, 5.0)
    if kind != "undone"
]
FACTS = [
    Facts(on_interrupt=policy, cancel_asked=cancel, in_doubt=doubt, deaths=deaths)
    for policy, cancel, doubt, deaths in product(
        ("resume", "review", "fail"), (False, True), (False, True), range(4)
    )
]
FINAL = {"completed", "failed", "cancelled", "timed_out"}


def test_every_decision_keeps_to_the_state_table():
    for ending, facts in product(ENDINGS, FACTS):
        allowed = {*FINAL, "pending", "waiting", "needs_review"}
        if facts.cancel_asked:
            allowed -= {"pending", "waiting"}
        if facts.in_doubt:
            allowed -= FINAL
        assert decide(ending, facts).status in allowed, (ending, facts)


def test_no_run_ends_before_its_children():
    for ending, facts in product(ENDINGS, FACTS):
        alone, parent = decide(ending, facts), decide(ending, replace(facts, live_children=True))
        if alone.status not in FINAL:
            assert parent == alone
        elif alone.status == "completed" and facts.cancel_asked:
            assert (parent.status, parent.outcome.status) == ("waiting", "cancelled")
        else:
            assert (parent.status, parent.outcome) == ("waiting", alone)


def test_of_the_chosen_ends_only_a_completion_is_overtaken():
    for kind in sorted(FINAL):
        chosen = decide(AttemptOutcome(kind), Facts())
        facts = Facts(live_children=True, outcome=chosen)
        cancelled = decide(AttemptOutcome("cancelled"), facts).outcome
        late = reconsider(facts, late="deadline", satisfied=False)
        if kind == "completed":
            assert (cancelled.status, late.outcome.status) == ("cancelled", "timed_out")
        else:
            assert (cancelled, late) == (chosen, None)


def test_a_lost_run_that_was_asked_to_cancel_is_cancelled_unless_in_doubt():
    for facts in FACTS:
        if facts.cancel_asked:
            expected = "needs_review" if facts.in_doubt else "cancelled"
            assert decide(WORKER_LOST, facts).status == expected


def test_no_run_ends_before_its_undos():
    for ending, facts in product(ENDINGS, FACTS):
        alone, owing = decide(ending, facts), decide(ending, replace(facts, owes_undos=True))
        if alone.status in FINAL - {"completed"}:
            assert (owing.status, owing.outcome.status) == ("pending", alone.status)
        elif alone.reason == "effect_uncertain" and owing != alone:
            assert (owing.status, owing.outcome.status in FINAL) == ("pending", True)
        else:
            assert owing == alone


def test_only_the_last_undo_ends_a_run_that_is_undoing():
    chosen = decide(AttemptOutcome("timed_out", "deadline"), Facts())
    for ending, facts in product(ENDINGS, FACTS):
        facts = replace(facts, undoing=True, owes_undos=True, outcome=chosen)
        decision = decide(ending, facts)
        assert decision.outcome == chosen == decide(UNDONE, facts)
        assert decision.status == "pending" or decision.reason == "undo_failed"
        assert decision.status in ("pending", "needs_review")


def test_the_third_death_in_a_row_needs_review():
    decisions = [decide(WORKER_LOST, Facts(on_interrupt="resume", deaths=n)) for n in range(3)]
    assert [decision.status for decision in decisions] == ["pending", "pending", "needs_review"]
    assert decisions[-1].reason == "crash_loop"


def test_a_retry_without_delay_is_still_a_retry():
    assert decide(AttemptOutcome("error", delay=0.0), Facts()).status == "pending"
    assert decide(AttemptOutcome("error"), Facts()).status == "failed"
