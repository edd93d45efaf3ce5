"""The list of a run's parts is whole, and an upgrade deletes the parts of runs that are gone."""

import pytest
import sqlalchemy as sa

import tenure
from tenure._api import features  # noqa: F401
from tenure._db import schema
from tenure._runs.parts import PARTS
from tests.compatibility.formats import restore


def test_every_table_with_a_run_s_id_is_one_part():
    tables = [table.name for table in schema.metadata.tables.values() if "run_id" in table.c]
    assert sorted(part.table.name for part in PARTS) == sorted(tables)


@pytest.mark.contract
def test_the_upgrade_deletes_what_the_first_format_s_workers_left_behind(database):
    app = tenure.App(database.url)
    restore(app, "0002")
    with app.engine.begin() as db:
        alive = db.scalar(sa.text("SELECT min(id) FROM tenure_runs WHERE status = 'completed'"))
        for statement in (
            "INSERT INTO tenure_tags (tag, run_id) VALUES ('left', 'gone'), ('left', :alive)",
            "INSERT INTO tenure_signals (run_id, name_hash) VALUES ('gone', 'a')",
            "INSERT INTO tenure_waits (run_id) VALUES ('gone')",
            "INSERT INTO tenure_requests (request_key, request_args, run_id) "
            "VALUES ('a', 'a', 'gone')",
            "INSERT INTO tenure_failures (run_id, job, kind, at) VALUES ('gone', 'a', 'a', 1)",
            "INSERT INTO tenure_children (run_id, parent, name_hash, state) "
            "VALUES ('gone', 'gone too', 'a', 'completed')",
        ):
            db.execute(sa.text(statement), {"alive": alive})
    app.migrate()
    with app.engine.begin() as db:
        for part in PARTS:
            assert "gone" not in db.scalars(sa.select(part.table.c.run_id)).all(), part.table
        tagged = sa.select(schema.tags.c.run_id).where(schema.tags.c.tag == "left")
        assert db.scalars(tagged).all() == [alive]
    app.close()
