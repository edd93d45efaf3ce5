"""A lock's name, the key that it stands for, and how a holder or a waiter is described."""

from __future__ import annotations

import json
from dataclasses import dataclass
from typing import Literal

from tenure._util.text import cleaned, digest64
from tenure._util.units import invalid

LockName = str | int | tuple[str | int, str | int]


@dataclass(frozen=True)
class LockKey:
    numbers: tuple[int, ...]
    """One of 64 bits or two of 32: PostgreSQL's two forms, which never block each other."""
    name: str

    def __str__(self) -> str:
        return ",".join(map(str, self.numbers))


@dataclass(frozen=True)
class LockEntry:
    name: str
    state: Literal["held", "waiting"]
    process: str
    age: float | None
    """Seconds in this state, if the server tells."""
    key: str
    session: int | None = None
    """The server's number for the connection."""
    shared: bool = False
    foreign: bool = False
    """Taken by another program, under a key that Tenure has no name for."""
    run_id: str | None = None
    """The run whose job asked for the lock."""


def lock_key(name: LockName) -> LockKey:
    parts = name if isinstance(name, tuple) and len(name) == 2 else (name,)
    if not all(isinstance(p, str | int) and not isinstance(p, bool) and p != "" for p in parts):
        raise invalid("A lock's name", name, "a string that is not empty, an int or a pair of them")
    if isinstance(name, str):
        return LockKey((digest64("lock", name),), cleaned(str.__str__(name)))
    if any(isinstance(part, str) for part in parts):
        text = json.dumps(parts, ensure_ascii=False)
        return LockKey((digest64("lock pair", text),), cleaned(f"({text[1:-1]})"))
    numbers = tuple(int(part) for part in parts)
    bits = 64 // len(numbers)
    if not all(-(2 ** (bits - 1)) <= number < 2 ** (bits - 1) for number in numbers):
        raise invalid("A lock's name", name, f"made of signed {bits}-bit numbers")
    return numbered(*numbers)


def numbered(*numbers: int) -> LockKey:
    return LockKey(numbers, str(numbers if len(numbers) == 2 else numbers[0]))
