"""The fault run's jobs that wait, start children, line up or follow a schedule."""

import asyncio
import time

import sqlalchemy as sa
from sqlalchemy import orm

import tenure
from tests.chaos.shop import WRITE, app, keyed, piece, resumes, write
from tests.chaos.terms import BACKLOG, PARTS, ROWS

EDITS = sa.text("SELECT COUNT(*) FROM ledger WHERE kind = 'edit' AND token = :token")


class Base(orm.DeclarativeBase):
    pass


class Entry(Base):
    __tablename__ = "ledger"
    seq: orm.Mapped[int] = orm.mapped_column(primary_key=True)
    token: orm.Mapped[str]
    kind: orm.Mapped[str]
    n: orm.Mapped[int]
    run_id: orm.Mapped[str]
    attempt: orm.Mapped[int]


def entries(ctx, token, kind, numbers):
    mine = {"token": token, "kind": kind, "run_id": ctx.run_id, "attempt": ctx.attempt}
    return [Entry(n=n, **mine) for n in numbers]


@app.job(on_interrupt="resume", **keyed)
def load_orm(ctx, shop: int, token: str, mode: str):
    for batch in ctx.batches("rows", range(ROWS), size=20):
        with batch.session() as session:
            session.add_all(entries(ctx, token, "row", batch.items))
            batch.count(rows=len(batch.items))
            time.sleep(0.03)
        ctx.sleep(0.02)
    ctx.once("pay", lambda db: write(ctx, db, token, "payment", [0]))


@app.job(on_interrupt="resume", isolate=False, **keyed)
async def load_async(ctx, shop: int, token: str, mode: str):
    async for batch in ctx.batches("rows", range(ROWS), size=20):
        async with batch.session() as session:
            session.add_all(entries(ctx, token, "row", batch.items))
            await session.flush()
            batch.count(rows=len(batch.items))
            await asyncio.sleep(0.03)
        await ctx.sleep(0.02)
    payment = {"token": token, "kind": "payment", "n": 0, "run": ctx.run_id}
    await ctx.once("pay", lambda db: paid(db, payment | {"attempt": ctx.attempt}))


async def paid(db, payment):
    await db.execute(WRITE, payment)


@app.job(key="tree:{shop}", **resumes)
def tree(ctx, shop: int, token: str):
    parts = ctx.map("parts", piece, ({"token": token, "n": n} for n in range(PARTS)))
    ctx.wait_until("pause", 0.2)
    below = ctx.call("branch", branch, token=token)
    ctx.wait_for("go")
    ctx.start("unjoined", piece, token=token, n=PARTS)
    return [*(part.result() for part in parts), below]


@app.job(isolate=False, **resumes)
async def branch(ctx, token: str):
    return await ctx.call("leaf", piece, token=token, n=PARTS + 1)


@app.job(key="sync:{token}", if_running="follow", isolate=False, **resumes)
def sync(ctx, token: str):
    """Notes how many edits it saw as it began."""
    with app.engine.connect() as db:
        seen = db.scalar(EDITS, {"token": token})
    ctx.sleep(0.4)
    with ctx.transaction() as db:
        write(ctx, db, token, "seen", [seen])


@app.job(key="line:{line}", if_running="queue", isolate=False, **resumes)
def in_line(ctx, token: str, line: str, n: int):
    ctx.sleep(0.05)
    ctx.once("note", lambda db: write(ctx, db, line, "line", [n]))


@app.job(isolate=False, max_pending=BACKLOG, **resumes)
def tick(ctx, token: str):
    pass


def edit(token):
    """Edits a row and asks for a sync, in one transaction."""
    row = {"token": token, "kind": "edit", "n": 0, "run": "", "attempt": 0}
    try:
        with app.engine.begin() as db:
            db.execute(WRITE, row)
            sync.using(connection=db).start(token)
    except sa.exc.DBAPIError as error:
        raise tenure.NotAccepted from error
