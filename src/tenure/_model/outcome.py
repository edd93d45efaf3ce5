"""What becomes of a run when an attempt ends. Pure rules: the store only applies them."""

from __future__ import annotations

import json
from dataclasses import dataclass, replace
from typing import Literal, NamedTuple, TypeGuard

from tenure._model.states import FINAL, Action, Status
from tenure._model.waits import CHILD_NEEDS_REVIEW, Marker, earliest

DEATHS_LIMIT = 3
HOOK_DEATHS_LIMIT = 20

Kind = Literal[
    "completed",
    "error",  # an exception; `delay` is set if a retry is left
    "failed",
    "later",
    "cancelled",
    "timed_out",
    "review",
    "yielded",
    "interrupted",
    "released",  # claimed, but the job was never called
    "waiting",  # the job asked for something that is not there yet
    "restarted",
    "undone",  # every undo that was owed has been called
]


class AttemptOutcome(NamedTuple):
    """How an attempt ended, as its holder or a recovering worker saw it."""

    kind: Kind
    reason: str | None = None
    message: str | None = None
    result: str | None = None
    delay: float | None = None
    trace: str = ""
    waits: str | None = None
    """What a waiting run waits for: a JSON list of objects, each with a `kind` and an `until`."""
    cause: str | None = None
    """The type of the exception that the job raised and, after a colon, its masked text."""
    error_type: str | None = None
    note: str | None = None
    """The `message` of a waiting run, if the job itself gave it."""
    arguments: str | None = None
    """The arguments with which the run restarts."""


@dataclass(frozen=True, kw_only=True)
class Facts:
    """What the database knows of the run at that moment."""

    on_interrupt: str = "review"
    cancel_asked: bool = False
    in_doubt: bool = False
    deaths: int = 0
    """Deaths in a row since the last checkpoint, not counting this one."""
    hook: bool = False
    live_children: bool = False
    child_under_way: str | None = None
    """The id of one child that has not ended. It is left out while any needs review."""
    outcome: Decision | None = None
    """The end that is already chosen. The run takes it after its children's ends and its undos."""
    owes_undos: bool = False
    """Whether something that has an undo was done, or may have been."""
    undoing: bool = False
    """Whether its children have ended, and its attempts now only call its undos."""


@dataclass(frozen=True)
class Decision:
    status: Status
    event: str
    reason: str | None = None
    message: str | None = None
    delay: float = 0.0
    detail: str | None = None
    """What code needs to know of the event, when it reads the history."""
    waits: str | None = None
    """For a run that is to wait: what wakes it, as in `AttemptOutcome`."""
    note: str | None = None
    outcome: Decision | None = None
    """For a run that must first wait for its children, or call its undos: how it ends then."""
    child_under_way: str | None = None
    """For a run that is to wait: a child that was seen, under the run's lock, not to have ended."""

    @property
    def marker(self) -> Marker:
        return json.loads(self.waits)[0]["kind"] if self.waits else "end"

    def wake_at(self, deadline_at: int | None) -> int | None:
        """When the timer must look at the waiting run, if nothing wakes it sooner."""
        if stops_children(self.outcome):
            return None
        return earliest([deadline_at, *(wait["until"] for wait in json.loads(self.waits or "[]"))])


_GOING_ON = (Status.PENDING, Status.WAITING)
_TIME_UP = {
    "budget": "The run used up its time budget.",
    "stage_budget": "A stage used up its time budget.",
    "deadline": "The run reached its deadline.",
    "not_started": "The run had not begun by its `start_by`.",
}
_CANCELLED = Decision(
    Status.CANCELLED, "cancelled", "cancelled", "Cancelled. What the run had committed stays."
)
_RECOVERIES = {
    "resume": AttemptOutcome("released"),
    "fail": AttemptOutcome(
        "failed", "recovered", "An operator failed the run. What it committed stays."
    ),
    "cancel": AttemptOutcome("cancelled"),
}
_AFTER_UNDOS: dict[str | None, str] = {
    "cancelled": "Cancelled. What had an undo was undone, and the rest stays.",
    "recovered": "An operator failed the run. What had an undo was undone, and the rest stays.",
}
_UNDOS_LEFT = "The run has undos left. Resume it to go on, or fail or cancel it to give them up."
_GIVEN_UP = "An operator ended the run, and gave up the undos that were left."
WOKEN = Decision(Status.PENDING, "woken")
KILLED = "It did not stop within its grace, and was killed."
IN_DOUBT = "An outside effect may or may not have happened. Someone must check, and resolve it."

UNDONE = AttemptOutcome("undone")
MISSING_KEY_DELAY = 1.0
"""Seconds for which a run is put back by a worker that lacks one of its encryption keys."""

WORKER_LOST = AttemptOutcome("interrupted", "worker_lost", "The worker was lost during the run.")


def timed_out(reason: str) -> AttemptOutcome:
    return AttemptOutcome("timed_out", reason, _TIME_UP[reason])


def decide(outcome: AttemptOutcome, facts: Facts) -> Decision:
    """No run takes a final status while a child of its own has not, or while it owes an undo."""
    if facts.undoing:
        return _while_undoing(outcome, facts)
    # An end that is already chosen stands, unless it is a completion.
    decision = facts.outcome if stops_children(facts.outcome) else _decide_alone(outcome, facts)
    if decision.waits:
        return replace(decision, child_under_way=facts.child_under_way)
    if decision.status not in FINAL:
        return decision
    if not facts.live_children:
        return _after_undos(decision, facts)
    if facts.cancel_asked and decision.status == Status.COMPLETED:
        decision = _CANCELLED
    return ending(decision)


def reconsider(facts: Facts, *, late: str | None, satisfied: bool) -> Decision | None:
    """What becomes of a waiting run, or `None` if it goes on waiting.

    `late` is the reason, if its time is up. It is `satisfied` once any of its waits is over.
    """
    if late and not stops_children(facts.outcome):
        return decide(timed_out(late), facts)
    if facts.outcome is not None:
        return None if facts.live_children else _after_undos(facts.outcome, facts)
    return WOKEN if satisfied else None


def recovered(action: Action, facts: Facts, reason: str | None) -> Decision:
    """What a person's decision makes of a run that needs review for this `reason`, or is lost."""
    outcome = _RECOVERIES[action]
    if facts.undoing and reason == "effect_uncertain":
        outcome = _RECOVERIES["resume"]  # No undo has been tried, so there are none to give up.
    elif facts.undoing and action != "resume" and not facts.in_doubt:
        return replace(_ended(outcome), message=_GIVEN_UP)
    return decide(outcome, facts)


def waiting(outcome: AttemptOutcome) -> Decision:
    return Decision(
        Status.WAITING, "waiting", None, outcome.message, waits=outcome.waits, note=outcome.note
    )


def ending(chosen: Decision) -> Decision:
    """The run waits until its children have ended, and then takes the `chosen` end."""
    message = "The job has returned. Waiting for its children to end."
    if stops_children(chosen):
        message = f"Waiting for its children to stop. Then it is {chosen.status}."
    return Decision(Status.WAITING, "waiting", None, message, outcome=chosen)


def naming_review(decision: Decision, descendant: str | None) -> Decision:
    """Adds to a waiting run's message which descendant needs review, if one does."""
    if descendant is None:
        return decision
    message = f"{decision.message} Its descendant {descendant} needs review."
    return replace(decision, reason=CHILD_NEEDS_REVIEW, message=message)


def stops_children(outcome: Decision | None) -> TypeGuard[Decision]:
    return outcome is not None and outcome.status != Status.COMPLETED


def is_late(limit: int | None, now: int) -> bool:
    return limit is not None and limit <= now


def _after_undos(chosen: Decision, facts: Facts) -> Decision:
    """The `chosen` end, or the attempt that must first call the run's undos."""
    if not facts.owes_undos or chosen.status == Status.COMPLETED:
        return chosen
    chosen = replace(chosen, message=_AFTER_UNDOS.get(chosen.reason, chosen.message))
    message = f"Undoing what it did. Then it is {chosen.status}."
    return Decision(Status.PENDING, "undoing", None, message, outcome=chosen)


def _while_undoing(outcome: AttemptOutcome, facts: Facts) -> Decision:
    """Nothing but the last undo ends the run: not a cancel, a deadline or the job's return."""
    chosen, kind = facts.outcome, outcome.kind
    assert chosen is not None
    if kind == "undone":
        return chosen
    if kind == "interrupted":
        decision = _interrupted(outcome, facts)
    elif kind in ("error", "later", "yielded", "released", "review"):
        decision = _ended(outcome)
    else:
        decision = Decision(Status.NEEDS_REVIEW, "needs_review", None, outcome.message)
    if decision.status != Status.PENDING and decision.reason != "effect_uncertain":
        message = f"{decision.message or ''} {_UNDOS_LEFT}".lstrip()
        decision = Decision(Status.NEEDS_REVIEW, "needs_review", "undo_failed", message)
    return replace(decision, outcome=chosen)


def _decide_alone(outcome: AttemptOutcome, facts: Facts) -> Decision:
    """The decision for the run itself, before its children and its undos are considered."""
    decision = _interrupted(outcome, facts) if outcome.kind == "interrupted" else _ended(outcome)
    if facts.cancel_asked and (decision.status in _GOING_ON or outcome.kind == "interrupted"):
        decision = _CANCELLED
    # A run that is cancelled or out of time ends whether its effect happened or not. If it owes
    # undos, the attempt that calls them settles the doubt.
    settled_later = facts.owes_undos and decision.status in (Status.CANCELLED, Status.TIMED_OUT)
    if (
        facts.in_doubt
        and not settled_later
        and decision.status not in _GOING_ON
        and decision.reason != "effect_uncertain"
    ):
        message = f"{decision.message or 'The job returned.'} {IN_DOUBT}"
        return Decision(Status.NEEDS_REVIEW, "needs_review", "effect_uncertain", message)
    return decision


def _ended(outcome: AttemptOutcome) -> Decision:
    kind, reason, message = outcome.kind, outcome.reason, outcome.message
    if kind == "cancelled":
        return replace(_CANCELLED, message=f"{_CANCELLED.message} {message or ''}".rstrip())
    if kind == "waiting":
        return waiting(outcome)
    if kind == "review":
        return Decision(Status.NEEDS_REVIEW, "needs_review", reason, message)
    if kind == "error":
        if outcome.delay is None:
            return Decision(Status.FAILED, "failed", reason, message)
        return Decision(Status.PENDING, "retry", reason, message, outcome.delay)
    if kind == "released":
        # The job was never called, so the reason is the event's, and not the run's.
        return Decision(Status.PENDING, kind, None, message, outcome.delay or 0.0, detail=reason)
    if kind in ("later", "yielded", "restarted"):
        return Decision(Status.PENDING, kind, reason, message, outcome.delay or 0.0)
    return Decision(Status(kind), kind, reason, message)


def _interrupted(outcome: AttemptOutcome, facts: Facts) -> Decision:
    decision = Decision(Status.NEEDS_REVIEW, "interrupted", outcome.reason, outcome.message)
    if facts.on_interrupt == "review":
        return decision
    if facts.on_interrupt == "fail":
        return replace(decision, status=Status.FAILED)
    deaths = facts.deaths + 1
    if deaths < (HOOK_DEATHS_LIMIT if facts.hook else DEATHS_LIMIT):
        return replace(decision, status=Status.PENDING)
    message = f"The run was interrupted {deaths} times in a row without reaching a checkpoint."
    # Nobody sees a hook's run, so nobody would review it.
    status = Status.FAILED if facts.hook else Status.NEEDS_REVIEW
    return Decision(status, "interrupted", "crash_loop", message)
