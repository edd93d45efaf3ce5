"""Taking back the runs of workers that are lost. Every worker does this for all the others."""

from __future__ import annotations

from tenure._db.database import Database
from tenure._model.attempts import AttemptRecord, attempt_lock, presence_lock
from tenure._model.outcome import WORKER_LOST
from tenure._runs import workers
from tenure._runs.ending import attempt_ends
from tenure._util.logs import log, warn_sparingly
from tenure._worker.logs import log_death
from tenure._worker.services.heartbeat import Heartbeat
from tenure.errors import Busy

_BATCH = 500


class Recovery:
    def __init__(self, database: Database, heartbeat: Heartbeat) -> None:
        self._database = database
        self._now = database.clock.monotonic
        self._intervals = database.clock.intervals
        self._heartbeat = heartbeat
        self._first_seen: dict[tuple[str, int], float] = {}
        self._strays_at = 0.0
        self._blocked_since: dict[str, float] = {}
        """By lost worker, while a lock keeps some of its runs from being taken back."""

    def look(self) -> float:
        if (calm := self._heartbeat.calm) is None:
            return self._intervals.retry
        database, now, me = self._database, self._now(), self._heartbeat.identity["id"]
        holders: set[str] = set()
        if now >= self._strays_at:
            # Read first: a holder has its row before it claims, so one without is truly gone.
            holders = database.read(workers.holders)
        everyone = database.read(workers.statuses, calm=calm)
        if problem := workers.split_cluster(everyone):
            warn_sparingly("%s Connect them all to one node.", problem)
        others = [seen for seen in everyone if seen.id != me]
        beats = [(seen.id, seen.beat_at) for seen in others]
        self._first_seen = {beat: self._first_seen.get(beat, now) for beat in beats}
        known = holders.union(seen.id for seen in others)
        self._blocked_since = {w: at for w, at in self._blocked_since.items() if w in known}
        if self._heartbeat.calm is None or self._heartbeat.calm < calm:
            return self._intervals.retry  # an outage began while we looked
        for seen in others:
            watched = now - self._first_seen[seen.id, seen.beat_at]
            if (
                seen.lost
                and watched >= self._intervals.watch_beat
                and self._recover(seen.id, seen.beat_at)
            ):
                database.write(workers.dismiss, seen)
        for worker in holders - {me, *(seen.id for seen in others)}:
            self._recover(worker, None)
        if now >= self._strays_at:
            self._strays_at = now + self._intervals.strays
        pace = 0.4 if any(seen.lost for seen in others) else 1 if others else 2
        return pace * self._intervals.recovery

    def _recover(self, worker: str, last_beat: int | None) -> bool:
        database = self._database
        held = database.read(workers.holdings, worker)
        # A worker beats before it claims, so if it has not since, these are no fresh claims.
        beats = {seen.id: seen.beat_at for seen in database.read(workers.statuses, calm=0)}
        if beats.get(worker, last_beat) != last_beat:
            return False
        attempts = [attempt_lock(run.id, run.attempt) for run in held]
        lock_names = workers.service_locks(worker)
        if database.dialect.locks_end_with_connection:
            # A frozen listener would make PostgreSQL keep every notification for it.
            lock_names.append(presence_lock(worker))
        database.read(workers.evict_holder, attempts, lock_names)
        # What they had spent was saved as they ran.
        records = [AttemptRecord(run.id, run.attempt, run.job, WORKER_LOST, 0.0) for run in held]
        batches = [records[start : start + _BATCH] for start in range(0, len(records), _BATCH)]
        ended = [self._end(batch, worker) for batch in batches]
        if all(ended):
            self._blocked_since.pop(worker, None)
        elif (
            self._now() - self._blocked_since.setdefault(worker, self._now())
            >= self._intervals.quiet_wait
        ):
            warn_sparingly(
                "Runs of the lost %s wait for a lock that another transaction holds.", worker
            )
        return all(ended)

    def _end(self, records: list[AttemptRecord], worker: str) -> bool:
        """Returns whether all were ended. A run whose row is locked does not hold up the rest."""
        locked = self._database.read(attempt_ends.locked_elsewhere, [each.id for each in records])
        free = [record for record in records if record.id not in locked]
        try:
            recorded = self._database.write(attempt_ends.record, free)
        except Busy:
            # An end locks other rows too, such as the next in its key's line.
            if len(free) < 2 or self._database.dialect.one_writer:
                return False
            half = len(free) // 2
            ended = [self._end(part, worker) for part in (free[:half], free[half:])]
            return all(ended) and not locked
        for record, status in recorded:
            log.warning("Run %s lost worker %s, and is %s.", record.id, worker, status)
            log_death(record, status)
        return not locked
