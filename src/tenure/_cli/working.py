"""Commands that start runs and work them."""

from __future__ import annotations

import logging
import signal
import subprocess
import sys
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor, wait
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from tenure._api.job import Job
from tenure._api.run import Run
from tenure._cli import following
from tenure._cli.common import (
    JobName,
    Json,
    Pairs,
    get_app,
    get_job,
    handling,
    parse_arguments,
    person,
    print_json,
    require_target,
    say,
    warn,
)
from tenure._db.errors import Outage
from tenure._util.text import checked
from tenure._util.units import address, seconds
from tenure.errors import Busy, InvalidArguments, InvalidTransition

if TYPE_CHECKING:
    from tenure._worker.processes.fork_server import ForkServer
    from tenure._worker.supervisor import Supervisor


def register(cli: typer.Typer) -> None:
    for command in (worker, run, start):
        cli.command()(command)


def worker(
    ctx: typer.Context,
    concurrency: Annotated[
        int, typer.Option(min=1, metavar="N", help="Slots for isolated runs.")
    ] = 4,
    shared: Annotated[
        int, typer.Option(min=1, metavar="N", help="Slots for runs with isolate=False.")
    ] = 100,
    queue: Annotated[
        list[str] | None, typer.Option(metavar="Q", help="Only this queue. Repeatable.")
    ] = None,
    drain: Annotated[
        float, typer.Option(metavar="S", help="Seconds that runs get to end after SIGTERM.")
    ] = 25.0,
    until_idle: Annotated[
        bool, typer.Option("--until-idle", help="Exit when nothing is due or running.")
    ] = False,
    max_runs: Annotated[
        int | None,
        typer.Option(min=1, metavar="N", help="Replace an isolated runner after N runs."),
    ] = None,
    health: Annotated[
        str | None, typer.Option(metavar="[HOST:]PORT", help="Answer GET /live and GET /ready.")
    ] = None,
    reload: Annotated[
        bool, typer.Option("--reload", help="Restart when the source changes. For development.")
    ] = False,
) -> None:
    """Work runs until stopped."""
    target = require_target(ctx)
    queues = tuple(checked(name, "--queue") for name in queue or ())
    drain = seconds(drain, "--drain")
    probes = None if health is None else address(health, "--health")
    if reload:
        return _work_and_reload(target)
    fork_server = _fork_before_import(ctx)
    app = get_app(ctx)

    from tenure._worker import logs
    from tenure._worker.supervisor import Settings, Supervisor

    logs.configure()
    settings = Settings(
        concurrency=concurrency,
        shared=shared,
        queues=queues,
        drain=drain,
        until_idle=until_idle,
        max_runs=max_runs,
        health=probes,
    )
    supervisor = Supervisor(app, target, settings, fork_server)
    with handling([signal.SIGTERM, signal.SIGINT], _stopper(supervisor)):
        supervisor.run()


def _fork_before_import(ctx: typer.Context) -> ForkServer | None:
    """Forks the fork server, if nothing of the app's can be in this process yet.

    macOS's own libraries do not survive a fork.
    """
    if not ctx.obj.own_process or sys.platform != "linux" or threading.active_count() > 1:
        return None
    from tenure._worker.processes.fork_server import ForkServer

    return ForkServer(fork=True)


def start(ctx: typer.Context, job: JobName, pairs: Pairs = None, json: Json = False) -> None:
    """Start a run for a worker to take, and print its id."""
    started = _start(get_job(ctx, job), pairs)
    return print_json(started) if json else say(started.id)


def run(ctx: typer.Context, job: JobName, pairs: Pairs = None, json: Json = False) -> None:
    """Start a run and work it here. Ctrl-C cancels it."""
    target = require_target(ctx)
    app = get_app(ctx)

    from tenure._worker import logs
    from tenure._worker.supervisor import Settings, Supervisor

    logs.configure()
    logging.getLogger("tenure").setLevel(logging.WARNING)
    # From before the start, so that an early Ctrl-C leaves no run behind to hold its key.
    interrupts = _Interrupts()
    with handling([signal.SIGINT], interrupts.count):
        started = _start(get_job(ctx, job), pairs)
        supervisor = Supervisor(app, target, Settings(concurrency=1, only=started.id, quiet=json))
        interrupts.supervisor = supervisor
        with handling([signal.SIGTERM], _stopper(supervisor)), ThreadPoolExecutor(1) as threads:
            working = threads.submit(supervisor.run)

            def pause(duration: float) -> bool:
                interrupts.act(started)
                return bool(wait([working], duration).done)

            try:
                ended = following.follow(started, pause, own_worker=True)
                working.result()  # also waits for the run's hooks
            except BaseException:
                supervisor.stop()
                warn(f"Run {started.id} was started. See how it stands: tenure show {started.id}")
                raise
    following.conclude(ended, as_data=json)


def _start(job: Job[..., Any], pairs: list[str] | None) -> Run[Any]:
    return job.start(**parse_arguments(job, pairs))


class _Interrupts:
    """Ctrl-C once cancels, twice forces, and a third time stops without waiting for anything."""

    def __init__(self) -> None:
        self.supervisor: Supervisor | None = None
        self._asked = self._done = 0

    def count(self, number: int) -> None:
        self._asked += 1
        if self._asked > 2 and self.supervisor is not None:
            self.supervisor.stop(now=True)

    def act(self, run: Run[Any]) -> None:
        """Cancels outside the signal handler, which may have interrupted a call to the database."""
        asked = min(self._asked, 2)
        if asked == self._done:
            return
        try:
            run.cancel(by=person(None), force=asked == 2)
        except (Outage, Busy):
            return  # the next pause tries again
        except InvalidTransition:
            pass  # it has just ended
        else:
            warn(
                "Cancelling. Press Ctrl-C again to force it."
                if asked == 1
                else "The run will be killed after its grace. Press Ctrl-C again to kill it now."
            )
        self._done = asked


def _stopper(supervisor: Supervisor) -> Callable[[int], None]:
    """The first call begins the drain, and the second ends it."""
    draining = False

    def stop(number: int) -> None:
        nonlocal draining
        now, draining = draining, True
        supervisor.stop(now=now)

    return stop


def _work_and_reload(target: str) -> None:
    """`worker --reload`: runs the command in a child, and restarts it when the source changes.

    The app is never imported here, so after a mistake in it this waits for the next change.
    """
    from tenure._util.processes import die_with_parent

    try:
        import watchfiles
    except ImportError:
        raise InvalidArguments("--reload needs Tenure installed with its `reload` extra.") from None

    command = [sys.executable, *(word for word in sys.orig_argv[1:] if word != "--reload")]
    worker: subprocess.Popen[bytes] | None = None
    stopping = threading.Event()
    exit_reported = False

    def stop(number: int, _: object) -> None:
        stopping.set()
        if worker is not None:
            worker.send_signal(number)

    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, stop)
    # The first, empty result says that the watch has begun, so the worker misses no change.
    for changes in watchfiles.watch(
        *_folders(target),
        watch_filter=watchfiles.PythonFilter(),
        stop_event=stopping,
        rust_timeout=200,
        yield_on_timeout=True,
        ignore_permission_denied=True,
    ):
        if worker is not None and changes:
            warn(f"{min(path for _, path in changes)} changed. Restarting the worker.")
            worker.terminate()
            worker.wait()
            worker = None
        if worker is None and not stopping.is_set():
            # In a session of its own, or it would get a terminal's Ctrl-C twice.
            worker = subprocess.Popen(command, start_new_session=True, preexec_fn=die_with_parent)
            exit_reported = False
        elif worker is not None and worker.poll() is not None and not exit_reported:
            warn(f"The worker exited with status {worker.returncode}. Waiting for a change.")
            exit_reported = True
    if worker is not None:
        worker.wait()


def _folders(target: str) -> set[Path]:
    folders = {Path.cwd()}
    file = Path(target if target.endswith(".py") else target.rpartition(":")[0]).resolve()
    if file.is_file() and not file.is_relative_to(Path.cwd()):
        folders.add(file.parent)
    return folders
