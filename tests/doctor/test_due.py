"""What an autoscaler reads, with no worker alive."""

import pytest

from tenure._features import remote
from tenure._web.api import metrics


@pytest.mark.contract
def test_due_counts_what_a_new_worker_could_begin(sandbox):
    app = sandbox.app
    plain = app.job(lambda ctx: None, name="plain")
    ticking = app.job(lambda ctx: None, name="ticking", queue="ticks")

    @app.job(on_interrupt="resume", queue="waits")
    def waits(ctx):
        ctx.wait_until("later", 7200)

    def due():
        return {job: numbers.due for job, numbers in app.stats().items() if numbers.due}

    waits.start()
    sandbox.work()
    remote.publish(app._runtime, "gone")
    ticking.schedule("yearly", cron="@yearly")
    plain.using(delay=3600).start()
    plain.using(queue="held").start()
    app.pause("held")
    assert due() == {}

    plain.start()
    assert due() == {"plain": 1}

    # As if three hours had passed, and the year had ended.
    early = "- 10800000000"
    sandbox.sql(f"UPDATE tenure_runs SET due_at = due_at {early}, wake_at = wake_at {early}")
    sandbox.sql("UPDATE tenure_schedules SET next_tick = 1")
    assert due() == {"plain": 2, "waits": 1, "ticking": 1}
    lines = [line for line in metrics.text(app).decode().splitlines() if "tenure_due{" in line]
    assert sorted(lines) == [
        f'tenure_due{{queue="{queue}"}} {count}.0'
        for queue, count in [("default", 2), ("held", 0), ("ticks", 1), ("waits", 1)]
    ]
