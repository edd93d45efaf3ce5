"""Resources in a real worker: budgets, memory, leftovers, and one that never opens."""

import pytest

from tests.support.site import PATIENCE

pytestmark = pytest.mark.databases("sqlite")


@pytest.fixture(params=["sync", "async"])
def flavour(request):
    return request.param


@pytest.fixture(params=["isolated", "shared"])
def pool(request, site):
    site.release(request.param)
    return request.param


def result_of(run):
    assert run.wait(PATIENCE).status == "completed", run.diagnostics()
    return run.result()


@pytest.mark.parametrize(
    ("flavour", "pool"),
    [
        ("sync", "isolated"),
        ("async", "shared"),
        pytest.param("async", "isolated", marks=pytest.mark.slow),
        pytest.param("sync", "shared", marks=pytest.mark.slow),
    ],
    indirect=True,
)
def test_a_slow_resource_opens_once_in_each_runner_on_nobodys_budget(
    site, flavour, pool, full_size
):
    (site.folder / "opens_in").write_text("20" if full_size else "3")
    jobs = site.load("models.py", flavour=flavour)
    runs = [jobs.predict.start() for _ in range(100)]
    worker = site.work("--concurrency", 2)
    results = [result_of(run) for run in runs]
    assert {value for value, _ in results} == {"weights"}
    runners = sorted({str(pid) for _, pid in results})
    assert sorted(site.signals("opened")) == sorted(site.signals("closed")) == runners
    assert len(runners) <= (2 if pool == "isolated" else 1)
    assert site.sql("SELECT id FROM tenure_runs WHERE spent > 1000000 OR attempt > 1") == []
    assert "WARNING" not in worker.log


def test_the_budget_runs_again_once_the_resource_is_open(site):
    (site.folder / "opens_in").write_text("0.2")
    run = site.load("models.py", flavour="sync").predict.start(then=600)
    site.work()
    assert (run.wait(PATIENCE).status, run.wait(0).reason) == ("timed_out", "budget")


@pytest.mark.slow
def test_one_that_raises_or_hangs_gives_its_runs_the_reason(site, flavour, pool):
    jobs = site.load("models.py", flavour=flavour)
    site.worker()
    names = ["refuse", "hang", *(["block", "hang_on_a_thread"] if flavour == "async" else [])]
    for name in names:
        run = jobs.predict.start(name).wait(PATIENCE)
        if name == "refuse":
            assert (run.status, run.reason) == ("failed", "error")
            assert "FileNotFoundError: no weights" in str(run.diagnostics())
            assert "while the resource refuse opened" in str(run.diagnostics())
        else:
            assert (run.status, run.reason) == ("timed_out", "resource_timeout")
            assert run.message.startswith(f"The resource {name} did not open within 1 s.")
    site.release("mended")
    assert [result_of(jobs.predict.start(name))[0] for name in names] == ["weights"] * len(names)


@pytest.mark.slow
def test_what_a_resource_holds_sets_and_starts_belongs_to_no_run(site):
    jobs = site.load("heavy.py")
    runs = [jobs.look.start(), jobs.look.start(), jobs.look.start(leave=True)]
    greedy = jobs.look.start(allocate=180_000_000)
    worker = site.work("--concurrency", 1)
    first, *later = map(result_of, runs)
    assert first[1] == [None, "here", 0o027, "models", True, None]
    assert later == [first, first]
    assert worker.log.count("runner is replaced") == 1
    assert f"Run {runs[2].id} left a subprocess running" in worker.log
    assert greedy.wait(PATIENCE).reason == "memory"


def test_an_async_resource_keeps_its_tasks(site):
    jobs = site.load("heavy.py")
    runs = [jobs.ask.start(), jobs.ask.start()]
    site.work("--concurrency", 1)
    first, second = map(result_of, runs)
    assert first == second and first[1] is False
    assert (site.folder / "disconnected").exists()
