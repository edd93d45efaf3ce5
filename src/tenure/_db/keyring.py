"""A process's encryption keys, and what the database says about them.

The one row of `encryption` lists the keys that are in use, which are those that may have sealed
something. A process adds its first key before its first write. `rekey` retires the others, so
that nobody seals with them any more, and takes them off the list once it has rewritten everything.
Every process reads the row at its first use of the database, and again every few seconds.
"""

from __future__ import annotations

import hmac
import json
import math
import secrets
import time
from collections.abc import Callable, Sequence
from typing import AnyStr, NamedTuple, Protocol, TypeVar

import sqlalchemy as sa

from tenure._db.cipher import Key, damaged, key_id_of
from tenure._db.connection import StoreConnection, built_once
from tenure._db.dialects.base import Dialect
from tenure._db.errors import Damaged, MissingKey
from tenure._db.schema import encryption

T = TypeVar("T")

_SECRET = "tenure_encryption.in_use"

# Workers read these for many runs at once, and one value that cannot be opened must not hold up
# the other runs. So in place of such a value, they get the text of the error.
_IN_EVERY_ROW = ("tenure_runs.message", "tenure_runs.request_args")
_READ_IN_BULK = (
    *_IN_EVERY_ROW,
    "tenure_events.note",
    "tenure_waits.end_message",
    "tenure_lines.signature",
    "tenure_schedules.skip_reason",
)


class _Database(Protocol):
    dialect: Dialect

    def inspect(self, work: Callable[[StoreConnection], T]) -> T: ...
    def transact(self, work: Callable[[StoreConnection], T]) -> T: ...


class Listed(NamedTuple):
    """The row of `encryption`."""

    in_use: dict[str, str]
    """For each key's id, the secret of the digests, sealed with that key."""
    retired: list[str]
    retired_at: int = 0
    """When a key, or writing plain text, was last retired."""


class Keyring:
    """The `Cipher` of a database, once this process has keys or the database is encrypted."""

    def __init__(self, database: _Database, keys: Sequence[bytes]) -> None:
        self.keys = {key.id: key for key in map(Key, keys)}
        self.listed = Listed({}, [])
        self._database = database
        self._first = next(iter(self.keys.values()), None)
        self._sealing = self._first
        self._secret = ""
        self._checked_at = -math.inf
        self._admitted = False
        if keys:
            database.dialect.cipher = self

    # The cipher

    def seal(self, column: str, value: AnyStr) -> AnyStr:
        if (key := self._sealing) is None:
            raise self._refusal()
        return key.seal(column, value)

    def open(self, column: str, stored: AnyStr) -> AnyStr:
        try:
            return self.open_strictly(column, stored)
        except (MissingKey, Damaged) as error:
            spared = _READ_IN_BULK if isinstance(error, Damaged) else _IN_EVERY_ROW
            if isinstance(stored, str) and column in spared:
                return str(error)
            raise

    def open_strictly(self, column: str, stored: AnyStr) -> AnyStr:
        if (key_id := key_id_of(stored)) is None:
            return stored
        if (key := self.keys.get(key_id)) is not None:
            return key.open(column, stored)
        if key_id not in self.listed.in_use:
            self._adopt(self._database.inspect(_read))  # The key may have just come into use.
        if key_id not in (*self.listed.in_use, *self.listed.retired):
            raise damaged(column)
        raise MissingKey(
            f"A value in {column} is encrypted with the key {key_id}, which this process lacks. "
            "Add that key to TENURE_ENCRYPTION_KEYS."
        )

    def digest(self, digest: str) -> str:
        if not self._secret:
            self.check(writing=True)
        if not self._secret:
            raise self._refusal()
        return hmac.digest(self._secret.encode(), digest.encode(), "sha256").hex()[: len(digest)]

    # Keeping in step with the database

    @property
    def problem(self) -> str | None:
        """Why a worker with these keys must leave the runs to other workers, if it must."""
        if not (lacking := self.listed.in_use.keys() - self.keys.keys()):
            return None
        return (
            f"It lacks the encryption key {', '.join(sorted(lacking))}, so it takes no runs. "
            "Add that key to TENURE_ENCRYPTION_KEYS, and keep it until `tenure rekey` has finished."
        )

    def check(self, *, writing: bool, within: StoreConnection | None = None) -> None:
        """Refuses a new process that has none of the keys in use.

        `within` is a caller's transaction, if no other connection could do the work.
        """
        database, now = self._database, time.monotonic()
        if now - self._checked_at > database.dialect.clock.intervals.encryption_keys:
            self._adopt(database.inspect(_read) if within is None else _read(within))
            if not self._admitted and self.listed.in_use and not self._secret:
                raise self._refusal()
            self._admitted, self._checked_at = True, now
        if writing and self._sealing is not None and self._sealing.id not in self.listed.in_use:
            if within is None:
                self._commit(self._with_first)
            else:
                # The caller may roll back, so the key does not count as listed yet.
                self._secret = self._secret_in(self._change(within, self._with_first))

    def retire_others(self) -> None:
        """Has every process stop sealing with any key but our first, at its next check."""

        def retire(listed: Listed, now: int) -> Listed:
            assert self._first is not None
            first = self._first.id
            retired = sorted({*listed.retired, *listed.in_use} - {first})
            if retired != listed.retired:
                listed = Listed(listed.in_use, retired, now)
            return self._with_first(listed, now)

        self._commit(retire)

    def drop_retired(self, since: int) -> None:
        """Lists as unused the keys that were retired at the time `since`."""

        def drop(listed: Listed, _: int) -> Listed:
            kept = listed.in_use.keys() - listed.retired
            if listed.retired_at != since or len(kept) > 1:
                raise MissingKey("Another key came into use meanwhile. Repeat the rekey.")
            return listed._replace(in_use={key_id: listed.in_use[key_id] for key_id in kept})

        self._commit(drop)

    def _commit(self, change: Callable[[Listed, int], Listed]) -> None:
        self._adopt(self._database.transact(lambda db: self._change(db, change)))

    def _adopt(self, listed: Listed) -> None:
        self._secret = self._secret_in(listed)
        usable = [
            key
            for key in self.keys.values()
            if key.id not in listed.retired and (key is self._first or key.id in listed.in_use)
        ]
        # Without the secret, this process has none of the keys that the others have.
        self._sealing = usable[0] if usable and (self._secret or not listed.in_use) else None
        self.listed = listed
        if listed.in_use:
            self._database.dialect.cipher = self

    def _secret_in(self, listed: Listed) -> str:
        for key_id, sealed in listed.in_use.items():
            if key := self.keys.get(key_id):
                return key.open(_SECRET, sealed)
        return ""

    def _with_first(self, listed: Listed, now: int) -> Listed:
        key = self._first
        if key is None or key.id in (*listed.in_use, *listed.retired):
            return listed
        if not listed.in_use:
            return Listed({key.id: key.seal(_SECRET, secrets.token_hex(32))}, [], now)
        if not (secret := self._secret_in(listed)):
            self._adopt(listed)
            raise self._refusal()
        return listed._replace(in_use=listed.in_use | {key.id: key.seal(_SECRET, secret)})

    def _change(self, db: StoreConnection, change: Callable[[Listed, int], Listed]) -> Listed:
        # This makes the row if need be, and locks it.
        lock = db.dialect.upsert(encryption, lambda _: {"retired_at": encryption.c.retired_at})
        db.change(lock, id=1, in_use="{}", retired="[]", retired_at=0)
        listed = change(_read(db), db.now())
        texts = {"in_use": json.dumps(listed.in_use), "retired": json.dumps(listed.retired)}
        db.change(sa.update(encryption).values(**texts, retired_at=listed.retired_at))
        return listed

    def _refusal(self) -> MissingKey:
        wanted = ", ".join(sorted(self.listed.in_use.keys() - self.listed.retired))
        held = f"only {', '.join(self.keys)}" if self.keys else "no key"
        return MissingKey(
            f"The database is encrypted with the key {wanted}, and this process has {held}. "
            "Put that key in TENURE_ENCRYPTION_KEYS, or in App(encryption_keys=…)."
        )


def _read(db: StoreConnection) -> Listed:
    if (row := db.row(_select(db.dialect))) is None:
        return Listed({}, [])
    return Listed(json.loads(row.in_use), json.loads(row.retired), row.retired_at)


@built_once
def _select(dialect: Dialect) -> sa.Executable:
    return sa.select(encryption)
