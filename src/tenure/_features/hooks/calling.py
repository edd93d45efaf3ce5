"""Calling an app's `on_finish` and `on_purge` functions, in the hidden run queued for them."""

from __future__ import annotations

import functools
import inspect
from typing import Any

from tenure._model.attempts import current_attempt
from tenure._model.hidden_runs import ON_FINISH, ON_PURGE, hook_job
from tenure._model.job_options import Declaration
from tenure._runs import purging, rows
from tenure._runs.registry import Hook, Registry

BUDGET = 60
"""Seconds for one call of a hook."""


class HookFailed(Exception):
    """Stands in for whatever a hook raised, so that even a `Failure` is retried."""


def hidden_jobs(registry: Registry) -> dict[str, Declaration]:
    return {
        hook_job(hook, name): declaration(hook)
        for hook in (ON_FINISH, ON_PURGE)
        for name in registry.declared
        if registry.hooks.bits_of(name) & hook
    }


@functools.cache
def declaration(hook: int) -> Declaration:
    def deliver(ctx: Any, record: dict[str, Any]) -> None:
        runtime = current_attempt.get().runtime
        run = runtime.make_run(rows.Record(rows.from_dict(record)), overdue=hook == ON_PURGE)
        declared, called = runtime.registry.hooks.of(hook, run.job), record.get("called", ())
        _call_each(ctx, [pair for pair in declared.items() if pair[0] not in called], run)
        if hook == ON_PURGE:
            purging.purge_run(runtime, run.id)

    return Declaration(deliver, {"retries": 15, "isolate": False, "on_interrupt": "resume"})


def call(function: Hook, run: Any) -> None:
    if inspect.iscoroutine(outcome := function(run)):
        import asyncio

        asyncio.run(outcome)


def _call_each(ctx: Any, owed: list[tuple[str, Hook]], run: Any) -> None:
    """Calls every function that has not yet succeeded, even if one fails."""

    def call_in_time(function: Hook) -> None:
        with ctx.stage("hook", budget=BUDGET):
            call(function, run)

    # Each attempt begins with the next function, so that one which hangs cannot starve the rest.
    first = (ctx.attempt - 1) % max(len(owed), 1)
    failures = []
    for name, function in owed[first:] + owed[:first]:
        try:
            if len(owed) == 1 and ctx.attempt == 1:
                # This needs no step or stage: the run's end records the call, and the supervisor
                # enforces the budget.
                call(function, run)
            else:
                ctx.step(name, functools.partial(call_in_time, function))
        except Exception as error:
            failures.append((name, error))
    if failures:
        names, errors = zip(*failures, strict=True)
        cause = errors[0] if len(errors) == 1 else ExceptionGroup("Several hooks failed.", errors)
        raise HookFailed(f"{', '.join(names)} failed for run {run.id}.") from cause
