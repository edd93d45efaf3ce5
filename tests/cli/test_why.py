"""What `show` says about a run that is not moving."""

import signal

import tenure
from tenure._api.run_reads import why_waiting
from tests.support.site import until


def test_show_names_what_holds_a_run_back(database, shell, app, cli):
    def why(run):
        return cli.json("show", run.id)["why"]

    def begun(run):
        return until(lambda: run.refresh().attempt and run)

    app.migrate()
    jobs = app.jobs
    worker = shell.begin("worker", "--queue", "default", "--concurrency", 2, "--drain", 600)

    hourly = jobs["hourly"].start().wait(60)
    assert why(hourly) is None
    assert why(jobs["hourly"].start()) == "The job is at its rate limit of 1 in 60 min."
    assert why(jobs["echo"].using(delay=3 * 3600).start()) == "It is not due for another 3 h."
    assert "serves the queue 'other'" in why(jobs["echo"].using(queue="other").start())
    newer = tenure.App(database.url)
    unknown = newer.job(name="new")(lambda ctx: None).start()
    assert why(unknown) == "No live worker knows the job 'new'."
    newer.close()

    running = begun(jobs["single"].start())
    assert why(running) is None
    assert why(jobs["single"].start()) == "The job is at its concurrency limit of 1."
    begun(jobs["per_shop"].start(1))
    assert "Its partition is at" in why(jobs["per_shop"].start(1))
    used = {each["name"]: each for each in cli.json("limits")}
    assert [used[name]["held_back"] for name in ("hourly", "single", "per_shop")] == [1, 1, 1]
    assert (used["hourly"]["taken"], used["single"]["running"]) == (1, 1)
    assert "1 of 1 in 60 min" in cli("limits")
    other_shop = jobs["per_shop"].start(2)
    assert "free slot" in why(other_shop)

    worker.send_signal(signal.SIGTERM)
    until(lambda: "shutting down" in why(other_shop))
    worker.kill()
    until(lambda: "holder is lost" in (why(running) or ""))
    assert "running (lost)" in cli("runs")
    assert why(other_shop) == "No worker is running."
    assert cli.json("recover", running.id, "fail")["status"] == "failed"


def test_a_run_with_a_worker_of_its_own_is_not_told_to_wait_for_a_slot(app):
    run = app.jobs["echo"].start()
    assert why_waiting(run, own_worker=True) == "It begins as soon as a runner is ready."
