"""Times the upgrade of a big database of the last release, and the making of a new one.

python -m benchmarks.migration [--runs 1000000] [sqlite postgres mysql mariadb]
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from contextlib import closing
from pathlib import Path
from typing import Any
from unittest import mock

import sqlalchemy as sa

import tenure
from benchmarks.databases import Databases
from tests.support.released import unpack

SAMPLES = 10
SLOWEST = 6

app = tenure.App()


@app.job
def work(ctx: tenure.Context, fail: bool = False) -> int:
    if fail:
        raise ValueError("It was asked to fail.")
    return ctx.step("count", lambda: 1)


def start_samples() -> None:
    """One run fails. The others have a record and a result, one of them meta, one a request id."""
    for _ in range(SAMPLES - 3):
        work.start()
    work.start(fail=True)
    work.using(meta={"shop": 7}).start()
    work.using(request_id="once").start()


def fill(engine: sa.Engine, total: int) -> None:
    """Copies the sample runs and their rows in other tables, with one statement for each table."""
    found = sa.MetaData()
    found.reflect(engine)
    copies = sa.Table("copies", sa.MetaData(), sa.Column("prefix", sa.String(6), primary_key=True))
    with engine.begin() as db:
        copies.create(db)
        db.execute(copies.insert(), [{"prefix": f"{n:06x}"} for n in range(1, total // SAMPLES)])
    for table in found.tables.values():
        if (id := table.c.get("id" if table.name == "tenure_runs" else "run_id")) is None:
            continue
        values: dict[str, Any] = {each.name: each for each in table.c if each.name != "seq"}
        for unique in {id.name, "request_key"} & values.keys():
            values[unique] = copies.c.prefix + sa.func.substr(values[unique], 7, type_=sa.String)
        rows = sa.select(*values.values()).select_from(copies.join(table, sa.true()))
        with engine.begin() as db:
            db.execute(table.insert().from_select(list(values), rows.order_by(copies.c.prefix)))


def timed_migration(url: str) -> tuple[float, list[tuple[float, str]]]:
    """The seconds that it took, and the slowest statements with theirs."""
    # Imported here, since the release, which also imports this file, keeps it elsewhere.
    from tenure._db.connection import StoreConnection

    statements = []
    run_sql = StoreConnection.sql

    def timed(db: StoreConnection, text: str) -> Any:
        began = time.monotonic()
        try:
            return run_sql(db, text)
        finally:
            statements.append((time.monotonic() - began, " ".join(text.split())))

    with closing(tenure.App(url)) as new, mock.patch.object(StoreConnection, "sql", timed):
        began = time.monotonic()
        new.migrate()
        return time.monotonic() - began, sorted(statements, reverse=True)[:SLOWEST]


def store_as_the_release(url: str, release: Path, total: int) -> None:
    paths = os.pathsep.join([str(release), str(Path(__file__).parents[1])])
    env = os.environ | {"PYTHONPATH": paths, "TENURE_DATABASE_URL": url}
    command = ["-m", "tenure", "-A", "benchmarks.migration:app"]
    start = ["-c", "from benchmarks.migration import start_samples; start_samples()"]
    for arguments in ([*command, "migrate"], start, [*command, "worker", "--until-idle"]):
        subprocess.run([sys.executable, *arguments], env=env, check=True, capture_output=True)
    with closing(tenure.App(url)) as new:
        fill(new.engine, total)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("kinds", nargs="*", default=["sqlite", "postgres", "mysql", "mariadb"])
    parser.add_argument("--runs", type=int, default=1_000_000)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as name, Databases() as databases:
        release = unpack(Path(name))
        for kind in arguments.kinds:
            with databases.empty(kind) as (url, _):
                new, _ = timed_migration(url)
            with databases.empty(kind) as (url, _):
                store_as_the_release(url, release, arguments.runs)
                upgrade, slowest = timed_migration(url)
            print(f"{kind}: a new database in {new:.2f} s, the upgrade in {upgrade:.1f} s")
            for seconds, statement in slowest:
                print(f"  {seconds:5.1f} s  {statement:.90}", flush=True)


if __name__ == "__main__":
    main()
