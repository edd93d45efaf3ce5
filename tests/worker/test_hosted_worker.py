"""`app.worker()`: under uvicorn, in a script, and when it or its host dies."""

import asyncio
import contextlib
import os
import signal
import sys

import httpx
import psutil
import pytest

import tenure
from tests.support.site import PATIENCE, Worker, is_running, until
from tests.support.workspace import free_port


@contextlib.contextmanager
def host(site, *arguments):
    command, log = [sys.executable, *map(str, arguments)], site.folder / "host.log"
    with contextlib.closing(Worker(command, log, cwd=site.folder)) as process:
        yield process


@contextlib.contextmanager
def uvicorn(site, processes):
    port = free_port()
    with host(
        site, "-m", "uvicorn", f"{site.path.stem}:api", "--port", port, "--workers", processes
    ) as server:
        until(lambda: server.log.count("startup complete") == processes or not server.alive)
        # A worker logs from a thread of its own, so its line may come after the host's.
        until(lambda: server.log.count("is ready") == processes or not server.alive)
        assert server.alive, server.log
        yield server, f"http://127.0.0.1:{port}"


def all_gone(processes):
    def left():
        return [each for each in processes if is_running(each.pid)]

    with contextlib.suppress(AssertionError):
        until(lambda: not left())
    assert [each.cmdline() for each in left()] == []


@pytest.mark.slow
def test_under_uvicorn_jobs_run_a_hung_one_is_killed_and_ctrl_c_drains(site):
    jobs = site.load("hosted.py")
    with uvicorn(site, 2) as (server, url):
        run_id = httpx.post(f"{url}/squares/7", trust_env=False, timeout=PATIENCE).json()
        assert site.app.get(run_id).wait(PATIENCE).result() == 49
        hung = jobs.hang.start().wait(PATIENCE)
        assert (hung.status, hung.reason) == ("timed_out", "budget")

        runs = [jobs.hold.start(), jobs.hold.start()]
        site.wait_for("holding", 2)  # one for each worker
        everything = server.tree()
        # As a terminal does, to all of the server's process group.
        for process in everything:
            with contextlib.suppress(ProcessLookupError):
                if os.getpgid(process.pid) == os.getpgid(server.pid):
                    os.kill(process.pid, signal.SIGINT)
        until(lambda: server.log.count("Stopping. 1 runs") == 2, what="both drains")
        site.release("go")
        assert server.wait() == 0, server.log
    assert [(run.wait(0).status, run.wait(0).attempt) for run in runs] == [("completed", 1)] * 2
    all_gone(everything)


@pytest.mark.slow
@pytest.mark.parametrize("processes", [1, 2])
def test_kill_9_of_the_host_leaves_no_process_behind(site, processes):
    jobs = site.load("hosted.py")
    with uvicorn(site, processes) as (server, _):
        for _ in range(processes):
            jobs.hold.start()
        sleepers = site.wait_for("holding", processes)
        everything = server.tree()
        assert set(map(int, sleepers)) <= {each.pid for each in everything}
        server.kill()
        # The processes that uvicorn started outlive it, and they are the hosts.
        for pid in site.signals("host"):
            with contextlib.suppress(ProcessLookupError):
                os.kill(int(pid), signal.SIGKILL)
        all_gone(everything)


def test_a_block_takes_the_options_and_leaves_the_host_as_it_was(site):
    jobs = site.load("hosted.py")
    handlers = [signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM)]
    children = psutil.Process().children()
    ours, other = jobs.square.using(queue="web").start(3), jobs.square.start(4)
    with site.app.worker(queue="web", until_idle=True, concurrency=1):
        assert [signal.getsignal(n) for n in (signal.SIGINT, signal.SIGTERM)] == handlers
    assert [site.app.get(run.id).status for run in (ours, other)] == ["completed", "pending"]
    assert psutil.Process().children() == children


@pytest.mark.slow
def test_a_dead_worker_is_replaced_and_a_cancelled_drain_ends_at_once(site, caplog):
    jobs = site.load("hosted.py")
    before = set(psutil.Process().children())

    async def serve():
        async with site.app.worker(drain=600):
            (worker,) = set(psutil.Process().children()) - before
            worker.kill()
            runs.append(await jobs.hold.astart())
            await asyncio.to_thread(site.wait_for, "holding")
            asyncio.get_running_loop().call_later(0.2, asyncio.current_task().cancel)

    runs = []
    with pytest.raises(asyncio.CancelledError):
        asyncio.run(serve())
    assert "The worker ended with status -9. Starting another" in caplog.text
    assert site.app.get(runs[0].id).status == "needs_review"
    assert set(psutil.Process().children()) == before


@pytest.mark.slow
def test_a_script_finds_jobs_in_other_modules_and_needs_its_guard(site):
    (site.folder / "base.py").write_text(f"import tenure\napp = tenure.App({site.url!r})\n")
    (site.folder / "more.py").write_text("from base import app\n@app.job\ndef a(ctx): return 1\n")
    script = (
        "from base import app\nfrom more import a\n@app.job\ndef b(ctx): return 2\n"
        "if {}:\n  app.migrate()\n  with app.worker():\n"
        "    print('sum', sum(job.start().wait(60).result() for job in (a, b)))\n"
    )
    for guard, said in (("__name__ == '__main__'", "sum 3"), ("True", "started by an import")):
        (site.folder / "script.py").write_text(script.format(guard))
        with host(site, "script.py") as process:
            assert (process.wait() == 0) == (said == "sum 3"), process.log
            assert said in process.log


def test_what_the_workers_import_would_lack_is_named(site):
    site.load("hosted.py")
    site.app.on_finish(print)
    with pytest.raises(tenure.InvalidArguments, match="lacks the hook print"), site.app.worker():
        pass


@pytest.mark.slow
@pytest.mark.unmigrated
@pytest.mark.databases("postgres")
def test_a_database_that_is_not_migrated_is_an_error_in_the_host(site):
    site.load("hosted.py", migrate=False)
    with pytest.raises(tenure.DatabaseUnavailable, match="migrate"), site.app.worker():
        pass


def test_an_app_that_cannot_be_imported_is_refused():
    with pytest.raises(tenure.Misuse, match="global variable"), tenure.App().worker():
        pass


@pytest.mark.parametrize(
    "options",
    [{"concurrency": 0}, {"drain": -1}, {"queue": []}, {"queue": 3}, {"health": "x"}, {"slots": 1}],
    ids=str,
)
def test_a_bad_option_is_named(options):
    with pytest.raises(tenure.InvalidArguments, match=next(iter(options))):
        tenure.App().worker(**options)
