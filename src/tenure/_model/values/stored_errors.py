"""An exception as text, and back. Nothing is pickled, and nothing is imported to rebuild one."""

from __future__ import annotations

import contextlib
import json
import sys
import weakref
from collections.abc import Iterator
from types import MemberDescriptorType
from typing import Any

import pydantic_core

from tenure._model.values import codec, type_notes
from tenure._model.values.stored_json import Unstorable, compact

_PART_LIMIT = 64_000
"""The most characters of an error's text, of one of its attributes, or of a response's body."""
_DEPTH = 4
"""How far errors within errors are followed: causes, attributes and the members of groups."""

_stand_ins: weakref.WeakSet[type] = weakref.WeakSet()
"""The classes that `_with_text` has made."""


def dump(error: BaseException) -> str:
    return compact(_described(error, _DEPTH))


def load(text: str) -> BaseException:
    return _rebuilt(json.loads(text))


def within(rebuilt: BaseException) -> Iterator[BaseException]:
    """An error that `load` gave, and the errors that were rebuilt as its parts."""
    yield rebuilt
    members = rebuilt.exceptions if isinstance(rebuilt, BaseExceptionGroup) else ()
    for part in (rebuilt.__cause__, *members, *rebuilt.args, *dict(_attributes(rebuilt)).values()):
        if isinstance(part, BaseException):
            yield from within(part)


def _described(error: BaseException, depth: int) -> dict[str, Any]:
    classes = [kind for kind in type(error).__mro__ if issubclass(kind, BaseException)]
    described: dict[str, Any] = {
        "classes": [(kind.__module__, kind.__qualname__) for kind in classes],
        "text": _text(error),
        "args": [_part(each, depth) or codec.dump(_text(each)) for each in error.args],
        "attributes": {
            name: part for name, value in _attributes(error) if (part := _part(value, depth))
        },
    }
    if isinstance(error, BaseExceptionGroup):
        described["members"] = [_described(each, depth - 1) for each in error.exceptions]
    if error.__cause__ is not None and depth > 0:
        described["cause"] = _described(error.__cause__, depth - 1)
    if isinstance(error, pydantic_core.ValidationError):
        problems = [(each["type"], each["msg"], each["loc"]) for each in error.errors()]
        described["validation"] = (error.title, problems)
    if (httpx := sys.modules.get("httpx")) and isinstance(error, httpx.HTTPError):
        described["http"] = _described_exchange(error)
    return described


def _text(value: object) -> str:
    try:
        return str(value)[:_PART_LIMIT]
    except Exception:
        return ""


def _attributes(error: BaseException) -> Iterator[tuple[str, Any]]:
    """The error's attributes, including those in slots, such as an `OSError`'s `errno`."""
    for kind in type(error).__mro__:
        for name, member in vars(kind).items():
            is_slot = isinstance(member, MemberDescriptorType) and not name.startswith("__")
            if is_slot and (value := getattr(error, name, None)) is not None:
                yield name, value
    yield from vars(error).items()


def _part(value: object, depth: int) -> Any:
    """A value's stored text, an error's description, or `None` for what cannot be kept."""
    if isinstance(value, BaseException):
        return _described(value, depth - 1) if depth > 0 else None
    try:
        return codec.dump(value, _PART_LIMIT)
    except Unstorable:
        return None


def _described_exchange(error: Any) -> dict[str, Any]:
    """The request's headers and the response's cookies are left out: they hold credentials."""
    exchange: dict[str, Any] = {}
    # httpx raises a RuntimeError for a request that is not set, and for a body that is not read.
    with contextlib.suppress(RuntimeError, AttributeError):
        url = error.request.url.copy_with(username=None, password=None)
        exchange["request"] = (error.request.method, str(url))
    with contextlib.suppress(RuntimeError, AttributeError):
        response, left_out = error.response, ("set-cookie", "content-encoding", "content-length")
        headers = [each for each in response.headers.multi_items() if each[0] not in left_out]
        exchange |= {"status": response.status_code, "headers": headers}
        exchange["body"] = codec.dump(response.content[:_PART_LIMIT])
    return exchange


def _rebuilt(described: dict[str, Any]) -> BaseException:
    loaded = filter(None, (_loaded_class(*name) for name in described["classes"]))
    for kind in loaded:
        # The last is `BaseException`, which cannot fail.
        with contextlib.suppress(Exception):
            error = _instance(kind, described)
            if _text(error) != described["text"] and "validation" not in described:
                error = _instance(_with_text(kind, described["text"]), described)
            break
    if "cause" in described:
        error.__cause__ = _rebuilt(described["cause"])
    return error


def _instance(kind: Any, described: dict[str, Any]) -> BaseException:
    """Makes the error without calling `__init__`, whose parameters need not match its `args`."""
    error: BaseException
    if kind is pydantic_core.ValidationError:
        title, problems = described["validation"]
        details: Any = [
            {"type": pydantic_core.PydanticCustomError(name, text), "loc": tuple(at), "input": None}
            for name, text, at in problems
        ]
        error = pydantic_core.ValidationError.from_exception_data(title, details)
    elif "members" in described:
        members = [*map(_rebuilt, described["members"])]
        error = BaseExceptionGroup.__new__(kind, _value(described["args"][0]), members)
    else:
        error = next(base for base in kind.__mro__ if base.__module__ == "builtins").__new__(kind)
        error.args = tuple(map(_value, described["args"]))
    for name, part in described["attributes"].items():
        with contextlib.suppress(AttributeError, TypeError, codec.Unreadable):
            object.__setattr__(error, name, _value(part))
    if "http" in described and "httpx" in sys.modules:
        _restore_exchange(error, described["http"])
    return error


def _value(part: Any) -> Any:
    return codec.load(part) if isinstance(part, str) else _rebuilt(part)


def _restore_exchange(error: Any, exchange: dict[str, Any]) -> None:
    httpx = sys.modules["httpx"]
    request = error.request = httpx.Request(*exchange["request"]) if "request" in exchange else None
    if "status" in exchange:
        body = codec.load(exchange["body"]) if "body" in exchange else b""
        headers = [(name.encode(), value.encode()) for name, value in exchange["headers"]]
        error.response = httpx.Response(
            exchange["status"], headers=headers, content=body, request=request
        )


def _with_text(kind: type, text: str) -> type:
    """A subclass with a fixed text, for a class whose `__str__` needs data that was not stored."""
    members = {"__module__": kind.__module__, "__qualname__": kind.__qualname__}
    stand_in = type(kind.__name__, (kind,), members | {"__str__": lambda _: text})
    _stand_ins.add(stand_in)
    return stand_in


def _loaded_class(module: str, qualname: str) -> type | None:
    found = type_notes.attribute(module, qualname)
    if isinstance(found, type) and issubclass(found, BaseException):
        return found
    # A class that a function made has no such path. Of several with its name, the newest is taken.
    named = reversed([*type_notes.subclasses(BaseException, qualname)])
    return next((k for k in named if k.__module__ == module and k not in _stand_ins), None)
