"""Starting a run's children, each exactly once, in fenced commits."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Callable, Iterator, Sequence

from tenure._attempt.attempt import Attempt
from tenure._attempt.journal.journal import Journal
from tenure._attempt.stops import LOST
from tenure._db.connection import StoreConnection
from tenure._db.database import QueryOptions
from tenure._db.errors import Duplicate
from tenure._features.children import families, resumes
from tenure._features.children.families import Checkpoint, Family, FenceFailed
from tenure._model.start_request import StartRequest
from tenure._model.waits import CHILDREN_LIMIT, LEVELS_LIMIT
from tenure._runs.starting import requests, starts
from tenure._runs.starting.requests import Call, Origin
from tenure._runs.starting.starter import JobHandle, Starter, already_running, starter_of
from tenure._util.units import invalid
from tenure.errors import Misuse

_RESUME_CHUNK = 500


class ChildStarter:
    def __init__(self, attempt: Attempt) -> None:
        self._attempt = attempt
        self._family: Family | None = None
        self._started = 0
        self.unsaved: Checkpoint | None = None
        """A record that only saves later attempts a query, so it is written with the next start."""

    def require_job(self, given: object) -> Starter:
        if not isinstance(given, JobHandle):
            raise invalid("A child's job", given, "a job, as @app.job makes it")
        job = starter_of(given)
        if job.runtime is not self._attempt.runtime:
            raise Misuse(f"The job {job.name} belongs to another app, so it cannot be a child.")
        if refused := job.options.keys() & {"connection", "request_id"}:
            raise Misuse(
                f"A child takes no {min(refused)}: its name alone has it started exactly once."
            )
        return job

    def require_room(self, more: int) -> Family:
        """Refuses children past a limit."""
        attempt = self._attempt
        if self._family is None:
            family = attempt.read(families.read, attempt.run_id)
            self._family = self._family or family
        if self._family.level >= LEVELS_LIMIT:
            raise Misuse(f"A tree of runs may be at most {LEVELS_LIMIT} levels deep.")
        if self._family.children + self._started + more > CHILDREN_LIMIT:
            raise Misuse(f"A run may have at most {CHILDREN_LIMIT:,} children.")
        return self._family

    def request(self, job: Starter, calls: list[Call]) -> StartRequest:
        family, claim = self.require_room(len(calls)), self._attempt.claim
        request = job.request(
            calls, "child", Origin(claim.meta, family.tags, claim.context), family.options
        )
        request.shared |= {"parent": claim.id, "root": family.root}
        for key in family.keys.intersection(request.column("key")):
            raise Misuse(
                f"The key {key!r:.200} is held by this run or an ancestor, which ends only after "
                "its children. Give the child another key."
            )
        return request

    def commit(
        self,
        request: StartRequest,
        checkpoint: Checkpoint,
        label: str,
        first: int = 0,
        items: Sequence[str] = (),
    ) -> None:
        """Starts all or none. A busy key may raise `AlreadyRunning`, and a backlog `QueueFull`.

        A map gives the position of the `first` child, and the digests of the `items`.
        """
        attempt = self._attempt
        Journal.of(attempt).before_new(checkpoint.kind, checkpoint.name)
        saved = [checkpoint] if self.unsaved is None else [self.unsaved, checkpoint]
        self.unsaved = None
        saved = [*map(self._placed, saved)]
        work = functools.partial(families.start, attempt.id, request, first, items, saved)
        try:
            self._fenced(work, label)
        except starts.KeyHeld as held:
            raise attempt.blocking(already_running, attempt.runtime, held) from None
        self._started += len(request.items)

    def _placed(self, checkpoint: Checkpoint) -> Checkpoint:
        journal = Journal.of(self._attempt)
        place = journal.place(checkpoint.name, checkpoint.kind)
        return checkpoint._replace(name=journal.stored_name(checkpoint.name), place=place)

    def restart_resumed(self) -> None:
        """Starts again those children that a resumed rerun has taken over unfinished."""
        attempt = self._attempt
        while found := attempt.read(resumes.unstarted, attempt.run_id, _RESUME_CHUNK):
            attempt.check()
            work = functools.partial(resumes.restart, attempt.id, [*map(self._restart, found)])
            self._fenced(work, "the restart of resumed children")

    def _restart(self, old: resumes.Unstarted) -> resumes.Restart:
        if old.args is None or old.row is None:
            return resumes.Restart(old)
        attempt = self._attempt
        registry = attempt.runtime.registry
        request = requests.for_rerun(registry, old.row, old.args, old.meta, resume=not old.undone)
        request.shared |= {"parent": attempt.run_id, "root": self.require_room(0).root}
        if request.column("key"):
            # The job cannot catch a refusal here, so the child waits for a busy key.
            request.if_running = request.shared["if_running"] = "queue"
        record = old.record and old.record.replace(old.id, request.items[0]["id"])
        return resumes.Restart(old, request, record)

    def _fenced(self, work: Callable[[StoreConnection, bool], None], label: str) -> None:
        """`work` is told whether an earlier try of it may have committed."""
        attempt, database, tries = self._attempt, self._attempt.database, 0

        def write() -> None:
            nonlocal tries
            # Under the attempt's name, so that a successor can end it if this process freezes.
            with database.using_options(QueryOptions(attempt.lock_name, lock_wait=0.5)):
                while True:
                    tries += 1
                    with contextlib.suppress(Duplicate):  # The next try sees who took the key.
                        return database.write(work, tries > 1)

        with self._turn():
            attempt.observer.reached(f"before {label}")
            try:
                attempt.persist(write)
            except FenceFailed:
                raise attempt.abort(LOST) from None
        attempt.observer.reached(f"after {label}")

    @contextlib.contextmanager
    def _turn(self) -> Iterator[None]:
        with self._attempt.in_order():
            self._attempt.lock_transactions()
            try:
                yield
            finally:
                self._attempt.transaction_lock.release()
