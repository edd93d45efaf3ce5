"""What a database's own catalog says of Tenure's tables, and what they hold."""

import re

import sqlalchemy as sa

from tenure._db.schema import PROGRESS_TABLE

_POSTGRES = (
    """SELECT column_name, data_type, character_maximum_length, collation_name, is_nullable,
              column_default, identity_generation FROM information_schema.columns
       WHERE table_schema = current_schema() AND table_name = :table ORDER BY ordinal_position""",
    """SELECT pg_get_indexdef(indexrelid), indisvalid FROM pg_index
       WHERE indrelid = to_regclass(:table) ORDER BY 1""",
    """SELECT conname, pg_get_constraintdef(oid) FROM pg_constraint
       WHERE conrelid = to_regclass(:table) AND contype <> 'n' ORDER BY 1""",
    "SELECT reloptions FROM pg_class WHERE oid = to_regclass(:table)",
)


def catalog(engine):
    with engine.connect() as db:
        return {table: _definition(db, table) for table in _tables(db)}


def contents(engine):
    with engine.connect() as db:
        return {table: _rows(db, table) for table in _tables(db)}


def _rows(db, table):
    rows = [row._asdict() for row in db.exec_driver_sql(f"SELECT * FROM {table}")]
    if rows and "seq" in rows[0]:
        # Only the order counts, since an insert that was rolled back leaves a gap.
        return [row | {"seq": None} for row in sorted(rows, key=lambda row: row["seq"])]
    return sorted(rows, key=repr)


def _tables(db):
    names = sa.inspect(db).get_table_names()
    return sorted(name for name in names if name.startswith("tenure_") and name != PROGRESS_TABLE)


def _definition(db, table):
    if db.dialect.name == "postgresql":
        return [row for query in _POSTGRES for row in db.execute(sa.text(query), {"table": table})]
    if db.dialect.name == "sqlite":
        indexes = f"SELECT sql FROM sqlite_master WHERE type = 'index' AND tbl_name = '{table}'"
        return [
            *db.exec_driver_sql(f"PRAGMA table_info({table})"),
            *sorted(str(sql).replace('"', "") for sql in db.exec_driver_sql(indexes).scalars()),
            *sa.inspect(db).get_check_constraints(table),
        ]
    text = db.exec_driver_sql(f"SHOW CREATE TABLE {table}").one()[1]
    lines = [line.strip(" ,") for line in re.sub(r" AUTO_INCREMENT=\d+", "", text).splitlines()]
    # Columns keep their order, which indexes do not have.
    return sorted(lines, key=lambda line: "" if line.startswith("`") else line)
