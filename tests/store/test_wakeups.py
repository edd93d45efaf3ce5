"""Workers hear of new runs just after the commit, and never through a commit that writes."""

import os
import subprocess
import sys
import textwrap
import time
from contextlib import closing

import pytest

import tenure
from tenure._db import wakeups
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

            def hear(seconds=PATIENCE):
                # One `wait` ends at the listener's next ping, which may be due already.
                give_up = time.monotonic() + seconds
                while not (payloads := presence.wait(0.05)) and time.monotonic() < give_up:
                    pass
                return database.announcer.heard(payloads)

            yield hear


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


SCRIPT = """
import atexit, os, sys, threading, tenure
app = tenure.App()
work = app.job(name="work")(lambda ctx: None)
"""


def script(app, text, before=""):
    url = app.engine.url.render_as_string(hide_password=False)
    return subprocess.Popen(
        [sys.executable, "-c", before + SCRIPT + textwrap.dedent(text)],
        env=os.environ | {"TENURE_DATABASE_URL": url},
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
    )


@pytest.mark.parametrize("patch", ["", "from gevent import monkey; monkey.patch_all()"])
def test_a_script_announces_its_last_start_and_waits_for_no_open_transaction(app, hear, patch):
    text = """
        db = app.engine.connect()
        db.exec_driver_sql("SELECT 1")
        work.using(connection=db, queue="never").start()
        work.start()
    """
    with script(app, text, patch) as process:
        assert process.wait(25) == 0
    until(lambda: NEW_RUN in hear(0.1))


@pytest.mark.parametrize("end", ["", "app.close()"])
def test_starts_that_keep_coming_hold_up_no_exit(app, end):
    text = f"""
        announcer = app._runtime.database.announcer
        send = announcer._send

        def send_during_a_start(db):
            send(db)
            announcer.announce([("work", "default", True)])

        announcer._send = send_during_a_start
        work.start()
        {end}
    """
    with script(app, text) as process:
        try:
            assert process.wait(PATIENCE) == 0
        finally:
            process.kill()


def test_a_start_in_an_exit_handler_is_announced(app, hear):
    with script(app, "atexit.register(work.start)") as process:
        assert process.wait(PATIENCE) == 0
    assert hear(1) == [NEW_RUN]


def test_a_process_that_exits_as_a_runner_does_announces_its_last_start(app, hear):
    text = """
        from tenure._util.python_insides import run_exit_handlers
        work.start()
        run_exit_handlers()
        os._exit(0)
    """
    with script(app, text) as process:
        assert process.wait(PATIENCE) == 0
    assert hear(1) == [NEW_RUN]


def test_a_program_that_outlives_its_main_thread_still_waits_for_commits(app, hear):
    text = """
        def serve():
            threading.main_thread().join()
            with app.engine.begin() as db:
                work.using(connection=db).start()
                print("started", flush=True)
                sys.stdin.read()

        app.runs()
        threading.Thread(target=serve).start()
    """
    with script(app, text) as process:
        assert (process.stdout.readline(), hear(0.2)) == (b"started\n", [])
    assert hear() == [NEW_RUN]


def test_a_transaction_is_watched_from_its_latest_start(app, hear, monkeypatch):
    now = [0]
    monkeypatch.setattr(wakeups, "monotonic", lambda: now[0])
    with app.engine.begin() as db:
        for now[0] in (0, 29):
            app.jobs["work"].using(connection=db).start()
        now[0] = 31
        assert hear(0.4) == []
    assert hear() == [NEW_RUN]


def test_a_failed_announcement_is_logged_and_later_ones_are_sent(migrated_database, hear, caplog):
    with Proxy(migrated_database.url) as proxy, closing(tenure.App(proxy.url)) as app:
        work = app.job(name="work")(lambda ctx: None)
        proxy.drop_reply(b"pg_notify")
        work.using(queue="first").start()
        until(lambda: "only by polling" in caplog.text)
        work.start()
        until(lambda: NEW_RUN in hear(0.1))
