"""Workers hear of new runs just after the commit, and never through a commit that writes."""

import os
import subprocess
import sys
from contextlib import closing

import pytest

import tenure
from tests.support.proxy import Proxy
from tests.support.site import PATIENCE, until

pytestmark = pytest.mark.databases("postgres")

NEW_RUN = ("work", "default", True)


@pytest.fixture
def app(migrated_database):
    with closing(tenure.App(migrated_database.url)) as app:
        app.job(name="work")(lambda ctx: None)
        yield app


@pytest.fixture
def hear(migrated_database):
    """Gives what a listening worker hears within so many seconds."""
    with closing(tenure.App(migrated_database.url)) as listener:
        database = listener._runtime.database
        with closing(database.dialect.presence(database, "worker")) as presence:
            yield lambda seconds=PATIENCE: database.announcer.heard(presence.wait(seconds))


def test_the_commit_of_a_start_does_not_notify(migrated_database, hear, monkeypatch):
    """It would hold a lock over the whole cluster until it was durable."""
    with closing(tenure.App(migrated_database.url)) as app:
        monkeypatch.setattr(app._runtime.database.announcer, "announce", lambda *_: None)
        work = app.job(name="work")(lambda ctx: None)
        work.start()
        work.using(key="one").start()
        with app.engine.begin() as db:
            work.using(connection=db).start()
        assert (len(app.runs()), hear(0.1)) == (3, [])


def test_a_start_is_announced(app, hear):
    app.jobs["work"].start()
    assert hear() == [NEW_RUN]
    app.jobs["work"].using(delay=60).start()
    assert hear() == [("work", "default", False)]


def test_a_start_in_a_callers_transaction_is_announced_once_that_has_ended(app, hear):
    with app.engine.begin() as db:
        app.jobs["work"].using(connection=db).start()
        assert hear(0.1) == []
        app.jobs["work"].using(queue="other").start()
        assert hear() == [("work", "other", True)]
    assert hear() == [NEW_RUN]


def test_a_process_does_not_hear_itself(app):
    database = app._runtime.database
    with closing(database.dialect.presence(database, "worker")) as presence:
        app.jobs["work"].start()
        payloads = presence.wait(PATIENCE)
    assert (len(payloads), database.announcer.heard([*payloads, "not ours", "[1]"])) == (1, [])


def test_a_script_announces_its_last_start_and_waits_for_no_open_transaction(app, hear):
    script = """if True:
        import tenure
        app = tenure.App()
        work = app.job(name="work")(lambda ctx: None)
        db = app.engine.connect()
        db.exec_driver_sql("SELECT 1")
        work.using(connection=db, queue="never").start()
        work.start()
    """
    url = app.engine.url.render_as_string(hide_password=False)
    environment = os.environ | {"TENURE_DATABASE_URL": url}
    subprocess.run([sys.executable, "-c", script], env=environment, check=True, timeout=25)
    until(lambda: NEW_RUN in hear(0.1))


def test_a_failed_announcement_is_logged_and_later_ones_are_sent(migrated_database, hear, caplog):
    with Proxy(migrated_database.url) as proxy, closing(tenure.App(proxy.url)) as app:
        work = app.job(name="work")(lambda ctx: None)
        proxy.drop_reply(b"pg_notify")
        work.using(queue="first").start()
        until(lambda: "only by polling" in caplog.text)
        work.start()
        until(lambda: NEW_RUN in hear(0.1))
