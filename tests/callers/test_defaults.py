"""`App(defaults=…)`, and the id that `on_start` sees."""

import pytest

import tenure


def test_a_job_takes_the_defaults_that_it_does_not_override(sandbox):
    app = sandbox.open(tenure.App(defaults={"queue": "slow", "retries": 2, "backoff": 0}))
    failing = app.job(lambda ctx: 1 / 0, name="failing")
    own = app.job(lambda ctx: 1 / 0, name="own", queue="fast", retries=0)
    runs = [sandbox.run(failing), sandbox.run(own)]
    assert [(run.queue, run.attempt) for run in runs] == [("slow", 3), ("fast", 1)]


@pytest.mark.parametrize("defaults", [{"retry": 1}, {"name": "all"}, ["budget"]])
def test_a_default_that_suits_no_job_is_named(defaults):
    with pytest.raises(tenure.InvalidArguments, match=r"defaults"):
        tenure.App(defaults=defaults)


def test_on_start_is_told_the_id_of_each_run(sandbox):
    seen = []
    sandbox.app.on_start(lambda start: seen.append(start.run_id))
    runs = sandbox.app.job(lambda ctx, n: None, name="job").start_many([{"n": 1}, {"n": 2}])
    sandbox.work()
    assert seen[:2] == [run.id for run in runs]
    assert [runs[0].rerun().id] == seen[2:]
