"""Storing the log of each running attempt, so that `diagnostics()` need not wait for its end."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from tenure._db.connection import StoreConnection
from tenure._db.database import Database, split_on_error
from tenure._db.errors import Rejected
from tenure._model.attempts import AttemptId
from tenure._model.states import HELD
from tenure._runs import rows
from tenure._runs.ending import attempt_ends
from tenure._util.batching import batched
from tenure._util.logs import warn_sparingly
from tenure._util.text import ascii_only

_BATCH = 30
"""Logs in one transaction. Each may have 64,000 characters."""
_REFUSALS = (Rejected, UnicodeEncodeError)

Log = tuple[AttemptId, str]


class LiveLogs:
    """A worker's task. `running(seconds)` gives the logs of the attempts older than that."""

    def __init__(
        self, database: Database, running: Callable[[float], dict[AttemptId, str]]
    ) -> None:
        self._database = database
        self._running = running
        self._saved: dict[AttemptId, str] = {}

    def save(self) -> float:
        every = self._database.clock.intervals.live_log
        logs = self._running(every / 2)  # A short attempt's log is written only with its end.
        self._saved = {id: text for id, text in self._saved.items() if id in logs}
        changed = [(id, text) for id, text in logs.items() if text != self._saved.get(id)]
        for some in batched(changed, _BATCH):
            split_on_error(self._database, some, self._write, _REFUSALS, self._write_as_ascii)
        return every

    def _write(self, logs: Sequence[Log]) -> None:
        self._saved.update(self._database.write(_save, logs))

    def _write_as_ascii(self, log: Log, error: Exception) -> None:
        """The database's encoding may lack some characters, as LATIN1 does."""
        id, text = log
        try:
            self._database.write(_save, [(id, ascii_only(text))])
        except Rejected:
            warn_sparingly("The log of run %s cannot be stored. %s", id[0], error)
        self._saved[id] = text


def _save(db: StoreConnection, logs: Sequence[Log]) -> list[Log]:
    """Returns the logs that it wrote. It skips a run that is locked, or that is no longer held."""
    locked = rows.lock_many(db, [id[0] for id, _ in logs], wait=False)
    held = {(run.id, run.attempt) for run in locked if run.status in HELD}
    written = [log for log in logs if log[0] in held]
    values = [{"run_id": id[0], "attempt": id[1], "log": text} for id, text in written]
    attempt_ends.store_diagnostics(db, values)
    return written
