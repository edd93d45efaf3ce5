"""Prometheus counts only what a series gains, so each must be there before its first run."""

import pytest
from prometheus_client.parser import text_string_to_metric_families

import tenure
from tenure._web.api import metrics

pytestmark = pytest.mark.databases("sqlite")


def counters(app):
    families = text_string_to_metric_families(metrics.text(app).decode())
    return {
        (sample.name, *(value for _, value in sorted(sample.labels.items()))): sample.value
        for family in families
        for sample in family.samples
        if family.name in ("tenure_runs", "tenure_run_seconds")
    }


def test_every_series_of_a_job_is_zero_before_its_first_run(sandbox):
    app = sandbox.open()

    @app.job(on_interrupt="resume")
    def work(ctx, how: str):
        if how == "error":
            raise ValueError
        if how == "failure":
            raise tenure.Failure("No.")
        if how == "effect_uncertain":
            ctx.effect("pay", lambda key: 1 / 0)
        if how == "wait_timeout":
            ctx.wait_for("answer", timeout=1)
        return object() if how == "invalid_result" else None

    before = counters(app)
    assert set(before.values()) == {0}

    reasons = {"", "error", "failure", "effect_uncertain", "wait_timeout", "invalid_result"}
    for how in reasons:
        work.start(how)
    work.start("").cancel(by="ana")
    sandbox.work()
    sandbox.advance(2)
    sandbox.work()
    app._runtime.database.flush_metrics()

    after = counters(app)
    assert after.keys() == before.keys()
    counted = {key[2] for key, count in after.items() if count and key[0] == "tenure_runs_total"}
    assert counted == {*reasons, "cancelled"}
