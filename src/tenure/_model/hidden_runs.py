"""Hidden runs: Tenure's own work, such as calling a hook, stored as a run that no list shows.

That gives the work a run's retries and crash recovery. A run's `kind` says whether it is one.

A hidden run also has a job name of its own, `tenure:KIND:JOB`. That gives it its own lane, and
keeps it out of its job's limits and counts. Only this module builds or parses such a name. Code
that has the run itself reads its `kind`.
"""

from __future__ import annotations

from typing import Literal, cast

Kind = Literal["job", "on_finish", "on_purge", "tick"]
"""`job` is a user's run. The others are hidden."""

HOOK_KINDS: tuple[Kind, ...] = ("on_finish", "on_purge")
HIDDEN_KINDS: tuple[Kind, ...] = (*HOOK_KINDS, "tick")
HIDDEN_PREFIX = "tenure:"

ON_FINISH, ON_PURGE = 1, 2
"""Bits of a run's `hooks`: which hooks its app has."""


def job_name(kind: Kind, job: str) -> str:
    """The name under which hidden runs of this kind are stored for a user's job."""
    return f"{HIDDEN_PREFIX}{kind}:{job}"


def hook_kind(hook: int) -> Kind:
    return "on_finish" if hook == ON_FINISH else "on_purge"


def hook_job(hook: int, job: str) -> str:
    return job_name(hook_kind(hook), job)


def is_hidden(job: str) -> bool:
    return job.startswith(HIDDEN_PREFIX)


def kind_of(job: str) -> Kind:
    """The kind of the runs that are stored under this name."""
    return cast(Kind, job.split(":")[1]) if is_hidden(job) else "job"


def describe_job(job: str) -> str:
    """A job's name, or in words what a hidden run is for."""
    if not is_hidden(job):
        return job
    kind, _, name = job.removeprefix(HIDDEN_PREFIX).partition(":")
    return f"a tick of {name}" if kind == "tick" else f"the {kind} hook of {name}"
