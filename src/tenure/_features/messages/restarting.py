"""`ctx.restart`, as the job calls it. `_runs/ending/restarts.py` has what the store then does."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, NoReturn

from tenure._attempt.attempt import Attempt, inside
from tenure._attempt.journal.steps import Steps
from tenure._model.outcome import AttemptOutcome
from tenure._runs.ending import restarts
from tenure.errors import Misuse


def restart(attempt: Attempt, args: tuple[Any, ...], kwargs: Mapping[str, Any]) -> NoReturn:
    within = "a transaction" if attempt.in_transaction else inside.get()
    if within := within or ("a deferred function" if attempt.cleaning else None):
        raise Misuse(f"ctx.restart cannot be used inside {within}. Move it after.")
    _, arguments = attempt.job.arguments.check(args, kwargs)
    attempt.check()
    attempt.let_effects_finish(attempt.job.grace)
    if steps := Steps.find(attempt):
        steps.verify_caught(returned=True)
    attempt.before_record()
    if obstacle := attempt.read(restarts.obstacle, attempt.run_id):
        raise Misuse(obstacle)
    for extension in attempt.extensions.values():
        extension.before_end(None)
    raise attempt.abort(AttemptOutcome("restarted", arguments=arguments))
