"""The fault run's app, with its plain jobs."""

import contextlib
import json
import os
import time
from pathlib import Path

import sqlalchemy as sa

import tenure
from tests.chaos import sabotage
from tests.chaos.terms import FOLDER_VARIABLE, LEASE, PASSWORD, ROWS, SUPPLIER_VARIABLE

sabotage.apply(os.environ.get("CHAOS_SABOTAGE"))

if skew := int(os.environ.get("CHAOS_SKEW", 0)):
    true_time = time.time_ns
    time.time_ns = lambda: true_time() + skew * 10**9
    time.time = lambda: time.time_ns() / 1e9

app = tenure.App(lease=float(os.environ.get("CHAOS_LEASE", LEASE)))
SUPPLIER = os.environ.get(SUPPLIER_VARIABLE, "")
FOLDER = Path(os.environ.get(FOLDER_VARIABLE, ""))
WRITE = sa.text(
    "INSERT INTO ledger (token, kind, n, run_id, attempt) "
    "VALUES (:token, :kind, :n, :run, :attempt)"
)


def write(ctx, db, token, kind, numbers):
    mine = {"token": token, "kind": kind, "run": ctx.run_id, "attempt": ctx.attempt}
    db.execute(WRITE, [mine | {"n": n} for n in numbers])


def note(ctx, token, what, value=None):
    """Adds a line to the diary, which no fence guards and no rollback takes back."""
    line = {"token": token, "what": what, "value": value, "run": ctx.run_id, "attempt": ctx.attempt}
    with (FOLDER / "diary.jsonl").open("ab", buffering=0) as diary:
        diary.write(f"{json.dumps(line | {'at': time.monotonic()})}\n".encode())


class Service:
    """The supplier, as one that turns away the calls of a holder that has been replaced.

    Without that, a frozen holder's late call would be allowed, and would look like a second charge.
    """

    def __init__(self, ctx, token):
        self._ctx = ctx
        self._about = {"token": token, "run": ctx.run_id, "attempt": ctx.attempt}

    def call(self, name, key, *, mode="verify", refusals=0):
        """The supplier refuses the first `refusals` calls of this name, and takes later ones."""
        if not self._post("call", name=name, key=key, mode=mode, refusals=refusals):
            raise tenure.NotApplied("The supplier said no.")
        return True

    def verify(self, key):
        if not self._post("verify", key=key):
            raise tenure.NotApplied
        return True

    def quote(self, *, refusals):
        """Fails at first, and then gives another price each time."""
        return self._post("quote", name="quote", refusals=refusals)

    def effect(self, name, *, about=None, refusals=0, **options):
        """`about` is what the supplier calls it, if that is not `name`."""
        mode = "again" if options.get("idempotent") else "verify"

        def call(key):
            return self.call(about or name, key, mode=mode, refusals=refusals)

        return self._ctx.effect(name, call, verify=self.verify, **options)

    def _post(self, path, **params):
        reply = self._ctx.http.post(f"{SUPPLIER}/{path}", params=self._about | params)
        return reply.raise_for_status().json()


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


resumes = {"on_interrupt": "resume", "retries": 5, "backoff": 0.1, "grace": 1}
keyed = {"key": "catalog:{shop}", "retries": 5, "backoff": 0.1, "grace": 1}
load = app.job(name="load", on_interrupt="resume", **keyed)(load_rows)
careful = app.job(name="careful", on_interrupt="review", **keyed)(load_rows)
shared = app.job(name="shared", on_interrupt="resume", isolate=False, **keyed)(load_rows)


@app.job(isolate=False, **resumes)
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
