"""How long a failed run waits before its next attempt."""

from __future__ import annotations

import inspect
import random
from collections.abc import Callable
from typing import Any

from tenure._util.units import Duration, invalid, seconds

LONGEST = 3600.0

RetryOn = type[BaseException] | tuple[type[BaseException], ...] | Callable[[Any], object]
Backoff = Duration | Callable[[int], Duration]


def delay(backoff: Backoff, failures: int) -> float:
    """Seconds to wait after the `failures`-th exception."""
    if callable(backoff):
        return seconds(backoff(failures), "the result of backoff")
    doubled = seconds(backoff, "backoff") * 2.0 ** min(failures - 1, 64)
    return min(doubled * random.uniform(1, 1.25), LONGEST)


def checked_retry_on(given: object) -> RetryOn:
    if callable(given) and not isinstance(given, type) and not inspect.iscoroutinefunction(given):
        return given
    kinds = tuple(given) if isinstance(given, tuple | list | set) else (given,)
    if not all(isinstance(kind, type) and issubclass(kind, BaseException) for kind in kinds):
        raise invalid("retry_on", given, "exception types, or a plain function of the exception")
    return kinds


def applies(retry_on: RetryOn | None, error: BaseException) -> bool:
    """Whether `error` may be retried. A group may be if each of its members may."""
    if retry_on is None:
        return True
    if isinstance(retry_on, type | tuple):
        wanted = isinstance(error, retry_on)
    else:
        wanted = bool(retry_on(error))
    if not wanted and isinstance(error, BaseExceptionGroup):
        return all(applies(retry_on, member) for member in error.exceptions)
    return wanted
