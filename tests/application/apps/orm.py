import contextlib

import sqlalchemy as sa
from sqlalchemy import orm
from sqlalchemy.ext.asyncio import AsyncSession

from tests.support.harness import app


class Base(orm.DeclarativeBase):
    pass


class Product(Base):
    __tablename__ = "products"
    id: orm.Mapped[int] = orm.mapped_column(primary_key=True, autoincrement=False)


@app.job(on_interrupt="resume")
async def load(ctx, ids: list[int]):
    async for batch in ctx.batches("load", ids, size=3):
        async with batch.session() as session:
            session.add_all(Product(id=id) for id in batch.items)
            batch.count(loaded=len(batch.items))


@app.job(on_interrupt="resume")
async def load_the_good(ctx, ids: list[int]):
    async for batch in ctx.batches("load", ids, size=3):
        async with batch.session() as session:
            for id in batch.items:
                try:
                    async with session.begin_nested():
                        session.add(Product(id=id))
                except sa.exc.IntegrityError:
                    batch.count(skipped=1)
                else:
                    batch.count(loaded=1)


@app.job
async def meddle(ctx, method: str, flushed: bool, fail: bool = False):
    async for batch in ctx.batches("load", [1]):
        async with batch.session() as session:
            session.add(Product(id=1))
            batch.count(loaded=2)
            if flushed:
                await session.flush()
            with contextlib.suppress(Exception):
                if method == "expunge_all":
                    session.expunge_all()
                else:
                    await getattr(session, method)()
            with contextlib.suppress(Exception):
                async with session.begin_nested():
                    session.add(Product(id=2))
                await session.commit()
            if fail:
                raise OSError


@app.job
async def swallow_a_failed_flush(ctx):
    async with ctx.session() as session:
        session.add(Product(id=1))
        await session.flush()
        session.add(Product(id=7))
        with contextlib.suppress(sa.exc.IntegrityError):
            await session.flush()


@app.job
async def use_afterwards(ctx):
    async with ctx.session() as session:
        session.add(product := Product(id=1))
    assert product.id == 1
    session.add(Product(id=2))


told = []
"""For each call of a listener: the ids that it read from the objects, and those committed."""


@app.job
async def commit_early(ctx, own: bool, fail: bool):
    products = [Product(id=1), Product(id=2)]

    def tell(session):
        with app.engine.connect() as db:
            committed = sorted(db.scalars(sa.select(Product.id)))
        told.append(([product.id for product in products], committed))

    async for batch in ctx.batches("load", [1]):
        async with batch.transaction() if own else batch.session() as session:
            if own:
                kind = orm.Session if isinstance(session, sa.Connection) else AsyncSession
                session = kind(bind=session)
            sa.event.listen(getattr(session, "sync_session", session), "after_commit", tell)
            session.add(products[0])
            await session.commit()
            async with session.begin_nested():
                session.add(products[1])
            await session.commit()
            if own:
                await session.close()
            if fail:
                raise OSError


@app.job
async def with_maker(ctx):
    async with ctx.session(globals()["maker"]) as session:
        session.add(Product(id=1))
        return session.info
