"""The rules of a replay: which records it follows, in what order, and when it has strayed."""

from __future__ import annotations

import itertools
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from typing import Literal, NamedTuple

from tenure._util.text import KEY_LIMIT

Kind = Literal[
    "step",
    "once",
    "effect",
    "loop",
    "child",
    "map",
    "signal",
    "message",
    "first",
    "time",
    "join",  # the moment at which the job learnt that children had ended
    "start",  # a plain start
    "stage",
    "patch",
]
State = Literal[
    "done", "open", "in_doubt", "not_applied", "refused", "timed_out", "fatal", "raised"
]
"""A loop is `open` until its source is exhausted, and a child or a wait until it is over.

A child is `refused` for a busy key or a full backlog. A name is `fatal` if its error ended the run.
Each error that the job caught is a `raised` record of its own, beside any other of that name.
"""
Standing = Literal["aside", "disputed", "accepted"]
"""A record is set `aside` if a replay need not ask for it. It is still given to one that does.

It is `disputed` if a replay strayed without asking for it, and `accepted` once a person has
resumed the run all the same. Either lasts until a replay asks for it.
"""

UndoRole = Literal["has_undo", "is_undo"]

UNDO_PREFIX = "tenure:undo:"
"""The record of a call's undo is named with this prefix, and then the call's name."""
EFFECT_NAME_LIMIT = len(UNDO_PREFIX) + KEY_LIMIT

ACTIONS = frozenset({"once", "effect", "loop", "child", "map"})
"""The kinds that change something, and so must not happen again under another name."""
AWAITED = ("signal", "message", "first")
"""The waits for something that may never come, and so can time out."""
WAITS = frozenset({*AWAITED, "time", "join", "child", "map"})
UNFINISHED = frozenset({"open", "in_doubt", "not_applied"})

STRIDE = 2**30
"""The gap between two positions. A record that is made before catching up goes into such a gap."""

_MOST_PARTS = 6
"""A name with more parts is compared only by its prefixes, as its subsets would be too many."""


class Place(NamedTuple):
    """Where a record stands among those of its run."""

    position: int | None = None
    source: str | None = None
    """The digest of the source of the job's module, as it was when the record was made."""
    standing: Standing | None = None
    try_number: int = 0
    """For an error: which try at its name raised it, counted from one."""
    undo_role: UndoRole | None = None


class Record(NamedTuple):
    """Something that an earlier attempt did or learnt."""

    name: str
    kind: Kind
    state: State
    value: str | None = None
    position: int = 0
    source: str | None = None
    standing: Standing | None = None
    try_number: int = 0
    sealed: bool = False
    """It belongs to a committed batch, which no replay passes through."""
    hash: str = ""
    whole: bool = True
    """False if the value was left out of a bulk read."""
    undo_role: UndoRole | None = None


def in_order(records: Iterable[Record]) -> list[Record]:
    """The records that a replay is expected to ask for, oldest first. The last is the *latest*."""
    expected, failed = [], set()
    for record in sorted(records, key=lambda each: each.position, reverse=True):
        if record.state == "raised":
            failed.add(record.name)
        elif record.name in failed:
            continue  # This effect was begun and then raised, so the replay asks for the error.
        if not record.sealed and record.standing != "aside" and record.state != "not_applied":
            expected.append(record)
    # A plain start is never the latest, unless another task was waiting when it was made.
    last = next((at for at, each in enumerate(expected) if each.kind != "start"), len(expected))
    waiting = any(each.kind in WAITS and each.state == "open" for each in expected[last : last + 1])
    return expected[0 if waiting else last :][::-1]


def may_stray(latest: Record, source: str | None) -> bool:
    """Whether to check the replay against its records: after a wait, or a change of code.

    After a mere crash there is no check, since a job may skip work that it can see is done.
    """
    return latest.kind in WAITS or source is None or latest.source != source


def renamed(name: str, renames: Mapping[str, str]) -> str:
    """Today's name for a record. Renames may follow one another, but not in a circle."""
    for _ in renames:
        new = renames.get(name) or ":".join(renames.get(part, part) for part in name.split(":"))
        if new == name:
            break
        name = new
    return name


def former_names(name: str, renames: Mapping[str, str]) -> set[str]:
    """The names that `renames` turn into this one, as a whole or by one of its parts."""
    parts, found = name.split(":"), set()
    for old in renames:
        new = renamed(old, renames)
        found.add(old if new == name else ":".join(old if part == new else part for part in parts))
    return found - {name}


class Unasked:
    """The recorded actions that a replay has not asked for, by name."""

    def __init__(self, expected: Iterable[Record], renames: Mapping[str, str]) -> None:
        self._renames = renames
        self.records = {
            record.name: record
            for record in expected
            if record.standing != "accepted" and (record.kind in ACTIONS or _may_be_once(record))
        }
        self._by_trait: dict[object, list[str]] | None = None

    def discard(self, name: str) -> None:
        self.records.pop(name, None)

    def conflict(self, name: str, kind: Kind) -> Record | None:
        """The oldest record that this new action could be under another name."""
        if self._by_trait is None:
            # Indexed, since a job may begin thousands of actions with thousands unasked.
            self._by_trait = defaultdict(list)
            for old in self.records:
                for trait in _traits(renamed(old, self._renames), "has", "is"):
                    self._by_trait[trait].append(old)
        found = [
            record
            for trait in _traits(name, "is", "has")
            for old in self._by_trait.get(trait, ())
            if (record := self.records.get(old)) and (record.kind != "step" or kind == "once")
        ]
        return min(found, key=lambda record: record.position, default=None)


def _may_be_once(record: Record) -> bool:
    """Formats before 0003 recorded a `once` as a step, and recorded no source."""
    return record.kind == "step" and record.source is None


def _traits(name: str, shorter: str, itself: str) -> Iterator[object]:
    """A recorded name and a new one conflict if they share a trait.

    A name's parts are separated by colons. Two names share a trait if neither has a colon, if one
    is the other with parts left out, or if they have digits and differ in one part that has none.
    The recorded and the new name swap the two labels, so that a whole name matches a subset of the
    other's parts, but two subsets never match.
    """
    parts = tuple(name.split(":"))
    if len(parts) == 1:
        yield "no colon"
    yield itself, parts
    for size in range(1, len(parts)):
        few = len(parts) <= _MOST_PARTS
        for selection in itertools.combinations(parts, size) if few else [parts[:size]]:
            yield shorter, selection
    has_digit = [any(map(str.isdigit, part)) for part in parts]
    for at in range(len(parts) if any(has_digit) else 0):
        if not has_digit[at]:
            yield parts[:at], parts[at + 1 :]


_ABOUT_TO_BEGIN = "The job was about to begin "
_NOT_ASKED = ", but has not asked for its earlier "


def about_to_begin(message: str) -> str | None:
    """What the code asks for now, such as `the effect 'pay'`, if this is a `diverged` message."""
    if not message.startswith(_ABOUT_TO_BEGIN):
        return None
    return message.removeprefix(_ABOUT_TO_BEGIN).partition(_NOT_ASKED)[0]


def diverged(name: str, kind: Kind, record: Record) -> str:
    """The message of a run that has strayed."""
    return (
        f"{_ABOUT_TO_BEGIN}the {kind} {name!r:.200}{_NOT_ASKED}"
        f"{record.kind} {record.name!r:.200}. If that was renamed, give the job `renamed=`. "
        "Resuming the run accepts the difference."
    )
