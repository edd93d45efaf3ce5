"""Random sequences of everything that callers and holders can do, against a model in memory."""

from collections import defaultdict
from contextlib import closing, nullcontext
from dataclasses import dataclass, field
from operator import attrgetter

import pytest
import sqlalchemy as sa
from hypothesis import HealthCheck, Phase, settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    invariant,
    precondition,
    rule,
    run_state_machine_as_test,
)

import tenure
from tenure._db import schema
from tenure._features.keys.settling import LineSettler
from tenure._model.attempts import AttemptRecord
from tenure._model.outcome import AttemptOutcome
from tenure._model.replay import Place
from tenure._model.start_request import lane_of
from tenure._runs import records
from tenure._runs.claiming import claims, lanes
from tenure._runs.ending import attempt_ends

HELD = {"running", "cancel_requested"}
ENDED = {"completed", "failed", "cancelled", "timed_out"}
ENDS_AS = {
    "completed": "completed",
    "failed": "failed",
    "cancelled": "cancelled",
    "timed_out": "timed_out",
    "review": "needs_review",
    "yielded": "pending",
    "retry": "pending",
    "interrupted": "pending",
}
KEYS = ["a", "A", "a "]
picks = st.integers(0, 50)


@dataclass
class Model:
    id: str
    key: str | None
    priority: int
    if_running: str = "refuse"
    n: int = 0
    status: str = "pending"
    attempt: int = 0
    cancelled: bool = False
    resumed: bool = False
    deaths: int = 0
    ending: str | None = None
    """While it calls its undos: the status that it takes after them."""
    effects: dict = field(default_factory=dict)
    """By name: the state, and the attempt that wrote it."""

    @property
    def doubts(self):
        return [name for name, (state, _) in self.effects.items() if state == "in_doubt"]

    @property
    def owes_undos(self):
        """The effect "u" has an undo."""
        return self.attempt > 0 and self.effects.get("u", ("not_applied",))[0] != "not_applied"

    @property
    def is_follower(self):
        return self.if_running in ("follow", "replace") and self.attempt == 0

    def ask_to_cancel(self):
        if self.ending:
            return
        self.cancelled = True
        if self.status in ("pending", "waiting"):
            self.become("cancelled")
        elif self.status == "running":
            self.status = "cancel_requested"

    def become(self, status, *, forgiven=False):
        if self.cancelled and status == "pending":
            status = "cancelled"
        settled_later = self.owes_undos and status in ("cancelled", "timed_out")
        if self.doubts and status in ENDED and not (forgiven or settled_later):
            status = "needs_review"
        elif self.owes_undos and status in ENDED - {"completed"}:
            status, self.ending = "pending", status
        self.status = status


def refused_unless(allowed, error=tenure.InvalidTransition):
    return nullcontext() if allowed else pytest.raises(error)


class Store(RuleBasedStateMachine):
    def __init__(self, app):
        super().__init__()
        self.app, self.database = app, app._runtime.database
        self.runs = []
        self.lines = defaultdict(list)
        """By key: its holder, and then the runs that wait for it."""
        self.displaced = False
        self.holds = []
        """Every attempt that ever began, so that stale holders act too."""
        with app.engine.begin() as db:
            for table in (schema.runs, schema.events, schema.records, schema.lines):
                db.execute(sa.delete(table))

    def pick(self, index):
        return self.runs[-1 - index % len(self.runs)]

    def hold(self, index):
        run, attempt = self.holds[-1 - index % len(self.holds)]
        return run, attempt, run.status in HELD and run.attempt == attempt

    def key_is_free(self, key):
        return key is None or not self.lines[key]

    def add(self, run):
        self.runs.append(run)
        if run.key is not None:
            run.status = "waiting"
            self.lines[run.key].append(run)

    def move_lines(self):
        for line in self.lines.values():
            holder = [run for run in line[:1] if run.status not in ENDED]
            line[:] = holder + [run for run in line[1:] if run.status == "waiting"]
            if line and line[0].status == "waiting":
                line[0].status = "pending"

    @rule(key=st.sampled_from([None, *KEYS]), priority=st.integers(0, 1))
    def start(self, key, priority):
        with refused_unless(self.key_is_free(key), tenure.AlreadyRunning):
            run = self.app.jobs["work"].using(key=key, priority=priority).start()
            self.add(Model(run.id, key, priority))

    @rule(
        key=st.sampled_from(KEYS[:2]),
        if_running=st.sampled_from(["join", "follow", "replace", "queue"]),
        ns=st.lists(st.integers(0, 1), min_size=1, max_size=3),
        in_transaction=st.booleans(),
    )
    def start_whatever_holds_the_key(self, key, if_running, ns, in_transaction):
        job = self.app.jobs["work"].using(key=key, if_running=if_running)
        with self.app.engine.begin() if in_transaction else nullcontext() as db:
            started = job.using(connection=db).start_many({"n": n} for n in ns)
        LineSettler(self.database).attend()
        line, earlier = self.lines[key], list(self.runs)
        for n, run in zip(ns, started, strict=True):
            new = Model(run.id, key, 0, if_running, n)
            follower = next((each for each in line if each.is_follower), None)
            # A follower might begin before a caller's commit, so it cannot answer for that.
            answers = not (in_transaction and follower in earlier)
            holder = line[0] if line else None
            if if_running == "join" and holder:
                assert run.id == holder.id
            elif new.is_follower and follower and follower.n == n and answers:
                assert run.id == follower.id
            elif new.is_follower and follower:
                self.runs.append(new)
                line[line.index(follower)] = new
                new.status, follower.status, self.displaced = follower.status, "cancelled", True
            else:
                self.add(new)
                self.move_lines()
        holder = line[0]
        if if_running == "replace" and not holder.is_follower and holder.status != "needs_review":
            holder.ask_to_cancel()

    @rule(most=st.integers(1, 3))
    def claim(self, most):
        lane = lanes.Lane(lane_of("work", "default"), "work", "default", True, 0)
        batches = claims.Claimer(self.database, "worker").fill({lane.number: lane}, most)
        taken = [claim for batch in batches for claim in batch]
        pending = [run for run in self.runs if run.status == "pending"]
        if self.displaced:  # a follower takes over the turn of the one that it displaces
            pending.sort(key=lambda run: self.app.get(run.id).due_at)
        expected = sorted(pending, key=lambda run: -run.priority)[:most]
        for run in expected:
            run.status, run.attempt = "running", run.attempt + 1
            self.holds.append((run, run.attempt))
        assert [claim[:2] for claim in taken] == [(run.id, run.attempt) for run in expected]

    @precondition(lambda self: self.holds)
    @rule(index=picks, name=st.sampled_from("xyu"), state=st.sampled_from(["in_doubt", "done"]))
    def record_an_effect(self, index, name, state):
        run, attempt, holds = self.hold(index)
        details = (
            (run.id, attempt),
            name,
            "effect",
            state,
            "1",
            Place(undo_role="has_undo" if name == "u" else None),
        )
        if index % 2 and records.can_save_many(self.database.dialect):
            nobodys = records.NewRecord(("0" * 32, 1), *details[1:])
            batch = [nobodys, records.NewRecord(*details)]
            assert self.database.write_one(records.save_many, batch) == [False, holds]
        else:
            assert self.database.write_one(records.save, *details) == holds
        if holds:
            run.effects[name] = (state, attempt)

    @precondition(lambda self: self.holds)
    @rule(index=picks, kind=st.sampled_from([*ENDS_AS, "interrupted", "interrupted"]))
    def finish(self, index, kind):
        run, attempt, holds = self.hold(index)
        kind = "undone" if run.ending and kind == "completed" else kind
        ending = AttemptOutcome("error", delay=0) if kind == "retry" else AttemptOutcome(kind)
        finish = AttemptRecord(run.id, attempt, "work", ending, 0.0)
        assert len(self.database.write(attempt_ends.record, [finish])) == holds
        if holds:
            advanced = ("done", attempt) in run.effects.values()
            run.deaths = (0 if advanced else run.deaths) + 1 if kind == "interrupted" else 0
            if kind == "undone":
                run.status, run.ending = run.ending, None
            elif run.ending:
                again = ENDS_AS[kind] == "pending" and run.deaths < 3
                run.status = "pending" if again else "needs_review"
            else:
                looping = run.deaths >= 3 and not run.cancelled
                run.become("needs_review" if looping else ENDS_AS[kind])

    @precondition(lambda self: self.runs)
    @rule(index=picks)
    def cancel(self, index):
        run = self.pick(index)
        with refused_unless(run.status in {"pending", "waiting", "cancelled", *HELD}):
            self.app.get(run.id).cancel(by="user")
            run.ask_to_cancel()

    @precondition(lambda self: self.runs)
    @rule(index=picks, action=st.sampled_from(["resume", "fail", "cancel"]))
    def recover(self, index, action):
        run = self.pick(index)
        # No worker is registered, so every held run counts as lost.
        stuck = run.status in {"needs_review", *HELD}
        with refused_unless(stuck and not (action == "resume" and run.doubts)):
            self.app.get(run.id).recover(action, by="operator")
            status = {"resume": "pending", "fail": "failed", "cancel": "cancelled"}[action]
            forgiven = run.status == "needs_review"
            if not run.ending:
                run.become(status, forgiven=forgiven)
            elif action == "resume":
                run.status = "pending"
            elif run.doubts and not forgiven:
                run.status = "needs_review"
            else:
                run.status, run.ending = status, None
            run.deaths = 0

    @precondition(lambda self: any(run.doubts for run in self.runs))
    @rule(index=picks, applied=st.booleans())
    def resolve(self, index, applied):
        doubtful = [run for run in self.runs if run.doubts]
        run = doubtful[index % len(doubtful)]
        name = run.doubts[0]
        with refused_unless(not run.resumed):
            self.app.get(run.id).resolve(name, applied=applied, by="operator")
            run.effects[name] = ("done" if applied else "not_applied", run.effects[name][1])

    @precondition(lambda self: self.runs)
    @rule(index=picks, resume=st.booleans())
    def rerun(self, index, resume):
        old = self.pick(index)
        allowed = old.status in ENDED and not (resume and old.resumed)
        error = tenure.AlreadyRunning if allowed else tenure.InvalidTransition
        if_running = "refuse" if old.if_running == "refuse" else "queue"
        with refused_unless(
            allowed and (if_running == "queue" or self.key_is_free(old.key)), error
        ):
            new = Model(self.app.get(old.id).rerun(resume=resume).id, old.key, old.priority)
            new.if_running = if_running
            self.add(new)
            if resume:
                old.resumed = True
                new.effects = {name: (state, 0) for name, (state, _) in old.effects.items()}

    @invariant()
    def the_database_agrees(self):
        self.move_lines()
        state = attrgetter("id", "status", "attempt", "ending")
        assert [*map(state, reversed(self.app.runs(limit=1000)))] == [*map(state, self.runs)]

    def teardown(self):
        for run in self.runs:
            last = self.app.get(run.id).history()[-1]
            assert last.status == run.status or (last.kind, run.status) == ("created", "waiting")


@pytest.mark.contract
def test_the_store_follows_the_model(migrated_database, full_size):
    with closing(tenure.App(migrated_database.url)) as app:
        app.job(name="work", on_interrupt="resume")(lambda ctx, n=0: None)
        run_state_machine_as_test(
            lambda: Store(app),
            settings=settings(
                max_examples=20 if full_size else 6,
                stateful_step_count=50,
                derandomize=True,
                phases=[Phase.generate],  # shrinking a failure would outlast the timeout
                database=None,
                deadline=None,
                suppress_health_check=list(HealthCheck),
            ),
        )
