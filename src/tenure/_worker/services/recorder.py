"""Writing down how attempts ended. An end is kept until the database has taken or refused it."""

from __future__ import annotations

import dataclasses
import logging
import threading
from collections.abc import Sequence
from concurrent.futures import Future

from tenure._db.database import Database, split_on_error
from tenure._db.errors import Rejected
from tenure._model.attempts import AttemptId, AttemptRecord, attempt_lock, service_lock
from tenure._model.outcome import AttemptOutcome
from tenure._model.states import Status
from tenure._runs import workers
from tenure._runs.ending import attempt_ends
from tenure._util.logs import log, warn_sparingly
from tenure._util.text import NAME_LIMIT, ascii_only
from tenure._worker.active_attempts import ActiveAttempts
from tenure._worker.logs import log_death
from tenure._worker.services.service import Trouble
from tenure.errors import Busy

_BATCH = 1000
_BATCH_BYTES = 2_000_000
_REFUSALS = (Rejected, UnicodeEncodeError, OverflowError)
_REFUSED = AttemptOutcome("failed", "invalid_result", "The database refused the run's result.")
_TRACE_REFUSED = "The database refused this attempt's trace or log.\n"


def _simplified(record: AttemptRecord) -> AttemptRecord | None:
    """A simpler form of an end that the database refused. Only the last form fails the run."""
    outcome, report = record.outcome, record.report
    # The database's encoding may lack some characters, as LATIN1 does.
    message, trace = outcome.message and ascii_only(outcome.message), ascii_only(outcome.trace)
    cause = outcome.cause and ascii_only(outcome.cause)
    error_type = outcome.error_type and ascii_only(outcome.error_type)[:NAME_LIMIT]
    escaped = record._replace(
        outcome=outcome._replace(message=message, trace=trace, cause=cause, error_type=error_type),
        log=ascii_only(record.log),
        report=report
        and report._replace(stage=report.stage and ascii_only(report.stage)[:NAME_LIMIT]),
    )
    if escaped != record:
        return escaped
    if report is not None:
        return record._replace(report=None)
    if record.log or outcome.trace not in ("", _TRACE_REFUSED):
        return record._replace(outcome=outcome._replace(trace=_TRACE_REFUSED, cause=None), log="")
    if outcome != _REFUSED:
        return record._replace(outcome=_REFUSED, unlogged=True)
    return None


class Recorder:
    def __init__(self, database: Database, active: ActiveAttempts, worker: str) -> None:
        self._database = database
        self._now = database.clock.monotonic
        self._active = active
        self._worker = worker
        self._blocked: list[AttemptRecord] = []
        """The ends that met another transaction's lock."""
        self._blocked_since: dict[AttemptId, float] = {}
        """When each end was first blocked, oldest first. It stays here until it is written."""
        self.trouble: Trouble | None = None
        """Describes the end that has been blocked for longest. Any thread may read it."""
        self._retry_at = 0.0
        self._retry_size = _BATCH
        self._background: Future[list[AttemptRecord]] | None = None

    @property
    def waiting(self) -> bool:
        return bool(self._blocked)

    def record(self) -> list[AttemptRecord]:
        records = self._active.take_ended()
        self._write_all(records)
        if self._blocked and self._now() >= self._retry_at:
            self._retry_blocked()
        self._report_blocked()
        return records

    def _report_blocked(self) -> None:
        if not self._blocked_since:
            self.trouble = None
            return
        (run_id, _), since = next(iter(self._blocked_since.items()))
        cause = f"The end of run {run_id} waits for a lock that another transaction holds."
        self.trouble = Trouble(since, cause)
        if (waited := self._now() - since) >= self._database.clock.intervals.quiet_wait:
            warn_sparingly("%s It has waited %d s.", cause, waited)

    @property
    def writing(self) -> bool:
        """Whether what `begin` started is still under way."""
        return self._background is not None and not self._background.done()

    def begin(self) -> None:
        """Calls `record` on another thread. `finish` must come before the next call of either."""
        background = self._background = Future[list[AttemptRecord]]()
        query_options = dataclasses.replace(
            self._database.query_options, lock_name=service_lock(self._worker, "record")
        )

        def write() -> None:
            try:
                with self._database.using_options(query_options):
                    background.set_result(self.record())
            except BaseException as error:
                background.set_exception(error)
            self._active.changed.set()

        try:
            threading.Thread(target=write, name="tenure-record", daemon=True).start()
        except RuntimeError:  # out of threads
            write()

    def finish(self) -> list[AttemptRecord]:
        """Waits for what `begin` started, if anything, and gives its records or its error."""
        background, self._background = self._background, None
        return background.result() if background else []

    def release_unknown_runs(self) -> None:
        """Puts back runs whose claim was committed but whose reply never reached us.

        Only the thread that claims may call this, so that no claim is under way.
        """
        self._active.release_unknown(self._database.read(workers.holdings, self._worker))

    def _write_all(self, records: list[AttemptRecord]) -> None:
        try:
            for batch in _batches(records):
                self._write(batch)
        except BaseException:
            blocked = {record[:2] for record in self._blocked}
            self._active.put_back(record for record in records if record[:2] not in blocked)
            raise

    def _write(self, batch: list[AttemptRecord]) -> None:
        split_on_error(
            self._database, batch, self._write_together, _REFUSALS, self._write_simplified
        )

    def _write_together(self, batch: Sequence[AttemptRecord]) -> None:
        try:
            self._end(batch)
        except Busy:
            if self._database.dialect.one_writer:
                raise  # The whole database is locked, so the service tries all of it again.
            self._blocked += batch
            for record in batch:
                self._blocked_since.setdefault(record[:2], self._now())
        else:
            self._active.mark_recorded(batch)
            for record in batch if self._blocked_since else ():
                self._blocked_since.pop(record[:2], None)

    def _write_simplified(self, record: AttemptRecord, error: Exception) -> None:
        if (simpler := _simplified(record)) is None:
            raise error
        warn_sparingly("The end of run %s cannot be stored as it is. %s", record.id, error)
        self._write([simpler])

    def _retry_blocked(self) -> None:
        """Writes the blocked ends that are free now. It stops at a lock, so that claims go on."""
        database, blocked = self._database, self._blocked
        self._retry_at = self._now() + 0.1
        self._evict(blocked)
        locked = database.read(attempt_ends.locked_elsewhere, [record.id for record in blocked])
        while batch := [r for r in self._blocked if r.id not in locked][: self._retry_size]:
            taken = {record[:2] for record in batch}
            self._blocked = [record for record in self._blocked if record[:2] not in taken]
            left = len(self._blocked)
            self._write_all(batch)
            if len(self._blocked) > left:
                # An end locks other rows too, such as the next in its key's line. Halve the batch
                # each time, until the blocked end is alone.
                self._retry_size = max(1, len(batch) // 2)
                return
        self._retry_size = _BATCH

    def _evict(self, records: Sequence[AttemptRecord]) -> None:
        """Ends the connections of stopped or dead attempts, whose statements may still run."""
        stopped = [r for r in records if r.killed or r.outcome.kind not in ("completed", "waiting")]
        if stopped:
            self._database.read(workers.evict, [attempt_lock(*record[:2]) for record in stopped])

    def _end(self, batch: Sequence[AttemptRecord]) -> None:
        self._evict(batch)
        completed = Status.COMPLETED
        for record, status in attempt_ends.commit(self._database, batch):
            if record.unlogged:
                log_death(record, status)
            if status is completed and attempt_ends.is_bare_success(record):
                continue
            # The message is left out, since a job may have put its arguments in it.
            kind = record.outcome.kind
            cause = record.outcome.reason or kind
            if status == Status.NEEDS_REVIEW and kind == "completed":
                cause = "effect_uncertain"  # Nothing else stops a job that has returned.
            routine = status in (Status.COMPLETED, Status.CANCELLED, Status.WAITING)
            routine |= status == Status.PENDING and kind == "restarted"
            level = logging.INFO if routine else logging.WARNING
            state = status if cause == status else f"{status} ({cause})"
            log.log(level, "Run %s of %s is %s.", record.id, record.job, state)


def _batches(records: list[AttemptRecord]) -> list[list[AttemptRecord]]:
    batches: list[list[AttemptRecord]] = []
    size = 0
    for record in records:
        outcome = record.outcome
        weight = len(outcome.result or "") + len(outcome.trace) + len(record.log)
        weight += 8 * len(outcome.message or "")  # It may be sent in hexadecimal.
        if not batches or len(batches[-1]) == _BATCH or size + weight > _BATCH_BYTES:
            batches.append([])
            size = 0
        batches[-1].append(record)
        size += weight
    return batches
