"""A run's records as its job asks for them: giving back what is known, and writing what is new."""

from __future__ import annotations

import contextlib
import sys
from collections import Counter
from collections.abc import Callable, Iterator
from contextvars import ContextVar
from typing import Any

from tenure._attempt.attempt import Attempt, Extension, current, inside
from tenure._attempt.journal import shared_commits
from tenure._attempt.journal.caught import Caught, Unwritten, keep_recognisable
from tenure._attempt.journal.replay import Replay
from tenure._attempt.outcomes import ends_the_run
from tenure._attempt.stops import Stage
from tenure._db.connection import StoreConnection
from tenure._model.outcome import AttemptOutcome
from tenure._model.replay import ACTIONS, AWAITED, UNFINISHED, WAITS, Kind, Place, Record, State
from tenure._model.values import codec
from tenure._runs.records import NewRecord
from tenure._util.text import KEY_LIMIT, checked, digest
from tenure.errors import InvalidArguments, Misuse, StageTimeout

_batches_here: ContextVar[tuple[BatchNames, ...]] = ContextVar("tenure_batches", default=())
_inner_names: ContextVar[list[str] | None] = ContextVar("tenure_inner_names", default=None)
"""The names that the function of a step or an effect has itself asked for."""

_FUNCTIONS = {"step": "a step", "once": "a step", "effect": "an effect or its verify"}
_CHILDREN = ("child", "map")


class BatchNames:
    """The names that the job has asked for in one batch."""

    def __init__(self, loop: str, first: int) -> None:
        self.label = f"{digest(loop)}-{first}"
        self.finished: list[str] = []
        self.failed: list[str] = []
        self.occurrences: Counter[str] = Counter()
        self.current = True
        """Until the loop moves on, which may be well after the batch's commit."""


class Work:
    """One try at a step, an effect, a `once` or a batch."""

    def __init__(self, key: str, name: str, skipped: bool) -> None:
        self.key = key
        self.name = name
        self.skipped = skipped
        """True while a loop reads past the items that it has already committed."""


_work_here: ContextVar[tuple[Work, ...]] = ContextVar("tenure_work", default=())


class Journal(Extension):
    def __init__(self, attempt: Attempt) -> None:
        super().__init__(attempt)
        self._committing: list[Unwritten] = []
        self.replay = Replay(attempt)
        self.order = self.replay.order
        self.caught = Caught(attempt, lambda: self.names_asked)
        self.names_asked = 0
        self._used: dict[str, int] = {}
        """Names under way or finished in this attempt, until a batch's commit seals them.

        Each has the value that `names_asked` had when the job asked for it.
        """
        self._places: dict[str, Place] = {}
        """The `Place` of each child's or wait's record, which it keeps when it is written again."""
        self._results: dict[str, int] = {}
        """The positions of new results that the job has not been given yet."""
        self._open_batches: list[BatchNames] = []
        """The names finished in each batch that is not committed yet, outermost first."""
        self.under_way: set[str] = set()
        """The steps and effects that have begun and not ended."""
        self._open_work: dict[Work, bool] = {}
        """Oldest first. The value is false for work that began on a plain thread of the job's."""
        self.with_undo: set[str] = set()
        """The effects and `once`s whose records must say that they have an undo."""
        self.before_new: Callable[[str, str], None] = lambda kind, name: None
        """Called with the kind and name of work that is not replayed. It may stop the job."""
        self._patches: dict[str, bool] = {}
        self._occurrences: Counter[str] = Counter()
        self._timeouts: dict[Stage, Record] = {}
        """The open stages that timed out in an earlier attempt."""
        self._has_recorded = False
        self._job_has_ended = False

    @property
    def caught_up(self) -> bool:
        self.replay.load()
        return self.order.caught_up

    @property
    def only_repeating(self) -> bool:
        """Whether this attempt has so far only replayed old records."""
        return not self.order.caught_up and not self._has_recorded

    @property
    def names_held(self) -> int:
        return len(self._used)

    def holds(self, name: str) -> bool:
        """Whether this attempt has used the name, and no batch has sealed it since."""
        return self.stored_name(name) in self._used

    def stored_name(self, name: str) -> str:
        """The name under which the record is stored: the old one, if the job has renamed it."""
        return self.replay.stored_name(name)

    def peek(self, name: str) -> Record | None:
        """An earlier record that the job has not asked for yet. Its value may be left out."""
        self.replay.load()
        return self.replay.records.get(self.stored_name(name))

    def unused_values(self, kind: Kind) -> list[str]:
        records = list(self.replay.records.values())
        return [record.value for record in records if record.kind == kind and record.value]

    def numbered(self, name: str) -> str:
        """A name for something that the job may do many times without naming it.

        Each batch counts for itself, since a replay skips those that have committed.
        """
        around = _current_batches()
        counts = around[-1].occurrences if around else self._occurrences
        counts[name] += 1
        return ":".join(("tenure", *(names.label for names in around), name, str(counts[name])))

    # Asking for a name

    @contextlib.contextmanager
    def using(self, name: str, kind: Kind) -> Iterator[Any]:
        """Reserves the name, and yields its record from an earlier attempt, or `None`.

        If the record is of an error, that error is raised. If the replay has strayed, a stop is
        raised. If the block saves a result, leaving the block waits for that result's turn.
        """
        attempt = self._attempt
        attempt.refuse_in_transaction(f"The {kind} {name!r:.200}")
        checked(name, f"The name of a {kind}", KEY_LIMIT)
        self.caught.handling(sys.exception())
        attempt.check()
        self.replay.load()
        stored = self._reserve(name)
        record = None
        try:
            record = self._earlier(name, stored, kind)
            if record is not None and record.state == "raised":
                self._add_to_batch(stored, finished=False)
                raise self.caught.rebuild(record)
            with self._calling(stored, kind) if kind in _FUNCTIONS else contextlib.nullcontext():
                yield record
        except BaseException as error:
            self._release(stored)
            self._hand_over(stored, record, delivered=isinstance(error, Exception))
            keep_recognisable(error)
            raise
        self._add_to_batch(stored)
        try:
            self._hand_over(stored, record, delivered=True)
        except BaseException:
            self._release(stored)
            raise

    def finished(self, name: str, kind: Kind) -> Any:
        """A quicker `using` for a name that is known to be done. Otherwise it returns `None`."""
        replay = self.replay
        record = replay.records.get(name) if isinstance(name, str) else None
        if record is None or record.state != "done" or record.kind != kind or record.sealed:
            return None
        if not record.whole or replay.is_latest(record):
            return None
        self._attempt.raise_if_due()
        self._reserve(name)
        replay.take(name)
        try:
            replay.give(record)
        except BaseException:
            self._release(name)
            raise
        if self._open_batches:
            self._add_to_batch(name)
        self._expire_stages()
        return record

    def recall(self, name: str) -> str:
        """The value of a record that `peek` has found. Unlike `using`, this is no safe point."""
        self.names_asked += 1
        record = self.replay.take(name)
        assert record is not None and record.value is not None
        self.replay.give(record)
        self._hand_over(name, record, delivered=True)
        return record.value

    def _reserve(self, name: str) -> str:
        self.names_asked += 1
        stored = self.replay.claim_name(name)
        if stored in self._used:
            raise _reused(name)
        self._used[stored] = self.names_asked
        if (inner := _inner_names.get()) is not None:
            inner.append(stored)
        return stored

    def _release(self, stored: str) -> None:
        self._used.pop(stored, None)
        self.replay.all_in_memory = False

    def _earlier(self, name: str, stored: str, kind: Kind) -> Record | None:
        """Returns once the job may have the record, or may do the work if there is none."""
        replay, behind = self.replay, not self.order.caught_up
        record = replay.take(stored)
        if record is not None:
            if record.sealed:
                raise _reused(name)
            # A step may become a `once`, and formats before 0003 did not tell the two apart.
            if record.kind != kind and {record.kind, kind} != {"step", "once"}:
                raise Misuse(f"The name {name!r:.200} belongs to a {record.kind} of this run.")
            if kind in (*_CHILDREN, *AWAITED) and record.state != "not_applied":
                self._places[stored] = Place(record.position, record.source, record.standing)
            replay.give(record)
            if record.state not in UNFINISHED:
                return record
            if replay.is_latest(record):
                self._attempt.observer.caught_up()
        is_new = record is None or record.state == "not_applied"
        is_work = is_new or kind not in _CHILDREN
        if (behind or self._timeouts) and is_work:
            self._time_out_again()
            self.order.hold(is_wait=kind in (*AWAITED, "time", "join"))
            self._attempt.raise_if_due()
        if is_work and kind != "join":
            self.before_new(kind, name)
        if behind and is_new and kind in ACTIONS:
            replay.refuse_to_stray(name, kind)
        if is_new and kind != "join":
            self._attempt.observer.began(kind, name)
        return record

    @contextlib.contextmanager
    def _calling(self, stored: str, kind: Kind) -> Iterator[None]:
        """Around the call of a step's, a `once`'s or an effect's function."""
        since, is_inner = self.names_asked, _inner_names.get() is not None
        self.under_way.add(stored)
        tokens = inside.set(_FUNCTIONS[kind]), _inner_names.set([])
        try:
            yield
        except Exception as error:
            # An error that a stop caused says nothing about the function.
            if self._attempt.first_stop is None:
                self._set_inner_aside()
                self.caught.write_if_many()
                place = self.new_place(stored, kind, "raised")
                place = place._replace(standing="aside") if is_inner else place
                self.caught.note(stored, kind, error, place, since)
                self._add_to_batch(stored, finished=False)
            raise
        finally:
            self.under_way.discard(stored)
            inside.reset(tokens[0])
            _inner_names.reset(tokens[1])

    def _set_inner_aside(self) -> None:
        """Sets aside the records of nested calls, since a replay skips the function around them."""
        if inner := _inner_names.get():
            self.replay.mark([digest(name) for name in inner], "aside")
            inner.clear()

    def _hand_over(self, stored: str, record: Record | None, *, delivered: bool) -> None:
        if (position := self._results.get(stored)) is not None:
            try:
                (self.order.hand_over if delivered else self.order.abandon)(position)
            finally:
                self._results.pop(stored, None)
        if (
            delivered
            and record
            and self.replay.is_latest(record)
            and record.state not in UNFINISHED
        ):
            self._attempt.observer.caught_up()
        self._expire_stages()

    def value(self, name: str, stored: str, annotation: Any = Any) -> Any:
        """What a record holds. One that does not fit `annotation` raises `InvalidArguments`."""
        try:
            return codec.load(stored, annotation)
        except codec.Misfit as error:
            raise InvalidArguments(f"The value of {name!r:.200} {error}.") from None
        except codec.Unreadable as error:
            raise self.unreadable(name, error) from None

    def unreadable(self, name: str, error: codec.Unreadable) -> BaseException:
        """Stops the run for review, since only a person can bring the value's class back."""
        message = f"The value of {name!r:.200} {error}."
        return self._attempt.abort(AttemptOutcome("review", "unreadable_value", message))

    # The work that is under way

    @contextlib.contextmanager
    def working(self, name: str, done: int | None = None, skipped: bool = False) -> Iterator[None]:
        """Wraps work that is not replayed, and its record. `done` counts a loop's earlier items."""
        attempt = self._attempt
        work = Work(digest(self.stored_name(name), str(done)), name, skipped)
        for extension in attempt.extensions.values():
            extension.before_work(work.key)
        # Never reset, because a loop's generator may be closed in another context.
        _work_here.set((*filter(self._open_work.__contains__, _work_here.get()), work))
        self._open_work[work] = current.get() is attempt
        try:
            yield
        finally:
            del self._open_work[work]
        for extension in attempt.extensions.values():
            extension.after_work(work.key)

    def work_here(self) -> Work | None:
        """The innermost work around the caller."""
        around = [work for work in _work_here.get() if work in self._open_work]
        if not around and current.get() is not self._attempt:
            # A plain thread inherits no context variables, so it counts as inside the job's work.
            around = [work for work, own in self._open_work.copy().items() if own]
        return around[-1] if around else None

    @property
    def given_up_to(self) -> int:
        """The position up to which the job has been given its records."""
        return min(self._results.copy().values(), default=self.order.reached + 1) - 1

    # Writing

    def save(
        self,
        name: str,
        kind: Kind,
        state: State,
        value: str | None = None,
        must_persist: bool = True,
    ) -> None:
        attempt = self._attempt
        if state == "done" and kind in _FUNCTIONS:
            self._set_inner_aside()
        place, stored = self.place(name, kind, state), self.stored_name(name)
        record = NewRecord(attempt.id, stored, kind, state, value, place)
        shared_commits.save(attempt, record, must_persist)

    def before_record(self) -> None:
        self.caught.write()

    def in_commit(self, db: StoreConnection) -> bool:
        """The job has gone on from the errors that it caught, so they commit with its next work."""
        self._committing = self.caught.unwritten()
        return self.caught.save(db, self._committing)

    def after_commit(self) -> None:
        self.caught.written(self._committing)

    def save_later(self, name: str, kind: Kind, value: str) -> None:
        """Has the record written with the job's next commit, or before its next wait."""
        place = self.new_place(name, kind, "done")
        self.caught.add(Unwritten(digest(name), name, kind, value, place, "done"))

    def place(self, name: str, kind: Kind, state: State = "open") -> Place:
        """The `Place` for a record that is about to be written. Writes the caught errors first."""
        place = self.new_place(self.stored_name(name), kind, state)
        self._attempt.before_record()
        return place

    def new_place(self, stored: str, kind: Kind, state: State) -> Place:
        """Like `place`, but writes nothing: a job's transaction writes the errors as it commits."""
        self.replay.load()
        if stored in self._places and (kind in _CHILDREN or state == "fatal"):
            return self._places[stored]
        self._has_recorded = True
        is_result = (
            state not in UNFINISHED
            and (kind in _FUNCTIONS or kind in WAITS)
            and kind not in _CHILDREN
            and stored in self._used
            and stored not in self._results
        )
        position = self.order.new_position(of_result=is_result)
        if is_result:
            self._results[stored] = position
        # A replay must not expect these records: it skips cleanups, and may skip a patch.
        aside = self._job_has_ended or self._attempt.cleaning or kind == "patch"
        place = Place(position, self._attempt.job.source, "aside" if aside else None)
        if stored in self.with_undo and state != "raised":
            place = place._replace(undo_role="has_undo")
        if kind in (*_CHILDREN, *AWAITED):
            self._places[stored] = place
        return place

    def patched(self, name: str) -> bool:
        self._attempt.refuse_in_transaction("ctx.patched")
        key = f"tenure:patch:{checked(name, 'The name of a patch')}"
        self._attempt.check()
        self.replay.load()
        if key not in self._patches:
            record = self.replay.take(self.replay.claim_name(key))
            answer = (
                self.order.caught_up if record is None else self.value(name, record.value or "")
            )
            self._patches.setdefault(key, answer)
            if record is None:
                self.save(key, "patch", "done", codec.dump(self._patches[key]))
        return self._patches[key]

    # Batches

    @property
    def in_batch(self) -> bool:
        return bool(_current_batches())

    def _add_to_batch(self, stored: str, *, finished: bool = True) -> None:
        if not self._open_batches:
            return
        # A plain thread inherits no context variables, so it counts as inside every open batch.
        around = _batches_here.get() if current.get() is self._attempt else self._open_batches
        if open_around := [names for names in around if names in self._open_batches]:
            (open_around[-1].finished if finished else open_around[-1].failed).append(stored)

    def begin_batch(self, loop: str, first: int) -> BatchNames:
        names = BatchNames(loop, first)
        self._open_batches.append(names)
        _batches_here.set((*_current_batches(), names))
        return names

    def end_batch(self, names: BatchNames) -> None:
        with contextlib.suppress(ValueError):
            self._open_batches.remove(names)

    def to_seal(self, names: BatchNames) -> list[str]:
        """The hashes of the batch's records, its caught errors included."""
        errors = (hash for name in dict.fromkeys(names.failed) for hash in self.caught.hashes(name))
        return [*map(digest, names.finished), *errors]

    def sealed(self, names: BatchNames) -> None:
        """Forgets names that the database now remembers, so that memory holds only one batch's."""
        for name in names.finished:
            self._release(name)
            self._places.pop(name, None)
        for name in names.failed:
            self.caught.seal(name)

    def take_back(self, name: str) -> None:
        """Frees the name of a result that never reached the job, so that the job can ask again."""
        self._release(self.stored_name(name))

    # Stages

    @contextlib.contextmanager
    def timed(self, name: str, block: contextlib.AbstractContextManager[Stage]) -> Iterator[Stage]:
        """Enters a stage that has a budget. If it timed out before, it does so again."""
        self.replay.load()
        stored = self.stored_name(self.numbered(f"stage:{name}"))
        record, stage = self.replay.take_error(stored), None
        try:
            with block as stage:
                if record is not None:
                    self._timeouts[stage] = record
                    self._expire_stages()
                yield stage
                if record is not None:
                    stage.expire(self._attempt.now())
        except StageTimeout as error:
            if stage is not None and stage.timed_out and self._attempt.first_stop is None:
                if record is None:
                    place = self.new_place(stored, "stage", "raised")
                    self.caught.note(stored, "stage", error, place, self.names_asked)
                else:
                    self.replay.give(record)
                    self.caught.mark(error, stored, record.hash, self.names_asked)
                self._add_to_batch(stored, finished=False)
            raise
        finally:
            if stage is not None:
                self._timeouts.pop(stage, None)

    def _expire_stages(self) -> None:
        for stage, record in list(self._timeouts.items()):
            if self.replay.is_next(record):
                stage.expire(self._attempt.now())

    def _time_out_again(self) -> None:
        """Raises a stage's recorded timeout, so that a replay skips the work that it prevented."""
        for stage in self._attempt.stages_here() if self._timeouts else ():
            if (record := self._timeouts.get(stage)) is not None:
                self.replay.give(record)
                stage.expire(self._attempt.now())
                self._attempt.raise_if_due()

    # Waits, and the end of the attempt

    def block_on(self, name: str) -> None:
        """Records that the job waits for children. It asks for the name once they have ended."""
        if (record := self.peek(name)) is None:
            self.save(name, "join", "open")
        elif record.state == "open":
            self.replay.give(record)
            if self.replay.is_latest(record):
                self._attempt.observer.caught_up()

    def before_wait(self) -> bool:
        """Writes what must not be lost when the attempt ends. Returns whether there was any."""
        had_errors = bool(self.caught.unwritten())
        self._attempt.before_record()
        behind = self._has_recorded and not self.order.caught_up
        return (behind and self.replay.leave_the_rest()) or had_errors

    def job_ended(self, error: Exception | None) -> None:
        """Called when the job's function has returned, or has raised `error`."""
        self._job_has_ended = True
        if error is None:
            if any(each.state == "raised" for each in self.caught.unwritten()):
                self.caught.write()  # An effect in doubt may yet have the run resumed.
        else:
            if message := self.caught.missing_attribute(error):
                raise self._attempt.abort(AttemptOutcome("review", "diverged", message)) from error
            since, used = self.caught.handled_since(error), list(self._used.items())
            in_handler = [name for name, asked in used if since is not None and asked > since]
            if self.with_undo.intersection(in_handler) and ends_the_run(self._attempt, error):
                self.caught.write()  # A replay needs the error to reach its handler's undos.
                return
            # The next attempt may not meet the error, and then does not enter its handler.
            self.replay.mark([*map(digest, in_handler), *self.caught.forget(error)], "aside")


def _current_batches() -> list[BatchNames]:
    """The batches around the caller whose loops have not moved on, outermost first."""
    return [names for names in _batches_here.get() if names.current]


def _reused(name: str) -> Misuse:
    return Misuse(
        f"This run has already used the name {name!r:.200}. "
        'Make each name from the data, as in f"email:{order.id}".'
    )
