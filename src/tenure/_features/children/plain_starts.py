"""Remembering a job's plain starts and sends, so that a replay does not repeat them.

A plain start is a `job.start(...)` inside a job. Unlike a child it has no name, so it is identified
by its job, its values, and how many such starts came before. A replay gets the earlier answer only
on its way to a later record. So the answer stays in memory until the job's next record or wait,
and a job that has neither writes nothing.
"""

from __future__ import annotations

import contextlib
import itertools
import json
import threading
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from tenure._attempt.attempt import MAP_SOURCE, Attempt, Extension, inside
from tenure._attempt.journal.journal import Journal
from tenure._features.children.calls import read_runs
from tenure._model.values.stored_json import compact
from tenure._runs.starting.requests import Call, checked_call
from tenure._runs.starting.starter import Starter
from tenure._util.text import digest
from tenure.errors import AlreadyRunning, InvalidTransition, QueueFull

_IDENTIFYING = ("key", "owner", "queue", "request_id", "tags")
"""The options that tell two starts apart. Others, such as times, often differ on each replay."""

Start = Callable[[list[Call]], list[Any]]
Purged = Callable[[str], Any]
"""Makes a stand-in `Run` for the id of a run that has been purged."""


class PlainStarts(Extension):
    def __init__(self, attempt: Attempt) -> None:
        super().__init__(attempt)
        self._journal = Journal.of(attempt)
        self._answered: Counter[str] = Counter()
        self._lock = threading.Lock()
        self._tokens = itertools.count()

    @contextlib.contextmanager
    def under_way(self) -> Iterator[None]:
        """Keeps another task's wait from ending the attempt until the block has its answer."""
        token = f"tenure:start:{next(self._tokens)}"
        self._journal.under_way.add(token)
        try:
            yield
        finally:
            self._journal.under_way.discard(token)

    def start(self, job: Starter, calls: list[Call], start: Start) -> list[Any]:
        """Calls `start`, unless an earlier attempt made the same call on its way to here."""
        if not self._applies():
            return start(calls)
        declaration = job.declaration
        texts = [checked_call(declaration, call)[1] for call in calls]
        digests = [declaration.arguments.digest(text) for text in texts]
        # Sorted, since a set gives the same items in another order in another process.
        order = sorted(range(len(calls)), key=digests.__getitem__)
        options = compact([job.options.get(name) for name in _IDENTIFYING])
        values = digest(options, *sorted(digests))

        def start_in_order() -> list[Any]:
            started = start([*texts])
            return [started[index] for index in order]

        found = self._once(declaration.names, values, start_in_order, job.purged_run)
        runs = dict(zip(order, found, strict=True))
        return [runs[index] for index in range(len(calls))]

    def send(
        self, targets: Sequence[str], values: str, send: Callable[[], Any], purged: Purged
    ) -> Any:
        """The same for a message. `targets` are a run's id, or the names of a job."""
        if not self._applies():
            return send()
        return self._once(targets, values, lambda: [send()], purged)[0]

    def _once(
        self, names: Sequence[str], values: str, call: Callable[[], list[Any]], purged: Purged
    ) -> list[Any]:
        keys = [digest(name, values) for name in names]
        if (dialect := self._attempt.database.dialect).cipher is not None:
            # A record from before there was a cipher has the plain digest in its name.
            keys = [*(dialect.digest(name, values) for name in names), *keys]
        with self.under_way():
            if (answer := self._recall(keys)) is not None:
                return self._again(answer, purged)
            self._journal.before_new("start", names[0])
            self._attempt.observer.began("start", names[0])
            if any(each.state == "raised" for each in self._journal.caught.unwritten()):
                # The job has caught these errors, and this start may follow from them.
                self._journal.caught.write()
            try:
                runs = call()
            except AlreadyRunning as error:
                self._keep(
                    keys[0], {"busy": str(error), "runs": [error.run.id] if error.run else []}
                )
                raise
            except (QueueFull, InvalidTransition) as error:
                self._keep(keys[0], {"full" if type(error) is QueueFull else "ended": str(error)})
                raise
            self._keep(keys[0], {"runs": [run.id for run in runs]})
            return runs

    def _applies(self) -> bool:
        """Whether a start here must be remembered.

        A step, an effect or a batch has its own record, and a cleanup runs in every attempt.
        """
        attempt = self._attempt
        enclosed = attempt.in_transaction or inside.get() not in (None, MAP_SOURCE)
        if attempt.over or attempt.cleaning or enclosed or self._journal.in_batch:
            return False
        if attempt.first_stop is not None and attempt.claim.ending and attempt.outcome is None:
            # An attempt that undoes is leaving the job's `finally` blocks, and does nothing new.
            raise attempt.abort(attempt.first_stop)
        return attempt.first_stop is None

    def _recall(self, keys: list[str]) -> dict[str, Any] | None:
        """The earlier answer, if any. `keys` has one for each job name, the present one first."""
        # A map's source is read again after the map's record has been given.
        if self._journal.caught_up and inside.get() != MAP_SOURCE:
            return None
        with self._lock:
            names = [_name(key, self._answered[keys[0]] + 1) for key in keys]
            name = next((name for name in names if self._journal.peek(name)), None)
            if name is None:
                return None
            self._answered[keys[0]] += 1
        answer: dict[str, Any] = json.loads(self._journal.recall(name))
        return answer

    def _keep(self, key: str, answer: dict[str, Any]) -> None:
        with self._lock:
            self._answered[key] += 1
            name = _name(key, self._answered[key])
        self._journal.save_later(name, "start", compact(answer))

    def _again(self, answer: dict[str, Any], purged: Purged) -> list[Any]:
        """Repeats an answer: raises its error, or returns its runs as they are now."""
        if "full" in answer:
            raise QueueFull(answer["full"])
        if "ended" in answer:
            raise InvalidTransition(answer["ended"])
        found = read_runs(self._attempt, answer["runs"])
        if "busy" in answer:
            raise AlreadyRunning(answer["busy"], next(iter(found.values()), None))
        return [found.get(id) or purged(id) for id in answer["runs"]]


def _name(key: str, occurrence: int) -> str:
    return f"tenure:start:{key}:{occurrence}"
