"""Products that a run keeps aside: to publish them all at once, or to export them bit by bit."""

import products
import sqlalchemy as sa
from catalogue import FIELDS

table = sa.Table(
    "staged_rows",
    sa.MetaData(),
    sa.Column("run", sa.String(48), primary_key=True),
    *(sa.Column(c.name, c.type, primary_key=c.primary_key) for c in products.table.c),
    # A file's line, or a feed's number. Of rows with the same SKU, the highest wins.
    sa.Column("line", sa.Integer, primary_key=True, autoincrement=False),
    **products.table.dialect_kwargs,
)


def add(db: sa.Connection, run: str, rows: list[dict]) -> None:
    db.execute(sa.insert(table).values(run=run), rows)


def count(db: sa.Connection, run: str) -> int:
    return db.scalar(sa.select(sa.func.count()).where(table.c.run == run))


def clear(db: sa.Connection, run: str) -> None:
    db.execute(sa.delete(table).where(table.c.run == run))


def clear_refreshes(db: sa.Connection) -> None:
    db.execute(sa.delete(table).where(table.c.run.startswith("refresh:")))


def ranked(run: str, fields: list[str]) -> sa.Subquery:
    """The run's rows, in which each SKU's winning row has the place 1."""
    place = sa.func.row_number().over(partition_by=table.c.sku, order_by=table.c.line.desc())
    rows = sa.select(*(table.c[field] for field in fields), place.label("place"))
    return rows.where(table.c.run == run).subquery("ranked")


def repeats(db: sa.Connection, run: str) -> dict[str, list[int]]:
    """By SKU, the first hundred lines that lose to a later one."""
    rows, lines = ranked(run, ["sku", "line"]), {}
    losers = sa.select(rows.c.sku, rows.c.line).where(rows.c.place > 1)
    for sku, line in db.execute(losers.order_by(rows.c.line).limit(100)):
        lines.setdefault(sku, []).append(line)
    return lines


def price_changes(db: sa.Connection, run: str) -> tuple[int, int]:
    """How many of the shop's prices would change, and how many it has."""
    new, price = ranked(run, ["sku", "price"]), products.table.c.price
    priced = sa.select(sa.func.count(price))
    changing = priced.join(new, new.c.sku == products.table.c.sku).where(new.c.place == 1)
    return db.scalar(changing.where(price.is_distinct_from(new.c.price))), db.scalar(priced)


def publish(db: sa.Connection, run: str, fields: list[str] = FIELDS) -> tuple[int, int]:
    """Moves these fields to the products. Returns how many it created, and how many it updated."""
    skus = sa.select(sa.func.count(table.c.sku.distinct())).where(table.c.run == run)
    total = db.scalar(skus)
    updated = db.scalar(skus.where(table.c.sku.in_(sa.select(products.table.c.sku))))
    rows = ranked(run, fields)
    winners = sa.select(*(rows.c[field] for field in fields)).where(rows.c.place == 1)
    products.upsert_from(db, winners.order_by(rows.c.sku))
    clear(db, run)
    return total - updated, updated


def copy_products(db: sa.Connection, run: str) -> int:
    """One statement, which sees all of a publication or none of it. Returns how many it copied."""
    rows = sa.select(sa.literal(run), sa.literal(0), products.table)
    db.execute(sa.insert(table).from_select(["run", "line", *FIELDS], rows))
    return count(db, run)


def page(db: sa.Connection, run: str, after: str, size: int) -> list[tuple]:
    rows = sa.select(*(table.c[field] for field in FIELDS))
    rows = rows.where(table.c.run == run, table.c.sku > after).order_by(table.c.sku)
    return [tuple(row) for row in db.execute(rows.limit(size))]
