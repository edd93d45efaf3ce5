"""A job that this process knows only by its name."""

from __future__ import annotations

from typing import Any

from tenure._model.job_options import Declaration
from tenure._model.start_options import StartOptions
from tenure._runs.runtime import Runtime
from tenure._runs.starting.starter import Starter
from tenure.errors import InvalidArguments

_WAYS_OUT = {
    "key": "its `key` is a function, or is made from a value that only its code can convert. "
    "Give the key with `using(key=…)`, or import the job",
    "partition": "its `partition` is a function, or is made from a value that only its code can "
    "convert. Import the job",
    "on_start": "its app has an `on_start` hook, and this one has none. Add the hook here too",
}


class RemoteStarter(Starter):
    """Looks the job up at each use, so that it needs no I/O to make, and follows deploys."""

    def __init__(self, runtime: Runtime, name: str, options: StartOptions) -> None:
        self.runtime = runtime
        self.options = options
        self._name = name
        self._latest: Starter | None = None

    @property
    def name(self) -> str:
        return self._name

    @property
    def declaration(self) -> Declaration:  # type: ignore[override]
        return self._published()[0]

    @property
    def doc(self) -> str | None:
        return None

    @property
    def shared(self) -> dict[str, Any]:
        return self._current().shared

    def with_options(self, options: StartOptions) -> Starter:
        return RemoteStarter(self.runtime, self._name, options)

    def request(self, *args: Any, **kwargs: Any) -> Any:
        return self._current().request(*args, **kwargs)

    def start(self, *args: Any, **kwargs: Any) -> list[Any]:
        return self._current().start(*args, **kwargs)

    def _published(self) -> tuple[Declaration, list[str]]:
        from tenure._features.remote import published

        return published.find(self.runtime, self._name)

    def _current(self) -> Starter:
        """The job as it is published now. Raises if a start here would leave something out."""
        job, needs_code = self._published()
        supplied = {"key": "key" in self.options, "on_start": self.runtime.registry.on_start}
        for option in needs_code:
            if not supplied.get(option):
                raise InvalidArguments(
                    f"Job {job.name} cannot be started by name: {_WAYS_OUT[option]}."
                )
        latest = self._latest
        if latest is None or latest.declaration is not job:
            latest = self._latest = Starter(self.runtime, job, self.options)
        return latest
