"""One fault run, from an empty database to the checker's verdict."""

import math
import random
import time
from collections import Counter
from contextlib import closing
from dataclasses import dataclass

import sqlalchemy as sa

import tenure
from tests.chaos import checker
from tests.chaos.faults import Faults
from tests.chaos.fleet import Fleet
from tests.chaos.supplier import Supplier
from tests.support.site import until

PATIENCE = 180
"""Seconds for the workers to start, and at the end for the backlog to shrink by one run."""
REPORT_EVERY = 30
UNFINISHED = sa.text(
    "SELECT COUNT(*) FROM tenure_runs "
    "WHERE status IN ('pending', 'waiting', 'running', 'cancel_requested', 'needs_review')"
)

LEDGER = sa.Table(
    "ledger",
    sa.MetaData(),
    sa.Column("seq", sa.Integer, primary_key=True),
    *(sa.Column(name, sa.String(32)) for name in ("token", "kind", "run_id")),
    *(sa.Column(name, sa.Integer) for name in ("n", "attempt")),
)


@dataclass
class Verdict:
    faults: Counter
    runs: Counter
    attempts: int
    rows: int
    calls: int
    violations: list
    failovers: list
    """For each killed primary, the seconds until the election, and until the next batch."""


def run(
    url,
    server,
    folder,
    *,
    faults,
    seed,
    pause=0.15,
    sabotage=None,
    only=(),
    enough=None,
    patience=PATIENCE,
    report=None,
):
    """`enough(violations)` ends the run early, for one that is meant to find a violation.

    `report(sentence)` is told now and then how far the run has come.
    """
    # Only a kill during a call shows that the intent is missing, so calls are then made long.
    delay = 0.5 if sabotage == "intent" else 0.04
    with closing(tenure.App(url)) as app, Supplier(delay) as supplier:
        app.migrate()
        LEDGER.create(app.engine)

        def read(table):
            with app.engine.connect() as db:
                return [row._asdict() for row in db.execute(sa.text(f"SELECT * FROM {table}"))]

        def violations():
            logs = [worker.log for worker in fleet.workers]
            return checker.check(read, fleet.answers(), list(supplier.log), logs)

        def unfinished():
            try:
                with app.engine.connect() as db:
                    return db.scalar(UNFINISHED)
            except sa.exc.DBAPIError:
                return math.inf  # The server is still getting over a fault.

        def tend():
            nonlocal reported
            fleet.tend()
            if report and time.monotonic() > reported + REPORT_EVERY:
                reported = time.monotonic()
                struck = f"{striker.struck.total()} of {faults} faults"
                report(
                    f"{struck}, {len(supplier.log)} requests to the supplier, "
                    f"{unfinished()} runs unfinished"
                )

        reported = time.monotonic()
        if sabotage == "key":
            with app.engine.begin() as db:
                db.execute(sa.text("DROP INDEX tenure_runs_active_key"))
        with Fleet(url, folder, supplier, sabotage) as fleet:
            rng = random.Random(seed)
            fleet.start(seed)
            until(fleet.has_started, timeout=PATIENCE, what="the workers to start")
            for post in fleet.posts:
                post.worker.ready()
            striker = Faults(rng, fleet, server, only)
            found = False
            while striker.struck.total() < faults and not found:
                time.sleep(rng.uniform(0, 2 * pause))
                striker.strike()
                striker.repair()
                tend()
                found = enough and enough(violations())
            striker.repair(everything=True)
            fleet.wind_down()
            fewest, give_up = math.inf, time.monotonic() + patience
            while not (found or fleet.finished()) and time.monotonic() < give_up:
                tend()
                time.sleep(0.25)
                if (left := unfinished()) < fewest:
                    fewest, give_up = left, time.monotonic() + patience
        supplier.shutdown()
        runs = read("tenure_runs")
        return Verdict(
            striker.struck,
            Counter(run["status"] for run in runs),
            sum(run["attempt"] for run in runs),
            len(read("ledger")),
            sum(entry["path"] == "/call" for entry in supplier.log),
            violations(),
            list(_failovers(striker.elections, read("tenure_records"))),
        )


def _failovers(elections, checkpoints):
    """A checkpoint keeps only the time of its loop's last batch, so this errs on the long side."""
    batches = sorted(row["at"] / 1e6 for row in checkpoints if row["kind"] == "loop")
    for died, elected in elections:
        if later := [at for at in batches if at > died]:
            yield elected - died, later[0] - died
