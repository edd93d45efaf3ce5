"""A pool that keeps the connections of a busy moment, and closes them once they lie unused.

SQLAlchemy's own closes each connection beyond `pool_size` as soon as it is returned. A busy process
then connects over and over.
"""

from __future__ import annotations

import contextlib
import threading
import time
from collections.abc import Iterator
from contextvars import ContextVar
from typing import Any

from sqlalchemy.pool import ConnectionPoolEntry, QueuePool

from tenure._util.clock import monotonic

UNUSED_FOR = 5.0
"""Seconds after which a connection beyond `pool_size` is closed."""

_reserving = ContextVar("reserving", default=False)


@contextlib.contextmanager
def reserved_connection() -> Iterator[None]:
    """In this block, the pool gives a connection that no other work gets, so it is always free."""
    token = _reserving.set(True)
    try:
        yield
    finally:
        _reserving.reset(token)


class Pool(QueuePool):
    """Needs `pool_use_lifo`: reusing the connection that was returned last leaves others unused."""

    _pool: Any
    # Under this module's name, each checkout would appear in Tenure's log.
    _sqla_logger_namespace = "sqlalchemy.pool.impl.QueuePool"

    def __init__(self, *args: Any, **options: Any) -> None:
        super().__init__(*args, **options)
        self._reserved: list[ConnectionPoolEntry] = []
        self._shrinking = False

    def dispose(self) -> None:
        while self._reserved:
            self._reserved.pop().close()
        super().dispose()

    def _do_get(self) -> ConnectionPoolEntry:
        if _reserving.get():
            with contextlib.suppress(IndexError):
                return self._reserved.pop()
        return super()._do_get()

    def _do_return_conn(self, record: ConnectionPoolEntry) -> None:
        if _reserving.get() and not self._reserved:
            return self._reserved.append(record)
        record.info["returned_at"] = monotonic()
        with self._pool.not_empty:
            self._pool.queue.append(record)
            self._pool.not_empty.notify()
            if self._shrinking or len(self._pool.queue) <= self.size():
                return None
            self._shrinking = True
        try:
            threading.Thread(target=self._shrink, name="tenure-pool", daemon=True).start()
        except RuntimeError:  # Out of threads. The next return tries again.
            self._shrinking = False

    def _shrink(self) -> None:
        idle = self._pool.queue
        while True:
            with self._pool.mutex:
                if len(idle) <= self.size():
                    self._shrinking = False
                    return
                wait = idle[0].info.get("returned_at", 0) + UNUSED_FOR - monotonic()
                unused = idle.popleft() if wait <= 0 else None
            if unused is None:
                time.sleep(wait)
            else:
                self._dec_overflow()
                unused.close()
