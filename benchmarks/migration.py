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

import sqlalchemy as sa

import tenure
from benchmarks.databases import Databases
from tests.support.released import unpack

app = tenure.App()


@app.job
def empty(ctx: tenure.Context) -> None:
    pass


def fill(engine: sa.Engine, total: int) -> None:
    """Copies one completed run, doubling the copies each time."""
    runs = sa.Table("tenure_runs", sa.MetaData(), autoload_with=engine)
    with engine.begin() as db:
        completed = db.execute(sa.select(runs).where(runs.c.status == "completed")).one()
        db.execute(runs.insert().values(completed._asdict() | {"id": "-"}))
    made, round = 1, 0
    while made < total:
        new_id = runs.c.id + chr(ord("a") + round)
        copies = sa.select(*(new_id if column is runs.c.id else column for column in runs.c))
        copies = copies.where(runs.c.id.startswith("-")).limit(total - made)
        with engine.begin() as db:
            db.execute(runs.insert().from_select(runs.c.keys(), copies))
        made, round = min(2 * made, total), round + 1


def seconds_to_migrate(url: str) -> float:
    with closing(tenure.App(url)) as new:
        began = time.monotonic()
        new.migrate()
        return time.monotonic() - began


def store_as_the_release(url: str, release: Path, total: int) -> None:
    paths = os.pathsep.join([str(release), str(Path(__file__).parents[1])])
    env = os.environ | {"PYTHONPATH": paths, "TENURE_DATABASE_URL": url}
    command = [sys.executable, "-m", "tenure", "-A", "benchmarks.migration:app"]
    for arguments in (["migrate"], ["start", "empty"], ["worker", "--until-idle"]):
        subprocess.run([*command, *arguments], env=env, check=True, capture_output=True)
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
                new = seconds_to_migrate(url)
            with databases.empty(kind) as (url, _):
                store_as_the_release(url, release, arguments.runs)
                upgrade = seconds_to_migrate(url)
            print(
                f"{kind}: a new database in {new:.2f} s, the upgrade in {upgrade:.1f} s", flush=True
            )


if __name__ == "__main__":
    main()
