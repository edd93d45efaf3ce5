"""What each shortcut to completing a run saves: python -m benchmarks.ends [DATABASE]

A plain run is completed by one UPDATE, and a run with an `on_finish` hook by an UPDATE that returns
its row. Without its shortcut, a run is locked, decided on and then written.
"""

import argparse
import time
from contextlib import closing, nullcontext
from unittest.mock import patch

import tenure
from benchmarks import report
from benchmarks.databases import Databases
from tenure._model.attempts import AttemptRecord
from tenure._model.outcome import AttemptOutcome
from tenure._model.start_request import lane_of
from tenure._runs.claiming import claims, lanes
from tenure._runs.ending import attempt_ends, transitions

REPEATS = 15
_WITHOUT = {
    "plain": patch.object(attempt_ends, "is_bare_success", lambda record: False),
    "with a hook": patch.object(transitions, "complete_with_steps", lambda db, ids: set()),
}


def best_ms(app: tenure.App, job: str, size: int, *, general: bool) -> float:
    database, times = app._runtime.database, []
    hooks = app._runtime.registry.hooks.bits_of(job)
    lane = lanes.Lane(lane_of(job, "default"), job, "default", True, hooks)
    for _ in range(REPEATS):
        app.jobs[job].start_many([{}] * size)
        ends = [
            AttemptRecord(claim.id, claim.attempt, job, AttemptOutcome("completed"), 0.0)
            for batch in claims.Claimer(database, "bench").fill({lane.number: lane}, size)
            for claim in batch
        ]
        assert len(ends) == size
        with _WITHOUT[job] if general else nullcontext():
            began = time.perf_counter()
            attempt_ends.commit(database, ends)
            times.append(time.perf_counter() - began)
    return 1000 * min(times)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    kinds = ["sqlite", "postgres", "mysql", "mariadb"]
    parser.add_argument("database", nargs="?", default="postgres", choices=kinds)
    rows = []
    with (
        Databases() as databases,
        databases.empty(parser.parse_args().database) as (url, _),
        closing(tenure.App(url)) as app,
    ):
        app.job(lambda ctx: None, name="plain")
        app.job(lambda ctx: None, name="with a hook").on_finish(lambda run: None)
        app.migrate()
        for job in ("plain", "with a hook"):
            for size in (1, 200):
                short, long = (best_ms(app, job, size, general=way) for way in (False, True))
                rows.append([job, size, f"{short:.2f}", f"{long:.2f}", f"{long / short:.1f}"])
    print(report.table(["Run", "Batch", "Shortcut, ms", "Without it, ms", "Ratio"], rows))


if __name__ == "__main__":
    main()
