"""Telling an async job from a synchronous one, through the decorators around it."""

from __future__ import annotations

import inspect
from collections.abc import Callable
from typing import Any

from tenure._client.annotations import signature_of


def is_async(function: Callable[..., Any]) -> bool | None:
    """`None` if only a call can tell.

    That is so for an `async def` under a plain decorator, which may pass the coroutine on or run it
    on an event loop of its own. An annotation on the context settles the question in advance.
    """
    if _makes_coroutine(function):
        return True
    inner = inspect.unwrap(function, stop=_makes_coroutine)
    if not _makes_coroutine(inner):
        return False
    annotations = [each.annotation for each in signature_of(inner).parameters.values()]
    # By name, since a module may import the class for type checking only.
    name = str(getattr(annotations[0], "__name__", annotations[0])) if annotations else ""
    return {"AsyncContext": True, "Context": False}.get(name.rpartition(".")[2])


def _makes_coroutine(function: Callable[..., Any]) -> bool:
    return any(map(inspect.iscoroutinefunction, (function, type(function).__call__)))
