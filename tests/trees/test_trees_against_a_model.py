"""Random sequences of starts, waits, ends and cancels in trees, against a model in memory."""

from __future__ import annotations

from contextlib import closing, nullcontext
from dataclasses import dataclass, field

import pytest
import sqlalchemy as sa
from hypothesis import HealthCheck, settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    initialize,
    invariant,
    precondition,
    rule,
    run_state_machine_as_test,
)

import tenure
from tenure._db import schema
from tenure._features.children import child_starts
from tenure._features.children.endings import ChildrenWait
from tenure._features.waits import signals, waits
from tenure._model.attempts import AttemptRecord
from tenure._model.outcome import AttemptOutcome
from tenure._runs.ending import attempt_ends

ENDED = {"completed", "failed", "cancelled"}
HELD = {"running", "cancel_requested"}
picks = st.integers(0, 50)


@dataclass(eq=False)
class Model:
    id: str
    status: str = "pending"
    attempt: int = 0
    cancelled: bool = False
    signalled: bool = False
    waits_for: str | list[Model] | None = None
    outcome: str | None = None
    children: list[Model] = field(default_factory=list)

    @property
    def live(self):
        return [child for child in self.children if child.status not in ENDED]

    @property
    def blocked(self):
        """Whether a descendant needs review, with only waiting runs in between."""
        below = (child.status == "needs_review" or child.blocked for child in self.children)
        return self.status == "waiting" and any(below)

    def end(self, status):
        if self.live and self.cancelled and status == "completed":
            status = "cancelled"
        self.status, self.outcome = ("waiting", status) if self.live else (status, None)

    def cancel(self):
        self.cancelled = True
        if self.status in HELD:
            self.status = "cancel_requested"
        elif self.status in ("pending", "waiting") and self.outcome in (None, "completed"):
            self.end("cancelled")

    def settle(self):
        """Applies one rule that holds of this run, and says whether there was one."""
        in_review = self.status == "needs_review" and self.cancelled
        untold = [child for child in self.live if not child.cancelled]
        if untold and (in_review or self.outcome in ("failed", "cancelled")):
            for child in untold:
                child.cancel()
        elif self.outcome and not self.live:
            self.status, self.outcome = self.outcome, None
        elif self.status == "waiting" and not self.outcome and self.satisfied:
            self.status = "pending"
        else:
            return False
        return True

    @property
    def satisfied(self):
        if self.waits_for == "signal":
            return self.signalled
        return all(child.status in ENDED for child in self.waits_for)


class Trees(RuleBasedStateMachine):
    def __init__(self, app):
        super().__init__()
        self.app, self.job, self.database = app, app.jobs["work"], app._runtime.database
        self.runs = []
        self.holds = []
        """Every attempt that ever began, so that stale holders act too."""
        with app.engine.begin() as db:
            for table in (schema.runs, schema.events, schema.children, schema.waits):
                db.execute(sa.delete(table))

    def having(self, *statuses):
        return [run for run in self.runs if run.status in statuses]

    def hold(self, index):
        """Mostly a live attempt, and sometimes a stale one."""
        live = [(run, run.attempt) for run in self.having(*HELD)]
        holds = live if live and index % 8 else self.holds
        run, attempt = holds[index % len(holds)]
        return run, attempt, run.status in HELD and run.attempt == attempt

    def begin(self, run):
        run.status, run.attempt = "running", run.attempt + 1
        self.holds.append((run, run.attempt))
        claim = sa.update(schema.runs).where(schema.runs.c.id == run.id, schema.runs.c.ready == 1)
        values = {"status": "running", "ready": 0, "attempt": run.attempt, "reason": None}
        assert self.database.write(lambda db: db.change(claim.values(values))) == 1

    @initialize()
    def start(self):
        self.runs.append(Model(self.job.start().id))
        self.begin(self.runs[-1])

    @precondition(lambda self: not self.having("pending", *HELD))
    @rule()
    def start_another(self):
        self.start()

    @precondition(lambda self: self.having("pending"))
    @rule(index=picks)
    def claim(self, index):
        pending = self.having("pending")
        self.begin(pending[index % len(pending)])

    @rule(index=picks, count=st.integers(1, 2), claimed=st.booleans())
    def start_children(self, index, count, claimed):
        run, attempt, holds = self.hold(index)
        request = self.job._starter.request([((), {})] * count, "child")
        request.shared["parent"] = run.id
        record = child_starts.ParentRecord(f"name {len(self.runs)}", "child", "[]")
        with nullcontext() if holds else pytest.raises(child_starts.FenceFailed):
            self.database.write(
                lambda db: child_starts.insert(
                    (run.id, attempt), request, 0, (), [record], db, False
                )
            )
            run.children += map(Model, request.column("id"))
            self.runs += run.children[-count:]
            if claimed:
                self.begin(self.runs[-1])

    @rule(
        ends=st.lists(
            st.tuples(
                picks,
                st.sampled_from(["completed", "failed", "review", "yielded", "join", "signal"]),
            ),
            min_size=1,
            max_size=3,
        )
    )
    def finish_together(self, ends):
        chosen = {self.hold(index)[0]: (*self.hold(index)[1:], kind) for index, kind in ends}
        # Further apart, a cascade and a grandchild's end may reach the run between in either order.
        first = next(iter(chosen))
        siblings = next((run.children for run in self.runs if first in run.children), [first])
        chosen = {run: end for run, end in chosen.items() if run in (*siblings, *first.children)}
        # Each outcome is decided on the runs as they stood before the batch.
        had_live = {run: bool(run.live) for run in chosen}
        records = []
        for run, (attempt, holds, kind) in chosen.items():
            outcome = AttemptOutcome(kind)
            if kind in ("join", "signal"):
                ids = [child.id for child in run.children]
                wait = ChildrenWait(children=ids) if kind == "join" else None
                outcome = waits.as_outcome([wait or SIGNAL])
            records.append(AttemptRecord(run.id, attempt, "work", outcome, 0.0))
            if not holds:
                continue
            if kind == "review":
                run.status = "needs_review"
            elif kind in ("completed", "failed"):
                overtaken = kind == "completed" and run.cancelled and had_live[run]
                run.end("cancelled" if overtaken else kind)
            elif run.cancelled:
                run.end("cancelled")
            else:
                run.status = "pending" if kind == "yielded" else "waiting"
                run.waits_for = list(run.children) if kind == "join" else "signal"
        self.database.write(attempt_ends.record, records)

    @precondition(lambda self: self.having("pending", "waiting", *HELD))
    @rule(index=picks, force=st.booleans())
    def cancel(self, index, force):
        active = self.having("pending", "waiting", *HELD)
        run = active[index % len(active)]
        self.app.get(run.id).cancel(force=force)
        run.cancel()

    @rule(index=picks)
    def signal(self, index):
        run = self.runs[index % len(self.runs)]
        allowed = run.signalled or not (run.status in ENDED or run.outcome)
        with nullcontext() if allowed else pytest.raises(tenure.InvalidTransition):
            self.app.get(run.id).signal("go")
            run.signalled = True

    @precondition(lambda self: self.having("needs_review"))
    @rule(index=picks, action=st.sampled_from(["resume", "fail"]))
    def recover(self, index, action):
        stuck = self.having("needs_review")
        run = stuck[index % len(stuck)]
        self.app.get(run.id).recover(action, by="operator")
        if action == "fail" or run.cancelled:
            run.end("failed" if action == "fail" else "cancelled")
        else:
            run.status = "pending"

    @invariant()
    def the_database_agrees(self):
        # A cascade reaches a child before that child can take an outcome of its own.
        while any(run.settle() for run in self.runs):
            pass
        stored = reversed(self.app.runs(limit=1000))
        assert [(run.id, run.status, run.reason == "child_needs_review") for run in stored] == [
            (run.id, run.status, run.blocked) for run in self.runs
        ]
        assert not any(run.live for run in self.having(*ENDED))

    def teardown(self):
        for run in self.runs:
            if run.status not in HELD:
                assert self.app.get(run.id).history()[-1].status == run.status


SIGNAL = signals.SignalWait("go")


@pytest.mark.timeout(600)  # at full size it takes minutes on a slow, busy machine
def test_trees_follow_the_model(migrated_database, request):
    with closing(tenure.App(migrated_database.url)) as app:
        app.job(name="work", on_interrupt="resume")(lambda ctx: None)
        run_state_machine_as_test(
            lambda: Trees(app),
            settings=settings(
                max_examples=40 if request.config.getoption("--every-database") else 4,
                stateful_step_count=40,
                derandomize=True,
                database=None,
                deadline=None,
                suppress_health_check=list(HealthCheck),
            ),
        )
