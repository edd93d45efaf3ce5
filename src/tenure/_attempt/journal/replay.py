"""What earlier attempts recorded, and how far this attempt has followed it."""

from __future__ import annotations

import bisect
import threading
from collections import deque

from tenure._attempt.attempt import Attempt
from tenure._model import replay
from tenure._model.outcome import AttemptOutcome
from tenure._model.replay import Kind, Record, Standing
from tenure._runs import records
from tenure._util.text import digest
from tenure._util.units import micros

_SLOW = 5.0
"""A replay that takes more seconds than this is noted as slow."""


class Replay:
    """Names here are as stored. `stored_name` translates a name that the job has since renamed."""

    def __init__(self, attempt: Attempt) -> None:
        self._attempt = attempt
        self.order = attempt.new_order()
        self.loaded = attempt.claim.attempt == 1 and attempt.claim.lineage is None
        self.all_in_memory = self.loaded
        """If false, a name that is not among `records` must be looked for in the database."""
        self._loading = threading.Lock()
        self.records: dict[str, Record] = {}
        """By name. `take` removes each record, and each error, as it hands it out."""
        self._errors: dict[str, deque[Record]] = {}
        self._old_names: dict[str, str] = {}
        self._positions: list[int] = []
        self._expected: dict[str, int] = {}
        """The position of each record that the replay should ask for, by its hash."""
        self.latest: Record | None = None
        self.unasked = replay.Unasked((), {})

    def load(self) -> None:
        """Reads the records in one query, since the job asks for them all at every wake-up."""
        if self.loaded:
            return
        attempt = self._attempt
        while not self._loading.acquire(blocking=False):
            attempt.pause(0.005)
        try:
            if not self.loaded:
                loaded, self.all_in_memory = attempt.read(records.load, attempt.run_id)
                self._index(loaded)
                self.loaded = True
        finally:
            self._loading.release()

    def _index(self, loaded: list[Record]) -> None:
        renames = self._attempt.job.renamed
        for record in loaded:
            if record.state != "raised":
                self.records[record.name] = record
            elif not record.sealed:
                self._errors.setdefault(record.name, deque()).append(record)
        if renames:
            names = dict.fromkeys(record.name for record in loaded)
            pairs = ((replay.renamed(old, renames), old) for old in names)
            self._old_names = {new: old for new, old in pairs if new not in names}
        expected = replay.in_order(loaded)
        self._expected = {record.hash: record.position for record in expected}
        self._positions = list(self._expected.values())
        self.latest = expected[-1] if expected else None
        self.unasked = replay.Unasked(expected, renames)
        self.order.expect(self._positions, loaded[-1].position if loaded else 0)

    def stored_name(self, name: str) -> str:
        return self._old_names.get(name, name)

    def claim_name(self, name: str) -> str:
        """Like `stored_name`. If the job still uses an old name, the new name loses that record."""
        if self._old_names and name not in self._old_names:
            new = replay.renamed(name, self._attempt.job.renamed)
            if self._old_names.get(new) == name:
                del self._old_names[new]
        return self.stored_name(name)

    # Handing out records

    def take_error(self, name: str) -> Record | None:
        errors = self._errors.get(name)
        return self._whole(errors.popleft()) if errors else None

    def take(self, name: str) -> Record | None:
        """The name's next error, or else its other record."""
        self.unasked.discard(name)
        if record := self.take_error(name) or self.records.pop(name, None):
            if record.standing in ("disputed", "accepted"):
                # The code was mended, so the record must stop the next replay that strays.
                self.mark([record.hash], None)
                record = record._replace(standing=None)
            return self._whole(record)
        return None if self.all_in_memory else self._read(digest(name))

    def _whole(self, record: Record) -> Record:
        found = None if record.whole else self._read(record.hash)
        return record._replace(value=found.value, whole=True) if found else record

    def _read(self, hash: str) -> Record | None:
        return self._attempt.read(records.read, self._attempt.run_id, hash)

    def give(self, record: Record) -> None:
        """Returns when it is the record's turn."""
        if (position := self._expected.pop(record.hash, None)) is not None:
            self.order.give(position)
            if record.kind in replay.WAITS and self.is_latest(record):
                self._note_if_slow()

    def _note_if_slow(self) -> None:
        """Records a slow replay, since a run that waits repeats its replay at every wake-up."""
        attempt = self._attempt
        if (took := attempt.now() - attempt.began) > _SLOW:
            attempt.write(records.note_slow_replay, False, attempt.id, micros(took))

    def is_next(self, record: Record) -> bool:
        """Whether the job has been given all that came before this record."""
        before = bisect.bisect_left(self._positions, record.position)
        return not before or self.order.reached >= self._positions[before - 1]

    def is_latest(self, record: Record) -> bool:
        return self.latest is not None and self.latest.hash == record.hash

    # Straying

    @property
    def _may_stray(self) -> bool:
        return self.latest is not None and replay.may_stray(self.latest, self._attempt.job.source)

    def refuse_to_stray(self, name: str, kind: Kind) -> None:
        """Stops the run for review if a new action may be a recorded one under another name."""
        if self._may_stray and (record := self.unasked.conflict(name, kind)):
            attempt = self._attempt
            self.mark([each.hash for each in self.unasked.records.values()], "disputed")
            attempt.let_effects_finish(attempt.job.grace)
            message = replay.diverged(name, kind, record)
            raise attempt.abort(AttemptOutcome("review", "diverged", message))

    def leave_the_rest(self) -> bool:
        """Sets aside the records that the job has not reached. Returns whether there were any.

        It is called before a wait, by an attempt that has written records and has not caught up.
        Otherwise, if the job no longer asks for the latest record, no replay would ever catch up.
        Nothing is set aside if changed code could then do an action twice.
        """
        actions = any(each.kind != "step" for each in self.unasked.records.values())
        starts = any(each.kind == "start" for each in self.records.values())
        if self._may_stray and (actions or starts):
            return False
        rest = [hash for hash, at in self._expected.items() if at > self.order.reached]
        self.mark(rest, "aside")
        for hash in rest:
            self._expected.pop(hash, None)
        return bool(rest)

    def mark(self, hashes: list[str], standing: Standing | None) -> None:
        if hashes:
            self._attempt.write_together(records.mark, self._attempt.id, hashes, standing)
