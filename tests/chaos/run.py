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
from tests.chaos.evidence import Evidence
from tests.chaos.faults import Faults
from tests.chaos.fleet import Fleet
from tests.chaos.rollouts import Deploys, Keys
from tests.chaos.supplier import Supplier
from tests.support.site import until

PATIENCE = 180
"""Seconds for the workers to start, and at the end for the backlog to shrink by one run."""
REPORT_EVERY = 30
ROTATE_EVERY = 400
"""Faults between the end of one change of key and the next."""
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
    jobs: Counter
    """The runs of each job."""
    checked: Counter
    """How much of each kind of work the checker saw. A check that saw none shows nothing."""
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
    work=(),
    encrypt=False,
    enough=None,
    patience=PATIENCE,
    report=None,
):
    """`enough(violations)` ends the run early, for one that is meant to find a violation.

    `only` names the faults, and `work` the kinds of work in `caller.WORK`; the default is all.
    With `encrypt`, a key is set after a third of the faults, and the faults go on until it has been
    changed at least once. `report(sentence)` is told now and then how far the run has come.
    """
    # Only a kill during a call shows that the intent is missing, so calls are then made long.
    delay = 0.5 if sabotage == "intent" else 0.04
    with closing(tenure.App(url)) as app, Supplier(delay) as supplier:
        app.migrate()
        LEDGER.create(app.engine)

        def read(table):
            with app.engine.connect() as db:
                return [row._asdict() for row in db.execute(sa.text(f"SELECT * FROM {table}"))]

        def evidence():
            return Evidence(
                read,
                answers=fleet.lines("answers-*.jsonl"),
                supplier_log=list(supplier.log),
                diary=fleet.lines("diary.jsonl"),
                logs=[process.log for process in fleet.processes],
                keys=keys.made,
                dropped_keys=keys.dropped,
                all_encrypted=keys.rekeys["finished"] > 0,
            )

        def unfinished():
            try:
                with app.engine.connect() as db:
                    return db.scalar(UNFINISHED)
            except sa.exc.DBAPIError:
                return math.inf  # The server is still getting over a fault.

        def tend():
            nonlocal reported
            fleet.tend()
            deploys.tend()
            if report and time.monotonic() > reported + REPORT_EVERY:
                reported = time.monotonic()
                struck = f"{striker.struck.total()} of {faults} faults"
                report(
                    f"{struck}, {len(supplier.log)} requests to the supplier, "
                    f"{unfinished()} runs unfinished, release {fleet.release}, key {len(keys.made)}"
                )

        reported = time.monotonic()
        if sabotage == "key":
            with app.engine.begin() as db:
                db.execute(sa.text("DROP INDEX tenure_runs_active_key"))
        with Fleet(url, folder, supplier, sabotage, work) as fleet:
            rng = random.Random(seed)
            fleet.start(seed)
            until(fleet.has_started, timeout=PATIENCE, what="the workers to start")
            for post in fleet.posts:
                post.worker.ready()
            deploys, keys = Deploys(fleet), Keys(fleet)
            striker = Faults(rng, fleet, server, deploys, keys, only)
            found, next_key = False, faults // 3 if encrypt else math.inf
            while not found and (striker.struck.total() < faults or (encrypt and not keys.dropped)):
                time.sleep(rng.uniform(0, 2 * pause))
                striker.strike()
                striker.repair()
                tend()
                if not keys.idle:
                    keys.tend()
                    next_key = striker.struck.total() + ROTATE_EVERY * bool(keys.dropped)
                elif striker.struck.total() >= next_key:
                    keys.begin()
                found = enough and enough(checker.check(evidence()))
            striker.repair(everything=True)
            fleet.wind_down()
            fewest, give_up = math.inf, time.monotonic() + patience
            while not (found or fleet.finished()) and time.monotonic() < give_up:
                tend()
                deploys.wind_down()
                time.sleep(0.25)
                if (left := unfinished()) < fewest:
                    fewest, give_up = left, time.monotonic() + patience
        supplier.shutdown()
        runs, final = read("tenure_runs"), evidence()
        final.readings = dict(_readings(url, fleet.keys, final.runs_of("export", "chat")))
        violations = checker.check(final)
        final.checked.update({f"deploys, {change}": n for change, n in deploys.done.items()})
        final.checked.update({f"rekeys {how}": n for how, n in keys.rekeys.items()})
        final.checked["keys dropped"] = len(keys.dropped)
        return Verdict(
            striker.struck,
            Counter(run["status"] for run in runs),
            sum(run["attempt"] for run in runs),
            len(read("ledger")),
            sum(entry["path"] == "/call" for entry in supplier.log),
            Counter(run["job"] for run in runs),
            final.checked,
            violations,
            list(_failovers(striker.elections, read("tenure_records"))),
        )


def _readings(url, keys, runs):
    """What a user gets of each run's output and file, with only the keys that are still in use."""
    with closing(tenure.App(url, encryption_keys=keys or None)) as app:
        for row in runs:
            reading = {"items": [], "file": "", "error": None}
            try:
                run = app.get(row["id"])
                reading["items"] = [item.value for item in run.output()]
                if run.job == "export" and run.status == "completed":
                    with run.open("rows.txt") as file:
                        reading["file"] = file.read().decode()
            except tenure.TenureError as error:
                reading["error"] = repr(error)
            yield row["id"], reading


def _failovers(elections, checkpoints):
    """A checkpoint keeps only the time of its loop's last batch, so this errs on the long side."""
    batches = sorted(row["at"] / 1e6 for row in checkpoints if row["kind"] == "loop")
    for died, elected in elections:
        if later := [at for at in batches if at > died]:
            yield elected - died, later[0] - died
