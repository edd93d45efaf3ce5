"""Which of an app's jobs this worker is able to run, and in which runners."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from importlib.util import find_spec

from tenure._model.hidden_runs import describe_job
from tenure._model.job_options import Declaration
from tenure._runs.registry import Registry
from tenure._util.logs import log
from tenure._worker.processes.pools import Pool
from tenure.errors import InvalidArguments


@dataclass(frozen=True, kw_only=True)
class Settings:
    """What `tenure worker` and `tenure run` ask of a supervisor."""

    concurrency: int = 4
    shared: int = 100
    queues: Sequence[str] = ()
    """Empty means all."""
    drain: float = 25.0
    until_idle: bool = False
    max_runs: int | None = None
    """An isolated runner is replaced after this many runs."""
    health: tuple[str, int] | None = None
    """The host and port on which to answer probes."""
    only: str | None = None
    """Work this one run, and end when it has."""
    quiet: bool = False
    """Send what jobs print to standard error."""


_HOOK_SLOTS = 20
"""The fewest slots for hooks. They get as many as shared runs do, so that they can keep up."""


def runnable(jobs: dict[str, Declaration], async_driver: str) -> dict[str, Declaration]:
    """Leaves out the async jobs if their packages are missing, so that other workers take them."""
    if not jobs:
        log.warning("The app declares no jobs. Import their modules in the one that -A names.")
    asynchronous = [name for name, job in jobs.items() if job.is_async]
    # SQLAlchemy's name for psycopg's async side is not a module's.
    needed = ("greenlet", async_driver.removesuffix("_async"))
    if not asynchronous or all(map(find_spec, needed)):
        return jobs
    problem = (
        f"This worker cannot run {', '.join(map(describe_job, asynchronous))}: async code needs "
        "Tenure's `async` extra. Install it with: pip install 'tenure[async]'"
    )
    if len(asynchronous) == len(jobs):
        raise InvalidArguments(problem)
    log.error("%s", problem)
    return {name: job for name, job in jobs.items() if not job.is_async}


def expected(jobs: dict[str, Declaration], settings: Settings) -> set[str]:
    """The jobs whose declared queue this worker serves. Others may be started in its queues too."""
    return {
        name for name, job in jobs.items() if not settings.queues or job.queue in settings.queues
    }


def pools_for(
    jobs: dict[str, Declaration], registry: Registry, settings: Settings
) -> dict[str, Pool]:
    """The pool of each job, by name."""
    hooks = registry.hooks.bits_of
    isolated = Pool(1 if settings.only else settings.concurrency, False, hooks, settings.max_runs)
    shared = Pool(settings.shared, True, hooks)
    # Hooks have their own runner, so they wait for no job, and killing a hung hook kills no job.
    for_hooks = Pool(max(_HOOK_SLOTS, settings.shared), True, hooks)
    chosen = {
        name: for_hooks if job.kind != "job" else isolated if job.isolate else shared
        for name, job in jobs.items()
    }
    likely = [chosen[name] for name in expected(jobs, settings) if jobs[name].kind == "job"]
    (isolated if isolated in (likely or chosen.values()) else shared).in_use = True
    return chosen
