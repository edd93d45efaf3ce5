import pytest


@pytest.mark.databases("sqlite", "postgres", "pgbouncer", "mysql", "mariadb")
@pytest.mark.fresh
def test_a_job_that_uses_the_whole_context_completes(site):
    jobs = site.load("whole_context.py")
    site.sql("CREATE TABLE seen (n INTEGER)")
    run = jobs.load.using(owner="ana").start(shop=7)
    doubles = jobs.double.start_many({"n": n} for n in range(30))

    site.work()

    run = run.refresh()
    assert (run.status, run.result()) == ("completed", {"imported": 25, "shop": 7})
    assert (run.stage, run.progress.done, run.progress.total) == ("import", 25, 25)
    assert [event.kind for event in run.history()] == ["created", "started", "completed"]
    assert sorted(site.sql("SELECT n FROM seen")) == [(n,) for n in range(26)]
    assert [effect.state for effect in run.effects()] == ["applied"] * 3
    with run.open("report.txt") as file:
        assert file.read() == b"done\n"
    assert [double.result() for double in doubles] == list(range(0, 60, 2))
    assert site.signals("told") == ["completed"] * 31
