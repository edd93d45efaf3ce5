"""The sweep's step for lines: settling new places, and moving a line whose holder is gone."""

from __future__ import annotations

import time
from collections.abc import Sequence

import sqlalchemy as sa

from tenure._db.connection import StoreConnection, built_once, text_param
from tenure._db.database import Database, QueryOptions
from tenure._db.dialects.base import Dialect
from tenure._db.errors import Duplicate
from tenure._db.schema import lines as places
from tenure._db.schema import runs
from tenure._features.keys import lines, settling
from tenure._util.logs import warn_sparingly
from tenure.errors import Busy

PAGE = 500
"""How many places one query reads. It then skips the rest of the last one's line."""
_PAGES = 10
_KEYS_AT_ONCE = 100
_IMPATIENT = QueryOptions(lock_wait=1)
_REST = 3.0


class LineSweep:
    def __init__(self, database: Database) -> None:
        self._database = database
        self._after = {"key_hash": "", "unsettled": ""}
        """By column, the last key that was checked."""
        self._resting: dict[str, float] = {}
        """Keys that met a lock, and until when they are passed over."""

    def run(self) -> int:
        """Returns how many lines it mended. If no key has a line, that takes one query."""
        done = 0
        for _ in range(_PAGES):
            page = self._next_page("key_hash")
            done += self._mend([key for key, marked in page if not marked])
            if not self._after["key_hash"]:
                break
        return done

    def settle(self) -> bool:
        """Settles a batch of the places that callers have committed.

        Returns false if their holders were locked, so that trying again at once would be in vain.
        """
        keys = [key for key, _ in self._next_page("unsettled")]
        return not keys or self._mend(keys) > 0

    def _next_page(self, column: str) -> list[tuple[str, bool]]:
        """Keys, each with whether it has a holder that knows of its line."""
        after = self._after[column]
        rows = self._database.read(lambda db: db.rows(_page(db.dialect, column), after=after))
        full = sum(row.places for row in rows) == PAGE
        self._after[column] = max(row.key_hash for row in rows) if full else ""
        return [(row.key_hash, bool(row.marked)) for row in rows]

    def _mend(self, keys: Sequence[str]) -> int:
        now = time.monotonic()
        free = [key for key in keys if key not in self._resting]
        rested = [key for key in keys if key in self._resting and self._resting[key] <= now]
        # A key that met a lock goes by itself, since it may well meet it again.
        batches = [free[at : at + _KEYS_AT_ONCE] for at in range(0, len(free), _KEYS_AT_ONCE)]
        self._resting = {key: until for key, until in self._resting.items() if until > now - _REST}
        return sum(map(self._mend_together, [*batches, *([key] for key in rested)]))

    def _mend_together(self, keys: Sequence[str]) -> int:
        database = self._database
        try:
            if database.dialect.one_writer:
                return database.write(_mend, keys)
            with database.using_options(_IMPATIENT):
                return database.write(_mend, keys)
        except Duplicate:
            return 0  # a start took one of the keys just now; the next sweep finds the rest
        except Busy:
            if database.dialect.one_writer:
                raise  # The whole database is locked, so no other key would fare better.
        # A caller's open transaction has taken one of the keys, which must not hold up the others.
        if len(keys) > 1:
            return sum(self._mend_together([key]) for key in keys)
        warn_sparingly("A key's line has to wait for a transaction that is still open.")
        self._resting[keys[0]] = time.monotonic() + _REST
        return 0


def _mend(db: StoreConnection, keys: Sequence[str]) -> int:
    # Without waiting, so that a holder that is frozen in its commit holds up no other key.
    held = settling.lock_holders(db, keys, wait=False)
    settling.mark(db, held, list(held))
    if new := lines.unsettled(db, held):
        settling.settle_places(db, held, new)
    return len(held)


@built_once
def _page(dialect: Dialect, column: str) -> sa.Executable:
    key = places.c[column]
    some = sa.select(key.label("key_hash")).where(key.is_not(None), key > text_param("after"))
    page = some.order_by(key).limit(sa.literal_column(str(PAGE))).subquery()
    marked = sa.select(runs.c.has_line).where(runs.c.active_key == page.c.key_hash)
    columns = (sa.func.count().label("places"), marked.scalar_subquery().label("marked"))
    return sa.select(page.c.key_hash, *columns).group_by(page.c.key_hash)
