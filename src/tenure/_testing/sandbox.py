"""An app pointed at a throwaway database, with a worker and a clock that the test controls."""

from __future__ import annotations

import contextlib
import tempfile
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, ParamSpec, Self, TypeVar

from tenure._api.app import App
from tenure._api.job import Job
from tenure._api.run import Run
from tenure._features import resources
from tenure._features.schedules.scheduler import Scheduler
from tenure._model.attempts import Claim
from tenure._runs.reading import reads
from tenure._runs.runtime import runtime_of
from tenure._runs.starting.starter import declaration_of
from tenure._testing import inline, interruptions
from tenure._testing.inline import InlineWorker, MovableClock
from tenure._util.units import Duration, seconds
from tenure.errors import InvalidArguments

P = ParamSpec("P")
R = TypeVar("R")


class Sandbox:
    """Inside its `with` block, `app` uses a new SQLite file, or the test `database` at this URL."""

    def __init__(self, app: App | None = None, *, database: str | None = None) -> None:
        self.app = app or App()
        self._url = database
        self._clock = MovableClock()
        self._worker = InlineWorker(self.app)
        self._stack = contextlib.ExitStack()

    def __enter__(self) -> Self:
        app = self.app
        with contextlib.ExitStack() as stack:
            folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="tenure-")))
            url = self._url or f"sqlite:///{folder / 'tenure.db'}"
            stack.enter_context(runtime_of(app).redirected(url, self._clock, str(folder / "files")))
            stack.callback(self._worker.close)
            stack.enter_context(resources.apart())
            self._clock.govern(runtime_of(app).database.dialect)
            app.migrate()
            Scheduler(runtime_of(app), ()).tick()  # schedules count from now
            self._stack = stack.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        self._stack.close()

    def run(self, job: Job[P, R], /, *args: P.args, **kwargs: P.kwargs) -> Run[R]:
        """Starts a run, and works it and its descendants. The clock skips each delay.

        It returns once the run has ended, needs review, or waits for a signal or a message.
        """
        self._require_own(job)
        return inline.finish(self._worker, self._clock, job.start(*args, **kwargs))

    def work(self) -> list[Run[Any]]:
        """Works all that is due, hooks and schedules included. Returns the runs it worked."""
        Scheduler(runtime_of(self.app), ()).tick()
        worked = []
        while claim := self._worker.work_next() or self._after_a_sweep():
            if claim.kind == "job":
                worked.append(claim.id)
        return [self.app.get(run_id) for run_id in dict.fromkeys(worked)]

    def advance(self, duration: Duration) -> None:
        """Moves Tenure's clocks forward: delays, deadlines, budgets, schedules and retention."""
        self._clock.skip(seconds(duration, "duration"))

    def override(self, resource: resources.Resource[Any], value: object) -> None:
        """Has the resource give `value`, and never open, until the sandbox closes."""
        if runtime_of(self.app).clock is not self._clock:
            raise InvalidArguments("Call override inside the sandbox's `with` block.")
        resources.override(resource, value)

    def started(self, job: Job[..., Any]) -> list[dict[str, Any]]:
        """The arguments of each of the job's runs, oldest first, with defaults filled in."""
        self._require_own(job)
        arguments = declaration_of(job).arguments
        runs = reversed(self.app.runs(job=job, limit=1_000_000))
        stored = (runtime_of(job).database.read(reads.arguments, run.id) for run in runs)
        return [arguments.with_defaults(arguments.load(text)) for text in stored]

    def assert_started(self, job: Job[..., Any], /, **arguments: Any) -> None:
        """Asserts that exactly one run of the job has these arguments, among any others."""
        __tracebackhide__ = True
        started = self.started(job)
        matching = [each for each in started if arguments.items() <= each.items()]
        if len(matching) != 1:
            raise AssertionError(
                f"{len(matching)} runs of {job.name} have {arguments}, not one. Started: {started}"
            )

    def assert_interruptible(
        self,
        job: Job[..., R],
        arguments: Mapping[str, Any] | None = None,
        /,
        *,
        check: Callable[[Run[R]], object],
        check_undone: Callable[[Run[R]], object] | None = None,
        reset: Callable[[], object] | None = None,
        signals: Mapping[str, Any] | None = None,
        messages: Sequence[Any] = (),
    ) -> list[str]:
        """Runs the job once for each point where it can be cut, cuts it there, and resumes it.

        `check(run)` asserts on each outcome. Before each run, a SQLite database is put back as it
        was, and `reset()` is called to put back all else. Each of `signals` is sent when it is
        waited for, and other waits time out. In one more run, the job is replayed at every wait,
        and must take the same path. Returns the cuts that were made.

        The next of `messages` is sent whenever one is waited for. A conversation that has no end
        passes if it waits for another after the last.

        A job with undos is also failed at each point. Its undos must then succeed, and
        `check_undone(run)` asserts that they have put everything back.
        """
        __tracebackhide__ = True
        self._require_own(job)
        unsent: list[Any] = []
        statuses: list[str] = []

        def begin() -> Run[R]:
            unsent[:] = messages
            return job.start(**arguments or {})

        def check_conversation(run: Run[R]) -> object:
            statuses.append(run.status)
            if run.status != (statuses[0] if messages else "completed"):
                raise AssertionError(f"The run is {run.status}. {run.message or ''}")
            return check(run)

        return interruptions.prove(
            runtime_of(self.app).database,
            self._worker,
            begin,
            lambda run: inline.finish(self._worker, self._clock, run, signals or {}, unsent),
            check_conversation,
            check_undone,
            reset,
        )

    def _after_a_sweep(self) -> Claim | None:
        return self._worker.work_next() if self._worker.sweep() else None

    def _require_own(self, job: Job[..., Any]) -> None:
        if runtime_of(job) is not runtime_of(self.app) or runtime_of(job).clock is not self._clock:
            raise InvalidArguments(f"Job {job.name} is not of an open sandbox's app.")
