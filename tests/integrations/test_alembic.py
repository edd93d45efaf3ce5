import contextlib

import sqlalchemy as sa
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext

import tenure
from tenure.alembic import include_name


def test_autogenerate_sees_the_applications_tables_and_none_of_tenures(migrated_database):
    models = sa.MetaData()
    sa.Table("orders", models, sa.Column("id", sa.Integer, primary_key=True))
    with contextlib.closing(tenure.App(migrated_database.url)) as app, app.engine.begin() as db:
        db.exec_driver_sql("CREATE TABLE tenure_track_posts (id INTEGER)")
        context = MigrationContext.configure(db, opts={"include_name": include_name})
        changes = [(change[0], change[1].name) for change in compare_metadata(context, models)]
    assert changes == [("add_table", "orders"), ("remove_table", "tenure_track_posts")]
