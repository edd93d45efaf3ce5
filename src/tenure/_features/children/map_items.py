"""Pairing the items of a map's source with the children that the map has started.

A source is read again by each replay, and may then give its items in another order, as a set does
in another process. So each child is stored with the digest of its item, and is found by that.
"""

from __future__ import annotations

from array import array
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping
from itertools import islice
from typing import Any, NamedTuple

from tenure._model.waits import CHILDREN_LIMIT
from tenure._util.units import invalid

_CHECK_EVERY = 500


class Item(NamedTuple):
    arguments: Mapping[str, Any]
    digest: str


class MapItems:
    """One pass through a source. A child's *place* is its number in the order of starting."""

    def __init__(
        self,
        source: Iterable[Mapping[str, Any]],
        digest_of: Callable[[Mapping[str, Any]], str],
        check: Callable[[], None],
    ) -> None:
        self.places = array("I")
        """For each item that has been read, the place that its child has or will have."""
        self._items = (_item(arguments, digest_of) for arguments in source)
        self._check = check
        self._unstarted: deque[Item] = deque()
        """Items without a child that were read on the way to those with one."""

    def match(self, started: int, digests: Iterator[str | None], *, allow_new: bool) -> bool:
        """Reads until each started child has its item. Returns false if one has none.

        `digests` are the children's, by place. Without `allow_new`, any further item is a mismatch
        too. While the source keeps its order, neither items nor digests are held in memory.
        """
        passed_over: dict[str | None, list[int]] = {}
        children, unmatched = enumerate(digests), started
        while unmatched:
            if len(self.places) % _CHECK_EVERY == 0:
                self._check()
            if (item := self._next(may_fail=allow_new)) is None:
                return False
            while item.digest not in passed_over and (child := next(children, None)):
                passed_over.setdefault(child[1], []).append(child[0])
            if places := passed_over.get(item.digest):
                self.places.append(places.pop(0))
                unmatched -= 1
                if not places:
                    del passed_over[item.digest]
            elif allow_new and started + len(self._unstarted) < CHILDREN_LIMIT:
                self.places.append(started + len(self._unstarted))
                self._unstarted.append(item)
            else:
                return False
        return allow_new or self._next(may_fail=False) is None

    def _next(self, *, may_fail: bool) -> Item | None:
        try:
            return next(self._items, None)
        except Exception:
            if may_fail:
                raise
            return None  # The map needs no more items. Its children may have removed the source.

    def take(self, size: int) -> list[Item]:
        """The next items that have no child. They must be started in this order."""
        items = [self._unstarted.popleft() for _ in range(min(size, len(self._unstarted)))]
        more = list(islice(self._items, size - len(items)))
        self.places.extend(range(len(self.places), len(self.places) + len(more)))
        return items + more


def _item(arguments: object, digest_of: Callable[[Mapping[str, Any]], str]) -> Item:
    if not isinstance(arguments, Mapping):
        raise invalid("Each of a map's arguments", type(arguments), "a dict of keywords")
    copy = dict(arguments)  # A generator may yield one dict again and again, changed each time.
    return Item(copy, digest_of(copy))
