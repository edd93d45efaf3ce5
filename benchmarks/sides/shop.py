"""The shop's import, as its job and as a plain loop: both passes, the same batches and SQL."""

import importlib
import os
import sys
import time
from itertools import islice

import sqlalchemy as sa

from benchmarks.processes import ROOT, running, wait_for

SHOP = ROOT / "examples/shop"
sys.path.insert(0, str(SHOP))
catalogue, generate, products, staging = map(
    importlib.import_module, ("catalogue", "generate", "products", "staging")
)
FEED = "feed.csv"


def _check(engine: sa.Engine, size: int, imported: int) -> None:
    with engine.connect() as db:
        if not size == imported == (stored := products.count(db)):
            raise RuntimeError(f"Of {size} rows, {imported} were imported and {stored} stored.")


def job(size: int) -> float:
    """From the claim to the recorded end, by the database's clock."""
    shop = importlib.import_module("app")
    generate.write_catalogue(FEED, size)
    shop.app.migrate()
    run = shop.import_products.start(FEED)
    with running([sys.executable, "-m", "tenure", "-A", str(SHOP / "app.py"), "worker"]):
        wait_for(lambda: run.refresh().finished_at, "the import", every=0.5)
    run = run.refresh()
    _check(shop.app.engine, size, run.result()["created"])
    return (run.finished_at - run.started_at).total_seconds()


def plain(size: int) -> float:
    generate.write_catalogue(FEED, size)
    url = os.environ["BENCH_URL"].replace("postgresql:", "postgresql+psycopg:")
    engine = sa.create_engine(url)
    with engine.connect() as db:
        if engine.dialect.name == "sqlite":
            db.exec_driver_sql("PRAGMA journal_mode = WAL")  # As Tenure sets it.
    began = time.monotonic()
    catalogue.survey(FEED)
    for table in (products.table, staging.table):
        products.create_table(engine, table)
    source = catalogue.read_products(FEED)
    while rows := list(islice(source, 500)):
        with engine.begin() as db:
            staging.add(db, "plain", rows)
    with engine.begin() as db:
        staging.repeats(db, "plain")
        staging.count(db, "plain")
        imported, _ = staging.publish(db, "plain")
    seconds = time.monotonic() - began
    _check(engine, size, imported)
    return seconds
