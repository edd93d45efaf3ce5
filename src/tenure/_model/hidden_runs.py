"""Hidden runs: Tenure's own work, such as calling a hook, stored as a run that no list shows.

That gives the work a run's retries and crash recovery. Its job's name is `tenure:KIND:JOB`.
"""

from __future__ import annotations

from typing import Literal

Kind = Literal["job", "on_finish", "on_purge", "tick"]

HIDDEN_PREFIX = "tenure:"
_HOOK_PREFIX = f"{HIDDEN_PREFIX}on_"

ON_FINISH, ON_PURGE = 1, 2
"""Bits of a run's `hooks`: which hooks its app has."""


def is_hidden(job: str) -> bool:
    return job.startswith(HIDDEN_PREFIX)


def is_hook(job: str) -> bool:
    return job.startswith(_HOOK_PREFIX)


def hook_job(hook: int, job: str) -> str:
    return f"{HIDDEN_PREFIX}{'on_finish' if hook == ON_FINISH else 'on_purge'}:{job}"


def kind_of(job: str) -> str:
    return job.split(":")[1] if is_hidden(job) else "job"


def job_name(kind: Kind, job: str) -> str:
    return f"{HIDDEN_PREFIX}{kind}:{job}"


def describe_job(job: str) -> str:
    """A job's name, or in words what a hidden run is for."""
    if not is_hidden(job):
        return job
    hook, _, name = job.removeprefix(HIDDEN_PREFIX).partition(":")
    return f"a tick of {name}" if hook == "tick" else f"the {hook} hook of {name}"
