"""Taking back the runs of workers that are lost. Every worker does this for all the others."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial

from tenure._db.database import Database, split_on_error
from tenure._model.attempts import AttemptRecord, attempt_lock, presence_lock
from tenure._model.outcome import WORKER_LOST
from tenure._runs import workers
from tenure._runs.ending import attempt_ends
from tenure._util.batching import batched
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
        self._read_holders_at = 0.0
        self._blocked_since: dict[str, float] = {}
        """For each lost worker, since when a lock has kept its runs from being taken back."""

    def recover_lost_workers(self) -> float:
        if (healthy_for := self._heartbeat.healthy_for) is None:
            return self._intervals.retry
        database, now, me = self._database, self._now(), self._heartbeat.identity["id"]
        holders: set[str] = set()
        if now >= self._read_holders_at:
            # Read the holders before the workers. A worker has its row before it claims, so a
            # holder without a row is truly gone.
            holders = database.read(workers.holders)
        everyone = database.read(workers.statuses, healthy_for=healthy_for)
        if problem := workers.split_cluster(everyone):
            warn_sparingly("%s Connect them all to one node.", problem)
        others = [seen for seen in everyone if seen.id != me]
        beats = [(seen.id, seen.beat_at) for seen in others]
        self._first_seen = {beat: self._first_seen.get(beat, now) for beat in beats}
        known = holders.union(seen.id for seen in others)
        self._blocked_since = {w: at for w, at in self._blocked_since.items() if w in known}
        if self._heartbeat.healthy_for is None or self._heartbeat.healthy_for < healthy_for:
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
        if now >= self._read_holders_at:
            self._read_holders_at = now + self._intervals.strays
        pace = 0.4 if any(seen.lost for seen in others) else 1 if others else 2
        return pace * self._intervals.recovery

    def _recover(self, worker: str, last_beat: int | None) -> bool:
        database = self._database
        held = database.read(workers.holdings, worker)
        # A worker beats before it claims. So if it has not beaten again, none of these runs was
        # claimed since it was judged lost.
        beats = {seen.id: seen.beat_at for seen in database.read(workers.statuses, healthy_for=0)}
        if beats.get(worker, last_beat) != last_beat:
            return False
        attempts = [attempt_lock(run.id, run.attempt) for run in held]
        lock_names = workers.service_locks(worker)
        if database.dialect.locks_end_with_connection:
            # A frozen listener would make PostgreSQL keep every notification for it.
            lock_names.append(presence_lock(worker))
        database.read(workers.evict_holder, attempts, lock_names)
        # The time that these runs had spent was saved while they ran, so none is added.
        records = [AttemptRecord(run.id, run.attempt, run.job, WORKER_LOST, 0.0) for run in held]
        ended = [self._end(batch, worker) for batch in batched(records, _BATCH)]
        if all(ended):
            self._blocked_since.pop(worker, None)
            return True
        since = self._blocked_since.setdefault(worker, self._now())
        if self._now() - since >= self._intervals.quiet_wait:
            warn_sparingly(
                "Runs of the lost %s wait for a lock that another transaction holds.", worker
            )
        return False

    def _end(self, records: Sequence[AttemptRecord], worker: str) -> bool:
        """Returns whether all were ended. A run whose row is locked does not hold up the rest."""
        locked = self._database.read(attempt_ends.locked_elsewhere, [each.id for each in records])
        free = [record for record in records if record.id not in locked]
        try:
            # An end locks other rows too, such as the next in its key's line.
            ended = split_on_error(
                self._database, free, partial(self._record, worker), Busy, lambda *_: False
            )
        except Busy:
            return False
        return all(ended) and not locked

    def _record(self, worker: str, records: Sequence[AttemptRecord]) -> bool:
        for record, status in self._database.write(attempt_ends.record, records):
            log.warning("Run %s lost worker %s, and is %s.", record.id, worker, status)
            log_death(record, status)
        return True
