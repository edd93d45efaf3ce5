"""The declared tables are the ones that the migrations make."""

import pytest
import sqlalchemy as sa

from tenure._db import schema
from tenure._db.migrations import formats


@pytest.mark.parametrize("kind", ["sqlite", "postgresql", "mysql", "mariadb"])
def test_the_migrations_lead_to_the_declared_tables(kind):
    dialect = sa.URL.create(kind).get_dialect()()

    def described(table, name, column, in_key):
        default = None if column.identity else column.server_default
        # PostgreSQL's lines have another key.
        in_key = in_key and table != "tenure_lines"
        stored_as = column.type.compile(dialect)
        return table, name, stored_as, column.nullable, default and str(default.arg), in_key

    declared = {
        described(table, column.name, column, column.primary_key)
        for table, columns in schema.DECLARED.items()
        for column in columns
    }
    migrated = {
        described(table.name, name, column, name in table.key)
        for table in formats.declared(kind)[0].tables.values()
        for name, column in table.columns.items()
    }
    assert declared == migrated
