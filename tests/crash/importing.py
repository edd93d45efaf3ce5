"""An import into an append-only table, so that a repeated or a lost row shows."""

import pytest

from tests.support.site import PATIENCE

EVERYWHERE = pytest.mark.databases("sqlite", "postgres", "pgbouncer", "mysql", "mariadb")

_SHARED = """
INSERT = sa.text("INSERT INTO seen VALUES (:n, :attempt)")
TALLY = sa.text("UPDATE tally SET total = total + :n")

def rows_of(ctx, batch):
    return [{"n": n, "attempt": ctx.attempt} for n in batch.items]

def gate(ctx, batch, place, stop_at):
    if place == stop_at and ctx.attempt == 1 and batch.items[0] == 30:
        signal_test("stopped", os.getpid())
        wait_for_test("go")

def source(rows):
    # Without an end, the import lasts until the test has done its damage.
    end = HERE / "end"
    n = 0
    while n < (rows or (int(end.read_text()) if end.exists() else n + 1)):
        yield n
        n += 1
"""

_SYNC = """
@app.job(key="catalog", on_interrupt="resume")
def load(ctx, rows: int = 0, stop_at: str = ""):
    try:
        for batch in ctx.batches("import", source(rows), size=10):
            gate(ctx, batch, "between", stop_at)
            with batch.transaction() as db:
                db.execute(TALLY, {"n": len(batch.items)})
                db.execute(INSERT, rows_of(ctx, batch))
                batch.count(imported=len(batch.items))
                gate(ctx, batch, "inside", stop_at)
                time.sleep(0.01)
            signal_test(f"committed-{ctx.attempt}")
            time.sleep(0.01)
        return ctx.counts
    finally:
        signal_test(f"left-{ctx.attempt}")
"""

_ASYNC = """
import asyncio

@app.job(key="catalog", on_interrupt="resume")
async def load(ctx, rows: int = 0, stop_at: str = ""):
    try:
        async for batch in ctx.batches("import", source(rows), size=10):
            gate(ctx, batch, "between", stop_at)
            async with batch.transaction() as db:
                await db.execute(TALLY, {"n": len(batch.items)})
                await db.execute(INSERT, rows_of(ctx, batch))
                batch.count(imported=len(batch.items))
                gate(ctx, batch, "inside", stop_at)
                await asyncio.sleep(0.01)
            signal_test(f"committed-{ctx.attempt}")
            await asyncio.sleep(0.01)
        return ctx.counts
    finally:
        signal_test(f"left-{ctx.attempt}")
"""

SOURCES = {"sync": _SYNC, "async": _ASYNC}
FLAVOURS = pytest.mark.parametrize("flavour", list(SOURCES))


def load_import(site, flavour="sync", **options):
    jobs = site.load(_SHARED + SOURCES[flavour], **options)
    site.sql("CREATE TABLE seen (n INTEGER, attempt INTEGER)")
    site.sql("CREATE TABLE tally (total INTEGER)")
    site.sql("INSERT INTO tally VALUES (0)")
    return jobs.load


def end_soon(site):
    """Gives an endless import an end that it has not passed, and returns its length."""
    rows = site.sql("SELECT COUNT(*) FROM seen")[0][0] + 505
    (site.folder / "end.new").write_text(str(rows))
    (site.folder / "end.new").rename(site.folder / "end")
    return rows


def assert_every_row_once(site, run, rows):
    run = run.wait(PATIENCE)
    assert run.status == "completed", (run.reason, run.history(), run.diagnostics())
    assert run.result() == run.counts == {"imported": rows}
    assert site.sql("SELECT n FROM seen ORDER BY n") == [(n,) for n in range(rows)]
    assert site.sql("SELECT total FROM tally") == [(rows,)]
    return run
