"""Stores a database in the current format, with runs in every state, and what it reads as.

When a format is released: python -m tests.compatibility.formats. It stores the runs twice, plain
and encrypted. Never replace the fixture of a released format.
"""

import base64
import contextlib
import json
import re
import sqlite3
import tempfile
from pathlib import Path

import sqlalchemy as sa

import tenure
from tenure._api.run import result_json
from tenure._api.run_json import as_json
from tenure._db.migrations.plan import Plan
from tenure._db.schema import VERSION, VERSION_TABLE
from tests.support import warm
from tests.support.site import Site, until

FOLDER = Path(__file__).with_name("formats")

JOBS = Path(__file__).with_name("apps") / "every_state.py"
WAITS = JOBS.with_name("every_wait.py")
FEATURES = JOBS.with_name("every_feature.py")


def keys_for(fixture):
    key = base64.urlsafe_b64encode(b"The fixtures' key is no secret. ").decode().rstrip("=")
    return [key] if fixture.endswith("-encrypted") else None


def create_format(app, version):
    """Makes the empty tables of an earlier format."""
    with contextlib.closing(app._runtime.database.dedicated()) as db:
        db.dialect.locate(db)
        db.sql("BEGIN")
        Plan(db, None, version).run(wait=5)
        if version == "0002":
            # That release noted its format in a second table.
            db.sql("UPDATE tenure_version SET version_num = '0001'")
            db.sql(
                "CREATE TABLE tenure_revision (revision VARCHAR(32) NOT NULL, "
                "CONSTRAINT tenure_revision_pkc PRIMARY KEY (revision))"
            )
            db.sql("INSERT INTO tenure_revision VALUES ('0002')")
        db.sql("COMMIT")


def restore(app, fixture):
    """SQLite gets the dump itself. A server gets that format's tables, and the dump's rows."""
    on_sqlite = app.engine.name == "sqlite"
    with contextlib.closing(
        sqlite3.connect(app.engine.url.database if on_sqlite else ":memory:")
    ) as stored:
        stored.executescript((FOLDER / f"{fixture}.sql").read_text())
        if on_sqlite:
            return
        stored.row_factory = sqlite3.Row
        create_format(app, fixture.removesuffix("-encrypted"))
        with app.engine.begin() as db:
            tables = sa.MetaData()
            tables.reflect(db)
            for name in tables.tables.keys() - {VERSION_TABLE, "tenure_revision"}:
                for row in stored.execute(f"SELECT * FROM {name} ORDER BY 1"):
                    values = {column: row[column] for column in row.keys() if column != "seq"}  # noqa: SIM118
                    db.execute(tables.tables[name].insert(), values)
            # A server that has only just started gives every worker a whole lease to come back.
            db.exec_driver_sql("UPDATE tenure_workers SET lease = 1")


def reading(app):
    """All that a user can read of each run, but for what depends on the time of reading."""
    found = {}
    for run in reversed(app.runs()):
        fields = as_json(run)
        del fields["health"], fields["heartbeat_at"]
        fields |= {"args": run.args(), "history": as_json(run.history())}
        fields |= {"effects": as_json(run.effects()), "diagnostics": as_json(run.diagnostics())}
        fields["meta"] = run.meta()
        fields["records"] = [
            [each.kind, each.name, each.state, repr(each.value), each.error]
            for each in run.records()
        ]
        fields |= {"messages": as_json(run.messages()), "output": as_json(list(run.output()))}
        fields["files"] = files_of(run)
        # A run in line goes by its id, since the holder has the same key.
        name = run.id if run.key in found else run.key
        found[name] = fields | {
            "result": json.loads(result_json(run)) if run.status == "completed" else None
        }
    return found


def files_of(run):
    found = {}
    for name in ("whole.txt", "parts.txt") if run.job == "export" else ():
        with contextlib.suppress(tenure.NotFound), run.open(name) as file:
            found[name] = file.read().decode()
    return found


def store(folder, fixture):
    path = folder / "stored.db"
    (folder / "storing").touch()
    with contextlib.closing(Site(f"sqlite:///{path}", folder)) as site:
        jobs = site.load(JOBS, WAITS, FEATURES, encryption_keys=keys_for(fixture))
        jobs.start_each()
        at_rest = jobs.start_the_rest()
        worker = site.worker("--concurrency", 6)
        for status, keys in at_rest.items():
            until(lambda: set(keys) <= {run.key for run in site.app.runs(status=status)})  # noqa: B023
        site.app.runs(key="diverged")[0].signal("go").wait(60)
        work = jobs.work.using(owner="ana")
        runs = {
            how: work.using(budget=0.5 if how == "timed_out" else None, request_id=how).start(how)
            for how in tenure.Status
            if how not in ("pending", "waiting", "cancelled")
        }
        work.using(request_id="cancelled", delay=60).start("cancelled").cancel(
            by="bo", note="Not needed"
        )
        site.wait_for("stopped", 2)
        runs.pop("cancel_requested").cancel(by="bo")
        del runs["running"]
        until(lambda: all(run.refresh().status == how for how, run in runs.items()))
        site.app.runs(key="mapped 1")[0].signal("go", 1, by="bo").wait(60)
        until(lambda: len(site.app.runs(status="waiting")) == 9 + len(at_rest["waiting"]))
        worker.kill()
        jobs.move_the_rest()
        work.using(request_id="pending").start("pending")
        site.app.pause("mail")
        with contextlib.closing(sqlite3.connect(path, isolation_level=None)) as db:
            db.create_function("tidy", 1, lambda trace: _without_folders(site.app, trace))
            db.execute("UPDATE tenure_diagnostics SET trace = tidy(trace)")
            db.execute("UPDATE tenure_workers SET host = 'host'")
            dump = "\n".join(db.iterdump())
        FOLDER.mkdir(exist_ok=True)
        with (FOLDER / f"{fixture}.sql").open("x") as file:
            print(dump, file=file)
        with (FOLDER / f"{fixture}.json").open("x") as file:
            print(json.dumps(reading(site.app), indent=1), file=file)


def _without_folders(app, stored):
    column, cipher = "tenure_diagnostics.trace", app._runtime.database.dialect.cipher
    trace = re.sub(r'File "[^"]*/', 'File "', cipher.open(column, stored) if cipher else stored)
    return cipher.seal(column, trace) if cipher else trace


if __name__ == "__main__":
    warm.allow()
    for fixture in (VERSION, f"{VERSION}-encrypted"):
        with tempfile.TemporaryDirectory() as folder:
            store(Path(folder), fixture)
