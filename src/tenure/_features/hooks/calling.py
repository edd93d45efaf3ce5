"""The job behind the hidden runs that call `on_finish` and `on_purge`."""

from __future__ import annotations

from functools import partial
from typing import TYPE_CHECKING, Any

from tenure._api.run import Run, snapshot_of
from tenure._features.hooks import hooks
from tenure._model.hidden_runs import ON_PURGE
from tenure._model.job_options import Declaration
from tenure._runs.runtime import Runtime

if TYPE_CHECKING:
    from tenure._api.context import Context


def add(
    runtime: Runtime,
    kind: int,
    hook: hooks.Hook,
    jobs: tuple[str, ...] | None = None,
) -> None:
    runtime.registry.hooks.add(kind, hook, jobs)
    runtime.registry.hook_jobs[kind] = _declaration(runtime, kind)


def _declaration(runtime: Runtime, kind: int) -> Declaration:
    def deliver(ctx: Context, record: dict[str, Any]) -> None:
        from tenure._runs.rows import Record, from_dict

        run = snapshot_of(runtime, Record(from_dict(record)), overdue=kind == ON_PURGE)
        owed = runtime.registry.hooks.of(kind, run.job)
        _call_each(
            ctx, [pair for pair in owed.items() if pair[0] not in record.get("called", ())], run
        )
        if kind == ON_PURGE:
            from tenure._runs.purging import purge_run

            purge_run(runtime, run.id)

    return Declaration(
        deliver, {"retries": hooks.RETRIES, "isolate": False, "on_interrupt": "resume"}
    )


def _call_each(ctx: Context, owed: list[tuple[str, hooks.Hook]], run: Run[Any]) -> None:
    """Calls every hook that has not yet succeeded, even if one fails."""

    def call(hook: hooks.Hook) -> None:
        with ctx.stage("hook", budget=hooks.BUDGET):
            hooks.call(hook, run)

    # Each attempt begins with another, so that one which has to be killed starves none.
    first = (ctx.attempt - 1) % max(len(owed), 1)
    failures = []
    for name, hook in owed[first:] + owed[:first]:
        try:
            if len(owed) == 1 and ctx.attempt == 1:
                # The end of the hidden run is its record, and the supervisor keeps its time.
                hooks.call(hook, run)
            else:
                ctx.step(name, partial(call, hook))
        except Exception as error:
            failures.append((name, error))
    if failures:
        names, errors = zip(*failures, strict=True)
        cause = errors[0] if len(errors) == 1 else ExceptionGroup("Several hooks failed.", errors)
        raise hooks.HookFailed(f"{', '.join(names)} failed for run {run.id}.") from cause
