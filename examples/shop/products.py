"""The shop's own table, on PostgreSQL, MySQL, MariaDB or SQLite."""

import sqlalchemy as sa
from catalogue import PRICE_DECIMALS, PRICE_DIGITS, SKU_LENGTH
from sqlalchemy.dialects import mysql, postgresql, sqlite

table = sa.Table(
    "products",
    sa.MetaData(),
    sa.Column("sku", sa.String(SKU_LENGTH), primary_key=True),
    sa.Column("name", sa.Text),
    sa.Column("price", sa.Numeric(PRICE_DIGITS, PRICE_DECIMALS)),
    sa.Column("stock", sa.Integer),
    mysql_charset="utf8mb4",
    mysql_collate="utf8mb4_bin",  # By default, "ab-1" and "AB-1" would be one product.
)


def create_table(engine: sa.Engine, table: sa.Table = table) -> None:
    try:
        table.create(engine, checkfirst=True)
    except sa.exc.DBAPIError:
        if not sa.inspect(engine).has_table(table.name):  # Another run may have been quicker.
            raise


def upsert(db: sa.Connection, rows: list[dict]) -> None:
    """Sets the fields that the rows have, and leaves the others. A SKU's last row wins."""
    if not rows:
        return
    if db.dialect.name == "mysql":
        insert = mysql.insert(table)
        statement = insert.on_duplicate_key_update({f: insert.inserted[f] for f in rows[0]})
    else:
        insert = (sqlite if db.dialect.name == "sqlite" else postgresql).insert(table)
        changes = {f: insert.excluded[f] for f in rows[0]}
        statement = insert.on_conflict_do_update(index_elements=["sku"], set_=changes)
    last = {row["sku"]: row for row in rows}
    # In one order, so that two writers cannot each wait for a row of the other.
    db.execute(statement, [last[sku] for sku in sorted(last)])


def upsert_from(db: sa.Connection, rows: sa.Select) -> None:
    """Like `upsert`, in one statement, for rows that are in the database and have distinct SKUs."""
    fields = rows.selected_columns.keys()
    if db.dialect.name == "mysql":  # As text, since early SQLAlchemy 2.0 miswrites it for a SELECT.
        changes = ", ".join(f"{table.name}.{f} = VALUES({f})" for f in fields)
        rows = rows.suffix_with(f"ON DUPLICATE KEY UPDATE {changes}")
        statement = sa.insert(table).from_select(fields, rows)
    else:
        insert = (sqlite if db.dialect.name == "sqlite" else postgresql).insert(table)
        statement = insert.from_select(fields, rows).on_conflict_do_update(
            index_elements=["sku"], set_={f: insert.excluded[f] for f in fields}
        )
    db.execute(statement)


def count(db: sa.Connection) -> int:
    return db.scalar(sa.select(sa.func.count()).select_from(table))
