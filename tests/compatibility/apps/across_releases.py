"""An application that uses only what the first release had."""

import importlib.util
import itertools
import sys
import time

import sqlalchemy as sa

import tenure
from tests.support.harness import app, signal_test, wait_for_test

RELEASE = "new" if importlib.util.find_spec("tenure._db") else "old"
ROWS = 1005


@app.job(key="catalog", on_interrupt="resume")
def load(ctx):
    """The old release never comes to the end, so the import lasts through the upgrade."""
    source = range(ROWS) if RELEASE == "new" else itertools.count()
    for batch in ctx.batches("import", iter(source), size=10):
        with batch.transaction() as db:
            rows = [{"n": n, "release": RELEASE} for n in batch.items]
            db.execute(sa.text("INSERT INTO seen VALUES (:n, :release)"), rows)
            batch.count(imported=len(rows))
        signal_test(f"committed-{RELEASE}")
        while RELEASE == "old" and batch.items[0] >= 20:
            time.sleep(1)
    return ctx.counts


@app.job(key="{how}", grace=600)
def end(ctx, how: str):
    signal_test("began", how)
    if how == "failed":
        raise ValueError("A fault")
    if how == "timed_out":
        ctx.sleep(600)
    if how == "needs_review":
        ctx.effect("pay", lambda key: 1 / 0)
    return RELEASE


@app.job
def plain(ctx):
    signal_test("began", "plain")


@app.on_finish
def note(run):
    # The old worker leaves this hook's run unfinished, for a new worker to take over.
    if run.key == "slow_hook" and RELEASE == "old":
        signal_test("hooked")
        wait_for_test("never")
    signal_test("finished", f"{run.key} {RELEASE}")


def store_every_state():
    """Returns each run's id by the status that it reaches, once a worker has had a go."""
    app.migrate()
    options = {"pending": {"delay": 3600}, "cancelled": {"delay": 3600}}
    options["timed_out"] = {"budget": 0.1}
    states = ("completed", "failed", "needs_review", *options)
    runs = {how: end.using(**options.get(how, {})).start(how) for how in states}
    runs["cancelled"].cancel(by="ana")
    return {how: run.id for how, run in runs.items()} | {"running": load.start().id}


def start(how):
    app.migrate()  # as an old deployment does each time that it starts
    return end.start(how).id


def start_on_request():
    """For each line of input, starts a run in every way, and prints how many were accepted."""
    app.migrate()

    def in_a_transaction(name):
        with app.engine.connect() as db:
            try:
                end.using(connection=db).start(f"{name} in a transaction")
            finally:
                db.commit()

    ways = (end.start, lambda _: plain.start(), lambda _: plain.start_many([{}]), in_a_transaction)
    for number, _ in enumerate(sys.stdin):
        accepted = 0
        for way in ways:
            try:
                way(str(number))
                accepted += 1
            except (tenure.NotAccepted, sa.exc.DBAPIError):
                pass
        print(accepted, flush=True)
