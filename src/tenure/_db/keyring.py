"""A process's encryption keys, and what the database says about them.

The one row of `encryption` lists the keys that are in use, which are those that may have sealed
something. A process adds its first key before its first write. `rekey` retires the other keys, so
that nobody seals with them any more, and takes them off the list once it has rewritten everything.
A process with keys reads the row at its first use of the database, and again every few seconds.

A process without keys must never write plain text beside encrypted values. Before it writes a
payload, it reads the row. If there is no row, it may write plain text for a short lease, which
ends at `Dialect.plain_until`. A database's first key is listed, and then not used until every such
lease has run out. On SQLite nobody has to wait: each writer looks for the row once it has the
write lock.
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
from tenure._db.connection import DirectConnection, StoreConnection, built_once
from tenure._db.dialects.base import Dialect
from tenure._db.errors import Damaged, MissingKey
from tenure._db.payloads import Cipher
from tenure._db.schema import encryption
from tenure._util.clock import monotonic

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
    """When a key, or writing plain text, was last retired. 0 while plain leases may still run."""


class Keyring:
    """The `Cipher` of a database. With no keys, it refuses to write once any key is in use."""

    def __init__(self, database: _Database, keys: Sequence[bytes]) -> None:
        self.keys = {key.id: key for key in map(Key, keys)}
        self.listed = Listed({}, [])
        self.shared = database.dialect.has_server
        """Whether other processes may hold leases, for which the first key must wait."""
        self._database = database
        self._first = next(iter(self.keys.values()), None)
        self._sealing = self._first
        self._secret = ""
        self._fresh_until = -math.inf
        self._admitted = False
        database.dialect.keyring = self

    # The cipher

    def seal(self, column: str, value: AnyStr, db: StoreConnection | None = None) -> AnyStr:
        if monotonic() > self._fresh_until or not self.keys:
            self._refresh(db)
        if (key := self._sealing) is not None:
            return key.seal(column, value)
        if self.keys or self.listed.in_use:
            raise self._refusal()
        return value

    def open(self, column: str, stored: AnyStr) -> AnyStr:
        key = self._first
        try:
            if key and isinstance(stored, str) and stored.startswith(key.head):
                return key.open(column, stored)  # Nearly every value, so it skips the search.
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
            self._refresh()  # The key may have just come into use.
        if key_id not in (*self.listed.in_use, *self.listed.retired):
            raise damaged(column)
        raise MissingKey(
            f"A value in {column} is encrypted with the key {key_id}, which this process lacks. "
            "Add that key to TENURE_ENCRYPTION_KEYS."
        )

    def digest(self, digest: str) -> str:
        if self.keys and not self._secret:
            self.check(writing=False)
        if not self._secret:
            if self.listed.in_use:
                raise self._refusal()
            return digest  # It is stored with a payload, whose `seal` checks for keys first.
        return hmac.digest(self._secret.encode(), digest.encode(), "sha256").hex()[: len(digest)]

    def for_files(self) -> Cipher | None:
        """The cipher for a file outside the database, which passes through no statement."""
        if not self.keys:
            self._refresh()
        cipher = self._database.dialect.cipher
        return cipher if cipher is not self or self.keys or self.listed.in_use else None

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

    def may_claim(self) -> bool:
        """Whether this process has the keys, without which it could not record a run's end."""
        if not self.keys and self._database.dialect.cipher is self:
            self._refresh()
        return self.problem is None

    def check(self, *, writing: bool, within: StoreConnection | None = None) -> None:
        """Refuses a new process that has none of the keys in use.

        `within` is a caller's transaction, if no other connection could do the work.
        """
        if not self._admitted or (self.keys and monotonic() > self._fresh_until):
            self._refresh(within)
            if not self._admitted and self.listed.in_use and not self._secret:
                raise self._refusal()
            self._admitted |= within is None
        if not writing or self._sealing is None:
            return
        if self._sealing.id not in self.listed.in_use:
            if within is not None:
                # The caller may roll back, so the key does not count as listed yet.
                self._secret = self._secret_in(self._change(within, self._with_first))
                return
            self._commit(self._with_first)
        if not self.listed.retired_at:
            # Wait for the plain leases to run out. Every process that starts meanwhile waits too,
            # so nothing is lost if this one dies.
            clock = self._database.dialect.clock
            time.sleep(clock.skip(1.2 * clock.intervals.plain_text))
            self._commit(lambda listed, now: listed._replace(retired_at=listed.retired_at or now))

    def _refresh(self, db: StoreConnection | None = None) -> None:
        """Reads the row. `db` is a connection that this thread is in the middle of using."""
        dialect, began = self._database.dialect, monotonic()
        # A caller's connection may have an old snapshot, or no right to read this table. But on
        # SQLite it may have just made the tables, which no other connection can see yet.
        if db and (isinstance(db, DirectConnection) or (dialect.one_writer and not self._admitted)):
            listed = _read(db)
        else:
            listed = self._database.inspect(_read)
        self._adopt(listed)
        self._fresh_until = began + dialect.clock.intervals.encryption_keys
        if not self.keys:
            lease = -math.inf if listed.in_use else dialect.clock.intervals.plain_text
            dialect.plain_until = began + lease

    def retire_others(self) -> None:
        """Has every process stop sealing with any key but our first, at its next check."""

        def retire(listed: Listed, now: int) -> Listed:
            assert self._first is not None
            first = self._first.id
            retired = sorted({*listed.retired, *listed.in_use} - {first})
            if retired != listed.retired:
                listed = Listed(listed.in_use, retired, now)
            return self._with_first(listed, now)

        self.check(writing=True)
        self._commit(retire)

    def drop_retired(self, since: int) -> None:
        """Removes from `in_use` the keys that were retired at the time `since`."""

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
            in_use = {key.id: key.seal(_SECRET, secrets.token_hex(32))}
            return Listed(in_use, [], 0 if self.shared else now)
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
