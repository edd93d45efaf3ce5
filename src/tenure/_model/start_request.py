"""A request to record runs: as an `on_start` hook sees it, and as the database takes it."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

from tenure._model.reports import Keep
from tenure._model.states import IfRunning
from tenure._model.waits import earliest
from tenure._util.text import digest, digest64
from tenure._util.units import micros, seconds

DEBOUNCE_FACTOR = 10
"""A burst of starts delays a run by at most this many times its debounce."""

Permissions = Callable[[str, str, str | None], bool]
"""Whether the caller may `read`, `cancel` or `send` to the run that has this id and this owner."""
Cause = Literal["start", "child", "tick", "rerun"]


class Start:
    """A run that is about to be recorded. A hook may change `meta` and `tags`, and no more."""

    __slots__ = ("_args", "_cause", "_job", "_owner", "_run_id", "meta", "tags")

    def __init__(
        self,
        run_id: str,
        job: str,
        args: Mapping[str, Any],
        owner: str | None,
        cause: Cause,
        meta: dict[str, Any],
        tags: set[str],
    ) -> None:
        self._job, self._args, self._owner, self._cause = job, args, owner, cause
        self._run_id = run_id
        self.meta = meta
        self.tags = tags

    def __repr__(self) -> str:
        return f"<Start {self._job} {self._cause}>"

    @property
    def run_id(self) -> str:
        """The id that the run will have, unless the start is refused or returns an earlier run."""
        return self._run_id

    @property
    def job(self) -> str:
        """The job's name."""
        return self._job

    @property
    def args(self) -> Mapping[str, Any]:
        """As the job will get them, defaults included."""
        return self._args

    @property
    def owner(self) -> str | None:
        """Whom the run will belong to."""
        return self._owner

    @property
    def cause(self) -> Cause:
        """What makes the run: `"start"`, `"child"`, `"tick"` or `"rerun"`."""
        return self._cause


StartHook = Callable[[Start], object]


@dataclass
class StartRequest:
    shared: dict[str, Any]
    """Columns that all of its runs have in common."""
    items: list[dict[str, Any]]
    """Each run's own columns, `id` and `args` among them; the same names in each."""
    delay: int = 0
    at: int | None = None
    max_pending: int | None = None
    names: tuple[str, ...] = ()
    """The job's name and aliases, over which `max_pending` counts."""
    durations: dict[str, int] = field(default_factory=dict)
    """`deadline_at` and `start_by`, if they were given as durations from the run's creation."""
    if_running: IfRunning = "refuse"
    debounced: bool = False
    """Whether each later start postpones the run by `delay` again."""
    signatures: dict[str, str] = field(default_factory=dict)
    """For `follow` and `replace`, by run id: a digest of the job, arguments and options.

    A later start with the same digest gets that run, and not a new one.
    """
    alias_keys: dict[str, list[str]] = field(default_factory=dict)
    """For each `request_key`, what it would be under each of the job's aliases."""
    untyped_args: str | None = None
    """What formats 0001 and 0002 stored as `request_args`: a digest of the plain JSON alone."""
    may: Permissions | None = None
    answers: list[str] = field(default_factory=list)
    """Set by the store, unless a busy key is refused: the id of the run for each item."""

    @property
    def has_limits(self) -> bool:
        shared = self.shared
        instant = shared.get("deadline_at") is not None or shared.get("start_by") is not None
        return instant or bool(self.durations)

    def limits(self, now: int) -> dict[str, int]:
        """The `deadline_at` and `start_by` that the runs have, if they are created `now`."""
        instants = {name: self.shared.get(name) for name in ("deadline_at", "start_by")}
        limits = {name: at for name, at in instants.items() if at is not None}
        return limits | {name: now + duration for name, duration in self.durations.items()}

    def due_at(self, now: int) -> int:
        return now + self.delay if self.at is None else self.at

    def value(self, item: dict[str, Any], name: str) -> Any:
        """A column of one of the runs, whether it is the run's own or shared."""
        return item.get(name, self.shared.get(name))

    def column(self, name: str) -> list[str]:
        return [item[name] for item in self.items] if name in self.items[0] else []


def lane_of(job: str, queue: str) -> int:
    """The runs of one job in one queue. Workers claim by lane, so no lane can block another."""
    return digest64(job, queue)


def placement(job: str, queue: str, priority: int) -> dict[str, Any]:
    return {"job": job, "queue": queue, "lane": lane_of(job, queue), "rank": -priority}


def retention(keep: Keep) -> dict[str, int]:
    status = micros(seconds(keep.status, "status"))
    result = min(status, micros(seconds(keep.result, "result")))
    diagnostics = min(status, micros(seconds(keep.diagnostics, "diagnostics")))
    return {
        "keep_status": status,
        "keep_result": result,
        "keep_diagnostics": diagnostics,
        "keep_shortest": min(result, diagnostics),
    }


def key_columns(key: str) -> dict[str, str]:
    hashed = digest(key)
    return {"key": key, "key_hash": hashed, "active_key": hashed}


def readiness(now: int, due_at: int, expires_at: int | None) -> dict[str, Any]:
    """The queue columns of a run that becomes pending."""
    ready = due_at <= now
    wake_at = earliest([None if ready else due_at, expires_at])
    return {"due_at": due_at, "ready": int(ready), "wake_at": wake_at}
