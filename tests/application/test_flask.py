"""Jobs in an application that uses Flask-SQLAlchemy."""

from types import SimpleNamespace

import flask
import pytest
from flask_sqlalchemy import SQLAlchemy
from sqlalchemy import orm


@pytest.fixture
def shop(sandbox):
    app, web = sandbox.open(), flask.Flask("shop")
    web.config["SQLALCHEMY_DATABASE_URI"] = app.engine.url
    db = SQLAlchemy(web)

    class Product(db.Model):
        id: orm.Mapped[int] = orm.mapped_column(primary_key=True, autoincrement=False)

    @app.around_attempt
    def in_flask(ctx):
        with web.app_context():
            yield

    @app.job(on_interrupt="resume")
    def load(ctx, ids: list[int]):
        outside = db.session()
        for batch in ctx.batches("load", ids, size=1):
            with batch.session(db.session):
                db.session.add(Product(id=batch.items[0]))
                db.session.commit()
                batch.count(seen=Product.query.count())
        assert db.session() is outside

    @web.post("/<int:id>")
    def post(id):
        db.session.add(Product(id=id))
        load.using(connection=db.session).start([id + 1])
        db.session.commit() if id < 100 else db.session.rollback()
        return ""

    with web.app_context():
        db.create_all()
        engine = db.engine
    yield SimpleNamespace(load=load, client=web.test_client())
    engine.dispose()


def test_db_session_and_model_query_are_fenced_inside_the_block(sandbox, shop):
    sandbox.assert_interruptible(
        shop.load,
        {"ids": [1, 2]},
        check=lambda run: (
            (run.counts, len(sandbox.sql("SELECT * FROM product"))) == ({"seen": 3}, 2)
        ),
        reset=lambda: sandbox.sql("DELETE FROM product"),
    )


def test_a_start_in_a_view_commits_or_rolls_back_with_db_session(sandbox, shop):
    assert [shop.client.post(path).status_code for path in ("/1", "/100")] == [200, 200]
    sandbox.work()
    assert sandbox.sql("SELECT id FROM product ORDER BY id") == [(1,), (2,)]
