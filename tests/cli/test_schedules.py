"""`schedules` and `schedule`."""

import pytest


@pytest.fixture
def saved(app, cli, monkeypatch):
    monkeypatch.setattr("tenure._cli.common.load_app", lambda name: app)

    def with_app(*arguments):
        return cli.json("-A", "jobs.py", "schedule", *arguments)

    options = ("--cron", "0 3 * * *", "--timezone", "Asia/Tokyo", "--owner", "shop-7")
    return with_app("set", "nightly", "per_shop", "shop=7", *options), with_app


def test_set_saves_a_schedule_that_is_listed_from_the_url_alone(saved, cli):
    assert saved[0]["next_tick"].endswith("T18:00:00+00:00")
    assert cli.json("schedules", "--owner", "shop-7") == [saved[0]]
    assert cli("schedules").splitlines()[1].split()[:2] == ["nightly", "per_shop"]


def test_pause_and_unpause_are_signed(saved, cli):
    assert cli("schedule", "pause", "nightly", "--by", "bob") == "Schedule nightly is paused.\n"
    assert cli("schedules").split()[-4:] == ["paused", "-", "0", "bob"]
    resumed = cli.json("schedule", "unpause", "nightly")
    assert (resumed["paused"], resumed["changed_by"]) == (False, "ana")


def test_start_makes_a_run_that_says_who_asked(saved, app):
    run = app.get(saved[1]("start", "nightly", "--by", "bob")["id"])
    assert (run.owner, run.args(), run.history()[-1].by) == ("shop-7", {"shop": 7}, "bob")


def test_delete_removes_it(saved, cli):
    cli("schedule", "delete", "nightly")
    assert "no schedule 'nightly'" in cli("schedule", "pause", "nightly", status=2)[1]


def test_set_says_that_it_needs_the_app_or_a_published_job(cli):
    _, errors = cli("schedule", "set", "a", "echo", "--cron", "@daily", status=2)
    assert "No worker has published a job 'echo'" in errors and "tenure -A app.py" in errors
