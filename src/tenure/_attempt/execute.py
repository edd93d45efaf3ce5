"""One attempt, top to bottom: enter the middleware, call the job, clean up, and leave again."""

from __future__ import annotations

import contextvars
import inspect
import random
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

from tenure._api.context import BaseContext, Context
from tenure._attempt.attempt import Attempt
from tenure._attempt.current import current
from tenure._attempt.middleware import Layer, middleware_for
from tenure._attempt.outcomes import message_of, outcome_of, stop_outcome, with_later_error
from tenure._attempt.stops import AttemptStopped
from tenure._db.connection import StoreConnection
from tenure._model.messages import CleanupBegan
from tenure._model.outcome import AttemptOutcome
from tenure._model.values import codec, stored_json
from tenure._runs.reading import reads
from tenure._util.logs import warn_sparingly
from tenure._util.text import cleaned
from tenure._util.units import SECOND, stamp
from tenure.errors import Failure, InvalidArguments, Later

if TYPE_CHECKING:
    from tenure._features.children.plain_starts import PlainStarts


# A run with an argument that this code does not know: during a deploy, a newer worker does.


_GIVE_UP_AFTER = 15 * 60.0
_LEFT = "Left for a worker whose code has the argument"


def leave_for_newer_worker(attempt: Attempt) -> AttemptOutcome | None:
    """`None` if all the arguments are known, or no worker has known them for 15 minutes."""
    unknown = attempt.job.arguments.unknown_names(attempt.claim.args or "{}")
    if not unknown:
        return None
    waited = attempt.persist(lambda: attempt.database.read(_waited, attempt.run_id))
    if waited >= _GIVE_UP_AFTER:
        return None
    message = cleaned(f"{_LEFT} {', '.join(f'`{name}`' for name in unknown)}.")
    warn_sparingly("Run %s of %s: %s", attempt.run_id, attempt.job.name, message)
    # Jittered, so that this worker's polling does not keep in step with the run's return.
    delay = min(max(waited / 4, 1.0), 30.0) * random.uniform(0.75, 1.25)
    return AttemptOutcome("released", None, message, delay=delay)


def _waited(db: StoreConnection, run_id: str) -> float:
    """Seconds since the run was first left, with nothing else happening to it since."""
    since = now = db.now()
    for event in reversed(reads.history(db, run_id)):
        if event.kind not in ("started", "released"):
            break
        if (event.note or "").startswith(_LEFT):
            since = stamp(event.at, "at")
    return (now - since) / SECOND


_COMPLETED = AttemptOutcome("completed")


def execute(attempt: Attempt, context: BaseContext) -> AttemptOutcome:
    """Runs the attempt to its end. For an async job, it is called in a greenlet that can await."""
    attempt.new_plain_starts = _new_plain_starts
    current.set(attempt)
    layers: list[Layer] = []
    try:
        try:
            for middleware in middleware_for(attempt):
                layers.append(Layer(attempt, context, middleware))
            outcome = _call(attempt, context)
        except BaseException as error:
            outcome = _failed(attempt, error)
        outcome = _conclude(attempt, outcome)
        while layers:
            outcome = _conclude(attempt, _leave(attempt, layers.pop(), outcome))
        attempt.wait_for_unfinished_work(outcome)
        attempt.close()
        return outcome
    finally:
        attempt.over = True
        current.set(None)


def _new_plain_starts(attempt: Attempt) -> PlainStarts:
    from tenure._features.children.plain_starts import PlainStarts

    return PlainStarts(attempt)


def _call(attempt: Attempt, context: BaseContext) -> AttemptOutcome:
    job = attempt.job
    try:
        attempt.arguments = job.arguments.load(attempt.claim.args or "{}")
    except InvalidArguments as error:
        if left := leave_for_newer_worker(attempt):
            attempt.error = Later(left.delay or 0)
            return left
        attempt.error = error
        message = message_of(attempt, error)
        if type(error.__cause__) is codec.Unreadable:
            return AttemptOutcome("review", "unreadable_value", message)
        return AttemptOutcome("failed", "invalid_arguments", message)
    args, kwargs = job.arguments.spread(attempt.arguments)
    attempt.raise_if_due()
    if attempt.claim.lineage is not None:
        context._children.starter.restart_resumed()
    try:
        if job.may_run_own_loop:
            value = _call_decorated(attempt, context, args, kwargs)
        else:
            value = attempt.call(job.function, context, *args, **kwargs)
    except Exception as error:
        context._job_ended(error)
        raise
    if stopped := stop_outcome(attempt):
        attempt.error = AttemptStopped(stopped)
        return stopped
    if attempt.loop_files is not None:
        attempt.loop_files.publish_all()
    if attempt.journal is not None:
        context._job_ended(None)
    if value is None:
        return _COMPLETED
    try:
        return AttemptOutcome("completed", result=job.results.dump(value))
    except stored_json.Unstorable as error:
        message = f"The job returned, but its result {error}."
        attempt.error = Failure(message)
        return AttemptOutcome("failed", "invalid_result", message)


def _call_decorated(
    attempt: Attempt, context: BaseContext, args: Sequence[Any], kwargs: Mapping[str, Any]
) -> Any:
    """Calls an async job whose plain decorator may run the coroutine, or may return it.

    A decorator that runs it needs a thread with no event loop, and makes the job a synchronous one.
    So the attempt and its context are synchronous until the call has returned something to await.
    """
    variables = contextvars.copy_context()
    on_thread, async_attempt, async_context = attempt.blocking, type(attempt), type(context)
    attempt.__class__, context.__class__ = Attempt, Context
    try:
        value = on_thread(lambda: variables.run(attempt.job.function, context, *args, **kwargs))
    finally:
        attempt.__class__ = async_attempt
        for variable, setting in variables.items():
            variable.set(setting)
    if inspect.isawaitable(value):
        context.__class__ = async_context
    return attempt.call(lambda: value)


def _failed(attempt: Attempt, error: BaseException) -> AttemptOutcome:
    attempt.observer.raised(error)
    attempt.error = error
    return outcome_of(attempt, error)


def _leave(attempt: Attempt, layer: Layer, outcome: AttemptOutcome) -> AttemptOutcome:
    """Lets one middleware finish. What it raises takes the place of the job's outcome."""
    stopped = outcome.kind != "completed" and stop_outcome(attempt) is not None
    try:
        # A deploy or a cancel must not undo a job that has already returned.
        with attempt.postponing_soft_stops():
            # An async job meets a stop as a cancellation, but its middleware is given the `Stop`.
            layer.leave(attempt.stop_behind(attempt.error) or attempt.error)
    except BaseException as error:
        if stopped or layer.middleware.built_in:
            return with_later_error(attempt, outcome, "A middleware", error)
        return _failed(attempt, error)
    return outcome


def _conclude(attempt: Attempt, outcome: AttemptOutcome) -> AttemptOutcome:
    """Follows the job, and each middleware: the next one out may read `attempt.outcome`."""
    if attempt.error is not None and attempt.variables_at_error is None:
        attempt.variables_at_error = contextvars.copy_context()
    attempt.outcome = _clean_up(attempt, outcome) if attempt.deferred else outcome
    return attempt.outcome


def _clean_up(attempt: Attempt, outcome: AttemptOutcome) -> AttemptOutcome:
    """Calls what has been deferred so far."""
    # Sent first, so that the true cause is recorded even if the cleanup has to be killed.
    attempt.host.send(CleanupBegan(attempt.id, outcome))
    attempt.begin_cleanup(attempt.job.grace)
    while attempt.deferred:
        try:
            attempt.call(attempt.deferred.pop())
        except BaseException as error:
            attempt.observer.raised(error)
            outcome = with_later_error(attempt, outcome, "A cleanup", error)
    return outcome
