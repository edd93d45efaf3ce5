"""The one object behind an `App` and its jobs, runs and schedules. Nothing opens before its use."""

from __future__ import annotations

import binascii
import contextlib
import os
import threading
from collections.abc import Awaitable, Callable, Iterator
from typing import TYPE_CHECKING, Any, TypeVar

from tenure._model.job_options import Declaration
from tenure._runs.registry import Registry
from tenure._util.clock import Clock
from tenure._util.units import invalid
from tenure.errors import InvalidArguments

if TYPE_CHECKING:
    from sqlalchemy import URL, Engine

    from tenure._db.connection import StoreConnection
    from tenure._db.database import Database
    from tenure._runs.rows import Record

R = TypeVar("R")

_DEFAULT_FILE = "tenure.db"
_KEYS = "TENURE_ENCRYPTION_KEYS"

HIDDEN_JOBS: list[Callable[[Registry], dict[str, Declaration]]] = []
"""Each returns the jobs that execute one feature's hidden runs, by their stored names."""


def checked_schema(schema: object, name: str) -> str | None:
    if schema is None:
        return None
    # PostgreSQL would cut a longer name short, and two schemas might then be one.
    if not (isinstance(schema, str) and schema.isprintable() and 0 < len(schema.encode()) < 64):
        raise invalid(name, schema, "a name of 1 to 63 bytes")
    return schema


def checked_keys(keys: object, name: str) -> list[bytes]:
    """Encryption keys, from a list or from text with commas. No error quotes one."""
    if isinstance(keys, str):
        keys = [key for key in keys.split(",") if key.strip()]
    if not isinstance(keys, list | tuple):
        raise InvalidArguments(f"{name} must be a list of keys, with the newest first.")
    found = []
    for number, key in enumerate(keys, 1):
        text = key.strip().rstrip("=") if isinstance(key, str) else ""
        try:
            standard = text.replace("-", "+").replace("_", "/")
            material = binascii.a2b_base64(f"{standard}=", strict_mode=True)
        except ValueError:
            material = b""
        if len(material) != 32:
            raise InvalidArguments(
                f"Key {number} of {name} is not the text of 32 bytes in base64. "
                "Make a key with: tenure key create"
            )
        found.append(material)
    return found


class Handle:
    """What users hold: an `App`, `Job`, `Run`, `Schedule` or `Selection`."""

    if TYPE_CHECKING:  # Otherwise pydantic 2.9 takes it for a field of `Run`, and warns.
        _runtime: Runtime


def runtime_of(handle: Handle) -> Runtime:
    """A function, and not a property, so that it does not show in the public classes."""
    return handle._runtime  # noqa: SLF001


class Runtime:
    """What an app declares, and where it keeps its runs and their files.

    The layers above hand in `make_run` and `get_run`, which build a `Run`, and `attach_features`,
    which is called before the database opens.
    """

    def __init__(
        self,
        source: str | URL | Engine | None,
        lease: float,
        files_root: str | None,
        schema: str | None,
        *,
        encryption_keys: object = None,
        make_run: Callable[[Runtime, Record, bool, str | None], Any],
        get_run: Callable[[Runtime, str], Any],
        attach_features: Callable[[], None],
    ) -> None:
        self.registry = Registry()
        self.uses_published_jobs = False
        """Set by a command that has no `-A`, and so knows only the jobs that workers publish."""
        self.lease = lease
        self.clock = Clock()
        self._make_run = make_run
        self._get_run = get_run
        self._attach_features = attach_features
        self._source = source
        self.files_root = files_root
        self._schema = checked_schema(schema, "schema")
        if encryption_keys is None:
            self._keys = checked_keys(os.environ.get(_KEYS, ""), _KEYS)
        else:
            self._keys = checked_keys(encryption_keys, "encryption_keys")
        self.folder = os.getcwd()
        """What relative paths start from. A job may have changed folder by the first use."""
        self._opening = threading.Lock()
        self._opened: Database | None = None

    @property
    def database(self) -> Database:
        if self._opened is None:
            from tenure._db.database import Database

            self._attach_features()
            with self._opening:
                self._opened = self._opened or Database(
                    self._source or self._default_url(),
                    self.clock,
                    self._schema,
                    self.folder,
                    self._keys,
                )
        return self._opened

    def _default_url(self) -> str:
        # An empty database would look like the app's own, and no worker would see its runs.
        if not os.path.exists(os.path.join(self.folder, _DEFAULT_FILE)):
            from tenure._util.logs import log

            log.warning(
                "No database was named, so this uses a new, empty %s in %s. To name yours, set "
                "TENURE_DATABASE_URL, or pass its URL to App and that app to `tenure -A`.",
                _DEFAULT_FILE,
                self.folder,
            )
        return f"sqlite:///{_DEFAULT_FILE}"

    def workable(self) -> dict[str, Declaration]:
        """Every stored name that this app's workers answer to, those of hidden runs included."""
        self._attach_features()
        found = dict(self.registry.declared)
        for hidden_jobs in HIDDEN_JOBS:
            found |= hidden_jobs(self.registry)
        return found

    def make_run(self, record: Record, *, overdue: bool = False, result: str | None = None) -> Any:
        """A `Run` to hand to a user's code. With `overdue`, it may read what has expired.

        `result` is the stored result, if that has been read already.
        """
        return self._make_run(self, record, overdue, result)

    def get_run(self, run_id: str) -> Any:
        """The `Run` of this id, as it is now."""
        return self._get_run(self, run_id)

    def find_jobs(self) -> None:
        """Called once a command has imported the app. A framework imports its jobs here."""

    def close(self) -> None:
        if self._opened is not None:
            self._opened.close()

    @contextlib.contextmanager
    def redirected(self, url: str, clock: Clock, files_root: str) -> Iterator[None]:
        """Uses another database, clock and folder during the block, for a sandbox."""
        before = self._source, self.clock, self.files_root, self._opened
        self._source, self.clock, self.files_root = url, clock, files_root
        self._opened = None
        try:
            yield
        finally:
            self.close()
            self._source, self.clock, self.files_root, self._opened = before

    def on_thread(self, function: Callable[..., R], /, *args: Any) -> Awaitable[R]:
        """Runs an async caller's work away from its event loop."""
        from tenure._util.awaiting import on_thread

        return on_thread(function, *args)

    async def lending(self, connection: Any, function: Callable[[Any], R]) -> R:
        """Runs `function` on a thread, with a stand-in for an async caller's connection or None."""
        from tenure._db.callers import lend
        from tenure._util.awaiting import on_thread, shield

        if connection is None:
            return await self.on_thread(function, None)
        lent = await lend(await on_thread(lambda: self.database), connection)
        # The caller must not get its connection back while the thread is still using it.
        return await shield(on_thread(function, lent), at_once=True)

    def read_in(self, connection: Any, work: Callable[[StoreConnection], R]) -> R:
        """Like `write_in`, for work that needs no transaction of its own."""
        if (db := self.borrow(connection)) is None:
            return self.database.read(work)
        return self._in_callers(db, work)

    def write_in(self, connection: Any, work: Callable[[StoreConnection], R]) -> R:
        """Runs `work` in the caller's transaction if there is one, and else in one of Tenure's."""
        if (db := self.borrow(connection)) is None:
            return self.database.write(work)
        return self._in_callers(db, work)

    def _in_callers(self, db: StoreConnection, work: Callable[[StoreConnection], R]) -> R:
        from tenure._db import callers

        self.database.require_schema(db)
        with callers.joining(self.database, db):
            return work(db)

    def borrow(self, connection: Any) -> StoreConnection | None:
        """The caller's transaction that a write must join, if there is one."""
        if connection is None:
            return None
        from tenure._db import callers

        return callers.borrow(self.database, connection)
