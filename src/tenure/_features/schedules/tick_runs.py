"""The job behind the hidden runs that fire a tick, where that means calling the app's code."""

from __future__ import annotations

import functools
from typing import TYPE_CHECKING

from tenure._model.job_options import Declaration

if TYPE_CHECKING:
    from tenure._api.context import Context


@functools.cache
def declaration() -> Declaration:
    def fire(ctx: Context, job: str, tick: int, schedule: str | None) -> None:
        from tenure._features.schedules.firing import fire_in_runner

        fire_in_runner(ctx, job, tick, schedule)

    return Declaration(fire, {"retries": 10, "isolate": False, "on_interrupt": "resume"})
