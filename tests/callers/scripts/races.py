"""Races between processes: `races.py URL NAME` prints what the function NAME returns.

One fresh process imports everything, and forks: ten interpreters would cost ten times as much.
"""

import importlib
import json
import multiprocessing
import os
import sys

import sqlalchemy

import tenure
import tenure._runs.starting.starts

forking = multiprocessing.get_context("fork")
app = tenure.App(sys.argv[1])


@app.job(key="shop:{shop}")
def keyed(ctx, shop: str): ...


def together(count, work):
    barrier, answers = forking.Barrier(count), forking.SimpleQueue()

    def child():
        try:
            answers.put(work(lambda: barrier.wait(60)))
        except BaseException as error:
            barrier.abort()
            answers.put(repr(error))

    children = [forking.Process(target=child) for _ in range(count)]
    for process in children:
        process.start()
    found = [answers.get() for _ in children]
    for process in children:
        process.join()
    return found


def one_key():
    keyed.start("warm").cancel()

    def work(meet):
        seen = []
        for _ in range(50):
            meet()
            try:
                run, won = keyed.start("7"), True
            except tenure.AlreadyRunning as error:
                run, won = error.run, False
                assert run.id in str(error)
            seen.append([won, run.id])
            meet()
            if won:
                run.cancel()
        return seen

    return together(10, work)


def migrate_at_once():
    importlib.import_module("tenure._db.migrations.plan")  # So that no child is slowed by it.
    assert app.engine

    def work(meet):
        meet()
        app.migrate()
        return keyed.start(str(os.getpid())).id

    return together(5, work)


def fork_after_use():
    def work(meet):
        with app.engine.connect() as db:
            assert db.scalar(sqlalchemy.text("SELECT 1")) == 1
        meet()
        ids = [keyed.start(f"{os.getpid()}-{n}").id for n in range(10)]
        app.close()
        return ids

    before = work(lambda: None)
    during = together(3, work)
    with app.engine.begin() as db:
        after = [keyed.using(connection=db).start("last").id, app.get(before[0]).id]
    return [*before, *(id for ids in during for id in ids), after[0]]


print(json.dumps(globals()[sys.argv[2]]()))
