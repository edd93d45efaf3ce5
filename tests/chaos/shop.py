"""The fault run's app, with its plain jobs."""

import contextlib
import os
import time

import sqlalchemy as sa

import tenure
from tests.chaos import sabotage
from tests.chaos.terms import LEASE, PASSWORD, ROWS, SUPPLIER_VARIABLE

sabotage.apply(os.environ.get("CHAOS_SABOTAGE"))

if skew := int(os.environ.get("CHAOS_SKEW", 0)):
    true_time = time.time_ns
    time.time_ns = lambda: true_time() + skew * 10**9
    time.time = lambda: time.time_ns() / 1e9

app = tenure.App(lease=float(os.environ.get("CHAOS_LEASE", LEASE)))
SUPPLIER = os.environ.get(SUPPLIER_VARIABLE, "")
WRITE = sa.text(
    "INSERT INTO ledger (token, kind, n, run_id, attempt) "
    "VALUES (:token, :kind, :n, :run, :attempt)"
)


def write(ctx, db, token, kind, numbers):
    mine = {"token": token, "kind": kind, "run": ctx.run_id, "attempt": ctx.attempt}
    db.execute(WRITE, [mine | {"n": n} for n in numbers])


def tell_supplier(ctx, token, name, mode):
    about = {"token": token, "name": name, "mode": mode}

    def call(key):
        return ctx.http.post(f"{SUPPLIER}/call", params=about | {"key": key}).json()

    def verify(key):
        if not ctx.http.post(f"{SUPPLIER}/verify", params={"key": key}).json():
            raise tenure.NotApplied
        return True

    ctx.effect(name, call, verify=verify if mode == "verify" else None, idempotent=mode == "again")


def load_rows(ctx, shop: int, token: str, mode: str):
    for batch in ctx.batches("rows", range(ROWS), size=10):
        if batch.items[0] % 20 == 0:
            tell_supplier(ctx, token, f"batch:{batch.items[0]}", mode)
        ctx.sleep(0.02)
        with batch.transaction() as db:
            write(ctx, db, token, "row", batch.items)
            time.sleep(0.03)  # so that faults also strike inside transactions
            batch.count(rows=len(batch.items))
    ctx.once("pay", lambda db: write(ctx, db, token, "payment", [0]))
    return ctx.counts


keyed = {"key": "catalog:{shop}", "retries": 5, "backoff": 0.1, "grace": 1}
load = app.job(name="load", on_interrupt="resume", **keyed)(load_rows)
careful = app.job(name="careful", on_interrupt="review", **keyed)(load_rows)
shared = app.job(name="shared", on_interrupt="resume", isolate=False, **keyed)(load_rows)


@app.job(on_interrupt="resume", isolate=False, retries=5, backoff=0.1, grace=1)
def piece(ctx, token: str, n: int):
    """A child in a tree."""
    ctx.sleep(0.05)
    ctx.once("write", lambda db: write(ctx, db, token, "piece", [n]))
    return n


@app.job(budget=0.3, grace=0.3, on_interrupt="resume")
def stubborn(ctx, token: str):
    time.sleep(0.35)
    while True:
        with contextlib.suppress(BaseException), ctx.transaction() as db:
            write(ctx, db, token, "late", [0])
        time.sleep(0.05)


@app.job(on_interrupt="resume")
def leaky(ctx, token: str):
    raise ConnectionError(f"The supplier refused {PASSWORD}")


@app.job(queue="steady", on_interrupt="resume")
def slow(ctx, token: str):
    """Runs on a worker that no fault is aimed at, and makes no progress for a long time."""
    time.sleep(2 * LEASE)
