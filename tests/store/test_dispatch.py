"""The dispatcher on a real database, with the test in the place of its runners."""

import threading
from contextlib import closing
from types import SimpleNamespace

import pytest

import tenure
from tenure._db.errors import Outage
from tenure._model.attempts import AttemptRecord
from tenure._model.outcome import AttemptOutcome
from tenure._runs.ending import attempt_ends
from tenure._worker.processes.pools import Pool
from tenure._worker.services.dispatch import Dispatch
from tenure._worker.workload import Settings
from tests.support.round_trips import round_trips
from tests.support.site import PATIENCE, until

pytestmark = pytest.mark.contract

SERVERS = pytest.mark.databases("postgres", "mysql", "mariadb")
SLOTS = 100


class Worker:
    """Stands in for `ActiveAttempts`."""

    may_claim = True

    def __init__(self, app):
        self.jobs = app._runtime.workable()
        self.changed, self.claimed = threading.Event(), threading.Event()
        self.running, self.ended = [], []
        pools = dict.fromkeys(self.jobs, Pool(SLOTS, True, lambda job: 0))
        heartbeat = SimpleNamespace(
            identity={"id": "worker"}, holds_unknown_runs=False, listening=True
        )
        limits = app._runtime.registry.limits_by_job()
        self.dispatch = Dispatch(
            app._runtime.database, self, heartbeat, pools, Settings(), limits, lambda: None
        )

    def end_all(self):
        self.ended += [AttemptRecord(*c[:3], AttemptOutcome("completed"), 0) for c in self.running]
        self.running = []
        self.claimed.clear()

    def would_grow(self, pool):
        return False

    def begin_claim(self, pool, at_most):
        return min(at_most, SLOTS - len(self.running))

    def assign(self, pool, claims):
        self.running += claims

    def end_claim(self, pool):
        self.claimed.set()

    @property
    def has_ended(self):
        return bool(self.ended)

    def peek_ended(self):
        return self.ended

    def take_ended(self):
        ended, self.ended = self.ended, []
        return ended

    def put_back(self, records):
        self.ended += records

    def mark_recorded(self, records):
        pass


@pytest.fixture
def app(migrated_database):
    with closing(tenure.App(migrated_database.url)) as app:
        yield app


def declare(app, name, **options):
    return app.job(name=name, isolate=False, **options)(lambda ctx: None)


def slow_ends(worker, monkeypatch):
    """Ends that are written beside a claim wait for it. Gives, for each write, whether it was."""
    overlapped, commit, own_thread = [], attempt_ends.commit, threading.current_thread()

    def after_the_claim(*args):
        overlapped.append(threading.current_thread() is not own_thread)
        assert not overlapped[-1] or worker.claimed.wait(PATIENCE)
        return commit(*args)

    monkeypatch.setattr(attempt_ends, "commit", after_the_claim)
    return overlapped


@SERVERS
def test_a_claim_overlaps_the_writing_of_many_ends(app, monkeypatch):
    declare(app, "plain").start_many([{}] * 2 * SLOTS)
    worker = Worker(app)
    overlapped = slow_ends(worker, monkeypatch)
    worker.dispatch.cycle()
    worker.end_all()
    worker.dispatch.cycle()
    until(lambda: len(app.runs(status="completed", limit=500)) == SLOTS)
    assert overlapped == [True]
    assert len(worker.running) == SLOTS


@SERVERS
def test_ends_that_a_limit_counts_are_written_before_their_slots_are_filled(app, monkeypatch):
    declare(app, "idle").start_many([{}] * SLOTS)
    declare(app, "urgent", concurrency=SLOTS, priority=1).start_many([{}] * 2 * SLOTS)
    worker = Worker(app)
    slow_ends(worker, monkeypatch)
    worker.dispatch.cycle()
    worker.end_all()
    worker.dispatch.cycle()
    assert [claim.job for claim in worker.running] == ["urgent"] * SLOTS


@SERVERS
def test_once_ends_cannot_be_written_no_claim_overlaps_them(app, monkeypatch):
    declare(app, "plain").start_many([{}] * 4 * SLOTS)
    worker = Worker(app)
    worker.dispatch.cycle()

    def refuse(*args):
        raise Outage("The disk is full.")

    monkeypatch.setattr(attempt_ends, "commit", refuse)
    worker.end_all()
    worker.dispatch.cycle()  # This claim is made before the failure is known.
    for _ in range(3):
        worker.end_all()
        with pytest.raises(Outage):
            worker.dispatch.cycle()
    assert len(app.runs(status="pending", limit=500)) == 2 * SLOTS


@SERVERS
def test_claims_get_only_one_set_of_slots_ahead_of_a_slow_write(app, monkeypatch):
    declare(app, "plain").start_many([{}] * 4 * SLOTS)
    worker = Worker(app)
    commit, may_write = attempt_ends.commit, threading.Event()
    monkeypatch.setattr(attempt_ends, "commit", lambda *a: may_write.wait(PATIENCE) and commit(*a))
    for _ in range(2):
        worker.dispatch.cycle()
        worker.end_all()
    pending = []

    def look_and_let_it_write():
        pending.append(len(app.runs(status="pending", limit=500)))
        may_write.set()
        return finish()

    finish = worker.dispatch._recorder.finish
    monkeypatch.setattr(worker.dispatch._recorder, "finish", look_and_let_it_write)
    worker.dispatch.cycle()
    assert pending == [2 * SLOTS]
    until(lambda: len(app.runs(status="completed", limit=500)) == 2 * SLOTS)


def test_paused_job_types_cost_a_claim_nothing(app, monkeypatch):
    paused = [declare(app, f"job{n}", queue="paused") for n in range(50)]
    free = declare(app, "free")
    # With the clock stopped, no survey falls due by itself.
    monkeypatch.setattr(app._runtime.database.clock, "monotonic", lambda: 0.0)
    worker = Worker(app)

    def cost(started):
        worker.dispatch.resurvey()
        worker.dispatch.cycle()
        worker.running = []
        free.start()
        worker.dispatch.hear([(job.name, "paused", True) for job in started])
        worker.dispatch.hear([("free", "default", True)])
        with round_trips() as sent:
            worker.dispatch.cycle()
        assert [claim.job for claim in worker.running] == ["free"]
        return len(sent)

    alone = cost([])
    app.pause("paused")
    for job in paused:
        job.start()
    assert cost(paused) == alone
