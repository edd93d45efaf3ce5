"""The checker's reading of histories that a fault run makes only now and then."""

import pytest
import sqlalchemy as sa

from tests.chaos import checker
from tests.chaos.evidence import Evidence

pytestmark = pytest.mark.databases("sqlite")


@pytest.fixture
def tables(sandbox):
    """What is stored once a child in review has had its parent cancelled, and is then resumed."""

    @sandbox.app.job
    def child(ctx, token: str):
        ctx.effect("pay", lambda key: 1 / 0)

    @sandbox.app.job(on_interrupt="resume")
    def parent(ctx, token: str):
        ctx.call("child", child, token=token)

    run = sandbox.run(parent, token="t")
    (doubtful,) = run.cancel(by="user").children()
    assert doubtful.status == "needs_review"
    doubtful.resolve("pay", applied=False, by="operator").recover("resume", by="operator")
    assert (doubtful.refresh().status, run.refresh().status) == ("cancelled", "cancelled")
    with sandbox.app.engine.connect() as db:
        return {
            name: [row._asdict() for row in db.execute(sa.text(f"SELECT * FROM {name}"))]
            for name in ("tenure_runs", "tenure_events")
        }


def dishonest(tables):
    found = checker.check(Evidence(lambda name: tables.get(name, [])))
    return [problem for promise, problem in found if promise == "status is honest and private"]


def test_a_cancel_that_only_marks_a_run_in_review_is_no_move(tables):
    assert dishonest(tables) == []


def test_a_marked_run_that_leaves_review_without_an_operator_is_reported(tables):
    (recovery,) = [event for event in tables["tenure_events"] if event["kind"] == "recovered"]
    recovery["actor"] = "user"
    assert dishonest(tables) == [f"{recovery['run_id']} left review with nobody named"]
