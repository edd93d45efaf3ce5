"""A run that fails while no worker holds it is logged like any other failure."""

import pytest


@pytest.mark.parametrize(
    ("option", "reason"), [("deadline", "deadline"), ("start_by", "not_started")]
)
def test_a_run_that_times_out_in_the_queue_is_logged_once(sandbox, caplog, option, reason):
    job = sandbox.app.job(lambda ctx: None, name="late")
    run = job.using(delay=60, **{option: 10}).start()
    job.using(delay=60).start().cancel()
    sandbox.advance(20)
    sandbox.work()
    (record,) = [each for each in caplog.records if each.name == "tenure.job"]
    assert record.getMessage() == f"Run {run.id} ended while it waited: late ({reason})."
    assert (record.levelname, record.tenure_run_id) == ("ERROR", run.id)
