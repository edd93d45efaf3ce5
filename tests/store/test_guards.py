"""A job's connection is guarded whoever made its engine, and no other connection is."""

import pytest
import sqlalchemy as sa

import tenure
from tenure._attempt.transactions.adapters import EngineAdapter


@pytest.fixture(params=["own", "borrowed"])
def adapter(request, tmp_path):
    url = f"sqlite:///{tmp_path / 'guards.db'}"
    app = tenure.App(url if request.param == "own" else sa.create_engine(url))
    app.migrate()
    adapter = EngineAdapter(app._runtime.database, "guards", lambda: None)
    yield adapter
    adapter.close()
    app.close()
    app.engine.dispose()


@pytest.mark.parametrize("end", [sa.Connection.commit, lambda db: db.exec_driver_sql("COMMIT")])
def test_a_job_cannot_commit(adapter, end):
    with pytest.raises(tenure.Misuse, match="bypass the fence"):
        end(adapter.open())


def test_another_connection_of_the_engine_can_commit(adapter):
    with adapter.open().engine.connect() as other:
        assert other.scalar(sa.text("SELECT 1")) == 1
        other.commit()
        assert not other.in_transaction()
