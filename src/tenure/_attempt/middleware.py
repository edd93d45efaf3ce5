"""Driving the middleware around one attempt."""

from __future__ import annotations

from typing import Any

from tenure._api.context import BaseContext
from tenure._attempt.attempt import Attempt
from tenure._model.hidden_runs import is_hidden
from tenure._runs import tracing
from tenure._runs.registry import Middleware
from tenure._util.logs import warn_sparingly
from tenure.errors import Misuse

_TRACING = Middleware(tracing.around_attempt, built_in=True)


def middleware_for(attempt: Attempt) -> list[Middleware]:
    """Outermost first."""
    found = [_TRACING] if tracing.is_on() else []
    for each in attempt.runtime.registry.middleware:
        fits = attempt.job.is_async or not each.is_async
        if fits and (each.built_in or not is_hidden(attempt.claim.job)):
            found.append(each)
    return found


class Layer:
    """One middleware, which has been run up to its `yield`."""

    def __init__(self, attempt: Attempt, context: BaseContext, middleware: Middleware) -> None:
        self.middleware = middleware
        self._attempt = attempt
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

    @property
    def _is_async(self) -> bool:
        return self.middleware.is_async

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
