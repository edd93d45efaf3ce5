"""One attempt, top to bottom: enter the middleware, call the job, clean up, and leave again."""

from __future__ import annotations

import contextvars
import inspect
import random
from collections.abc import Mapping, Sequence
from typing import Any

from tenure._attempt.attempt import Attempt, current
from tenure._attempt.journal.journal import Journal
from tenure._attempt.journal.steps import Steps
from tenure._attempt.outcomes import message_of, outcome_of, stop_outcome, with_later_error
from tenure._attempt.stops import AttemptStopped
from tenure._db.connection import StoreConnection
from tenure._model.messages import CleanupBegan
from tenure._model.outcome import AttemptOutcome
from tenure._model.values import codec, stored_json
from tenure._runs import history, tracing
from tenure._runs.registry import Middleware
from tenure._util.logs import warn_sparingly
from tenure._util.text import cleaned
from tenure._util.units import SECOND
from tenure.errors import Failure, InvalidArguments, Later, Misuse

_TRACING = Middleware(tracing.around_attempt, built_in=True)
_COMPLETED = AttemptOutcome("completed")
_WAIT_FOR_NEWER_WORKER = 15 * 60.0


def _middleware_for(attempt: Attempt) -> list[Middleware]:
    """Outermost first."""
    found = [_TRACING] if tracing.is_on() else []
    for each in attempt.runtime.registry.middleware:
        fits = attempt.job.is_async or not each.is_async
        if fits and (each.built_in or attempt.claim.kind == "job"):
            found.append(each)
    return found


class Layer:
    """One middleware, which has been run up to its `yield`."""

    def __init__(self, attempt: Attempt, context: object, middleware: Middleware) -> None:
        self.middleware = middleware
        self._attempt = attempt
        self._is_async = middleware.is_async
        self._generator: Any = middleware.function(context)
        if not self._resume(None):
            raise Misuse(
                f"The middleware {middleware.name} returned without a yield, so the job was not "
                "called. To refuse a run, raise tenure.Failure or tenure.Later."
            )

    def leave(self, error: BaseException | None) -> None:
        """Runs the rest, with `error` raised at the `yield`. Raises only a new exception."""
        frames = error.__traceback__ if error is not None else None
        try:
            if self._resume(error):
                self._call(self._generator.aclose if self._is_async else self._generator.close)
                raise Misuse(f"The middleware {self.middleware.name} yielded twice.")
        except BaseException as raised:
            # Python turns a StopIteration that leaves a generator into a RuntimeError.
            converted = isinstance(error, StopIteration | StopAsyncIteration)
            if raised is not error and not (converted and raised.__cause__ is error):
                raise
        else:
            if error is not None:
                warn_sparingly(
                    "The middleware %s caught a %s and did not raise it again. It still counts.",
                    self.middleware.name,
                    type(error).__name__,
                )
        finally:
            if error is not None:
                error.__traceback__ = frames

    def _resume(self, error: BaseException | None) -> bool:
        """Returns whether the middleware came to a `yield`."""
        generator = self._generator
        try:
            if self._is_async:
                self._call(generator.asend if error is None else generator.athrow, error)
            else:
                self._call(generator.send if error is None else generator.throw, error)
        except (StopIteration, StopAsyncIteration):
            return False
        return True

    def _call(self, function: Any, *args: object) -> None:
        if self._is_async:
            self._attempt.call(function, *args)  # awaits it, and lets a stop cancel it
        else:
            function(*args)


def _leave_for_newer_worker(attempt: Attempt) -> AttemptOutcome | None:
    """Puts back a run with an argument that this code lacks: in a deploy, newer workers have it.

    Returns `None` if all the arguments are known, or if no worker has known them for 15 minutes.
    """
    unknown = attempt.job.arguments.unknown_names(attempt.claim.args or "{}")
    if not unknown:
        return None
    waited = attempt.read(_waited, attempt.run_id)
    if waited >= _WAIT_FOR_NEWER_WORKER:
        return None
    names = ", ".join(f"`{name}`" for name in unknown)
    message = cleaned(f"Left for a worker whose code has the argument {names}.")
    warn_sparingly("Run %s of %s: %s", attempt.run_id, attempt.job.name, message)
    # Jittered, so that this worker's polling does not keep in step with the run's return.
    delay = min(max(waited / 4, 1.0), 30.0) * random.uniform(0.75, 1.25)
    return AttemptOutcome("released", "invalid_arguments", message, delay=delay)


def _waited(db: StoreConnection, run_id: str) -> float:
    """Seconds for which workers have done nothing with the run but put it back for newer code."""
    since = now = db.now()
    for event in reversed(history.details(db, run_id)):
        if event.kind not in ("started", "released"):
            break
        if event.detail == "invalid_arguments":
            since = event.at
    return (now - since) / SECOND


def execute(attempt: Attempt, context: object, sync_context: type) -> AttemptOutcome:
    """Runs the attempt to its end. For an async job, it is called in a greenlet that can await.

    `context` is the job's first argument, and `sync_context` is its class in a synchronous job.
    """
    current.set(attempt)
    layers: list[Layer] = []
    try:
        try:
            for middleware in _middleware_for(attempt):
                layers.append(Layer(attempt, context, middleware))
            outcome = _call(attempt, context, sync_context)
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


def _call(attempt: Attempt, context: object, sync_context: type) -> AttemptOutcome:
    job = attempt.job
    try:
        attempt.arguments = job.arguments.load(attempt.claim.args or "{}")
    except InvalidArguments as error:
        if left := _leave_for_newer_worker(attempt):
            attempt.error = Later(left.delay or 0)
            return left
        attempt.error = error
        message = message_of(attempt, error)
        if type(error.__cause__) is codec.Unreadable:
            return AttemptOutcome("review", "unreadable_value", message)
        return AttemptOutcome("failed", "invalid_arguments", message)
    args, kwargs = job.arguments.spread(attempt.arguments)
    attempt.raise_if_due()
    for extension in attempt.extensions.values():
        extension.before_job()
    try:
        if job.may_run_own_loop:
            value = _call_decorated(attempt, context, sync_context, args, kwargs)
        else:
            value = attempt.call(job.function, context, *args, **kwargs)
    except Exception as error:
        _job_ended(attempt, error)
        raise
    if stopped := stop_outcome(attempt):
        attempt.error = AttemptStopped(stopped)
        return stopped
    if attempt.extensions:
        _job_ended(attempt, None)
    if value is None:
        return _COMPLETED
    try:
        return AttemptOutcome("completed", result=job.results.dump(value))
    except stored_json.Unstorable as error:
        message = f"The job returned, but its result {error}."
        attempt.error = Failure(message)
        return AttemptOutcome("failed", "invalid_result", message)


def _job_ended(attempt: Attempt, error: Exception | None) -> None:
    """The journal comes after the features, since they may still write records."""
    for extension in attempt.extensions.values():
        extension.before_end(error)
    if journal := Journal.find(attempt):
        journal.job_ended(error)
    if steps := Steps.find(attempt):
        steps.verify_caught(returned=error is None)


def _call_decorated(
    attempt: Attempt,
    context: object,
    sync_context: type,
    args: Sequence[Any],
    kwargs: Mapping[str, Any],
) -> Any:
    """Calls an async job whose plain decorator may run the coroutine, or may return it.

    A decorator that runs it needs a thread with no event loop, and makes the job a synchronous one.
    So the attempt and its context are synchronous until the call has returned something to await.
    """
    variables = contextvars.copy_context()
    on_thread, async_attempt, async_context = attempt.blocking, type(attempt), type(context)
    attempt.__class__, context.__class__ = Attempt, sync_context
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
    """Lets one middleware finish. An error that it raises replaces the outcome, unless stopped.

    After a stop, or from one of Tenure's own middleware, the error is only added to the trace.
    """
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
    """Calls the deferred functions, and sets `attempt.outcome` for the next middleware to read.

    It is called after the job, and again after each middleware.
    """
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
