"""What an exception that leaves a job means for its attempt."""

from __future__ import annotations

import traceback

from tenure._attempt.attempt import Attempt
from tenure._attempt.stops import StageStop
from tenure._db.errors import Damaged, MissingKey
from tenure._model import retry
from tenure._model.outcome import AttemptOutcome, timed_out
from tenure._model.values.codec import Unreadable
from tenure._util.logs import warn_sparingly
from tenure._util.text import NAME_LIMIT, cleaned
from tenure.errors import ChildFailed, Failure, Later, Misuse, NotApplied, StageTimeout, WaitTimeout

TRACE_LIMIT = 64_000

_CAUSE_LIMIT = 1_000
_ROUTINE = ("cancelled", "yielded", "waiting", "restarted", "undone")
_LATER = "The job asked to be tried later."
_FINAL = (Misuse, Failure, ChildFailed, WaitTimeout, StageTimeout)
"""The errors that end a run with no retry. In a group, the first kind that is present decides."""


def stop_outcome(attempt: Attempt) -> AttemptOutcome | None:
    """The outcome, if the job was stopped or ran out of time, even though it may have returned."""
    if attempt.first_stop is None and attempt.now() >= attempt.deadline:
        return timed_out(attempt.limit)
    return attempt.first_stop


def outcome_of(attempt: Attempt, error: BaseException) -> AttemptOutcome:
    stop = attempt.stop_behind(error)
    outcome = stop_outcome(attempt)
    if outcome is not None:
        routine = stop is not None and outcome.kind in _ROUTINE
        complete = routine or outcome.trace
        return outcome if complete else outcome._replace(trace=trace_of(attempt, error))
    members = _members(error)
    if len(members) == 1:
        error = members[0]
    if isinstance(stop, StageStop):
        outcome, cause = timed_out("stage_budget"), error
    elif isinstance(error, MissingKey | Damaged):
        outcome, cause = attempt.undecryptable(error), error
    elif Unreadable in (type(error), type(error.__cause__)):
        text = f"A stored value {error}." if isinstance(error, Unreadable) else error
        outcome = AttemptOutcome("review", "unreadable_value", message_of(attempt, text))
        cause = error
    elif final := _final_among(members):
        outcome, cause = _final_outcome(attempt, final), final[0]
    elif all(_asked_delay(each) is not None for each in members):
        longest = max(members, key=lambda each: _asked_delay(each) or 0)
        message = message_of(attempt, getattr(longest, "message", None) or _LATER)
        return AttemptOutcome("later", None, message, delay=_asked_delay(longest))
    else:
        outcome, cause = _error_outcome(attempt, error, members)
    return _with_cause(attempt, outcome._replace(trace=trace_of(attempt, error)), cause)


def ends_the_run(attempt: Attempt, error: BaseException) -> bool:
    """Whether the run is not tried again after this error has left its job."""
    outcome = outcome_of(attempt, error)
    return outcome.kind in ("failed", "timed_out", "error") and outcome.delay is None


def _members(error: BaseException) -> list[BaseException]:
    """The errors in a group and in its groups, or else the error itself."""
    if isinstance(error, BaseExceptionGroup):
        return [member for each in error.exceptions for member in _members(each)]
    return [error]


def _final_among(members: list[BaseException]) -> list[BaseException]:
    """The errors of the first kind in `_FINAL` that is present. They decide how the run ends."""
    kind = next((kind for kind in _FINAL if any(isinstance(e, kind) for e in members)), ())
    return [each for each in members if isinstance(each, kind)]


def _final_outcome(attempt: Attempt, errors: list[BaseException]) -> AttemptOutcome:
    first = errors[0]
    if isinstance(first, StageTimeout):
        return timed_out("stage_budget")
    if isinstance(first, Failure):
        message = message_of(attempt, " ".join(dict.fromkeys(filter(None, map(str, errors)))))
        return AttemptOutcome("failed", "failure", message or "The job failed.")
    if isinstance(first, WaitTimeout):
        return AttemptOutcome("timed_out", "wait_timeout", message_of(attempt, first))
    if isinstance(first, ChildFailed):
        return AttemptOutcome("failed", "child_failed", message_of(attempt, first))
    return AttemptOutcome("failed", "misuse", message_of(attempt, first))


def _asked_delay(error: BaseException) -> float | None:
    """The delay of an error that asks for the run to be put back."""
    if isinstance(error, Later):
        return error.delay
    return error.retry_after if isinstance(error, NotApplied) else None


def _error_outcome(
    attempt: Attempt, error: BaseException, members: list[BaseException]
) -> tuple[AttemptOutcome, BaseException]:
    """An ordinary error's outcome and its cause. A `Later` beside it only delays the retry."""
    real = [each for each in members if _asked_delay(each) is None]
    if len(real) < len(members):
        error = real[0] if len(real) == 1 else BaseExceptionGroup("Several tasks failed.", real)
    if (delay := _retry_delay(attempt, error)) is not None:
        delay = max(delay, *(_asked_delay(each) or 0 for each in members))
    message = f"The job raised an error. An operator can see it under run {attempt.run_id}."
    return AttemptOutcome("error", "error", message, delay=delay), error


def with_later_error(
    attempt: Attempt, outcome: AttemptOutcome, what: str, error: BaseException
) -> AttemptOutcome:
    """Logs, and adds to the trace, an error that comes too late to change the outcome."""
    warn_sparingly(f"{what} of run %s failed (%s).", attempt.run_id, type(error).__name__)
    trace = f"{outcome.trace}\n{what} failed:\n{trace_of(attempt, error)}".lstrip()
    return outcome._replace(trace=cleaned(trace, 2 * TRACE_LIMIT))


def message_of(attempt: Attempt, text: object) -> str:
    return cleaned(attempt.mask_secrets(cleaned(str(text), TRACE_LIMIT)))


def trace_of(attempt: Attempt, error: BaseException) -> str:
    parts = (cleaned(part, TRACE_LIMIT // 4) for part in traceback.format_exception(error))
    return attempt.mask_secrets("".join(parts)[-2 * TRACE_LIMIT :])[-TRACE_LIMIT:]


def _with_cause(attempt: Attempt, outcome: AttemptOutcome, error: BaseException) -> AttemptOutcome:
    kind = type(error)
    name = f"{kind.__module__}.{kind.__qualname__}".removeprefix("builtins.")
    try:
        text = message_of(attempt, error)
    except Exception:
        text = "(its text could not be made)"
    cause = cleaned(f"{name}: {text}" if text else name, _CAUSE_LIMIT)
    return outcome._replace(cause=cause, error_type=cleaned(name)[:NAME_LIMIT])


def _retry_delay(attempt: Attempt, error: BaseException) -> float | None:
    job, failures = attempt.job, attempt.claim.failures + 1
    if failures > job.retries:
        return None
    try:
        if not retry.applies(job.retry_on, error):
            return None
    except Exception as problem:
        _note_failed_option(attempt, "retry_on", problem)
    return backoff_delay(attempt, failures)


def backoff_delay(attempt: Attempt, failures: int) -> float:
    try:
        return retry.delay(attempt.job.backoff, failures)
    except Exception as problem:
        _note_failed_option(attempt, "backoff", problem)
        return retry.delay(1, failures)


def _note_failed_option(attempt: Attempt, option: str, error: Exception) -> None:
    attempt.log.append(f"The {option} function failed:\n{trace_of(attempt, error)}")
    warn_sparingly(
        "The %s function of job %s failed (%s), so the default applies.",
        *(option, attempt.job.name, type(error).__name__),
    )
