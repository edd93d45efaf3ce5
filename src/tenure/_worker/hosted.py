"""The main function of a worker that `app.worker()` has started. It ends when its host does."""

from __future__ import annotations

import json
import os
import signal
import sys
import threading
import time
from multiprocessing.connection import Connection

from tenure._api.hosted_worker import DRAIN, KILL_RUNS, START_ERRORS, contents_of
from tenure._api.loading import load_app
from tenure._util.text import masked
from tenure._worker import logs
from tenure._worker.processes.fork_server import ForkServer
from tenure._worker.supervisor import Settings, Supervisor
from tenure.errors import InvalidArguments, TenureError


def main(descriptor: int) -> None:
    """Reads the settings from the host, and replies once: empty when ready, or else the error."""
    order = json.loads((host := Connection(descriptor)).recv_bytes())
    # No child may keep the descriptor, or the host would wait for an answer from a dead worker.
    os.set_inheritable(descriptor, False)
    os.register_at_fork(after_in_child=host.close)
    # Fork first, while this process has one thread. Only on Linux, since macOS's system libraries
    # do not survive a fork.
    fork_server = ForkServer(fork=True) if sys.platform == "linux" else None
    threading.Thread(
        target=_die_with, args=[order["host"]], name="tenure-host", daemon=True
    ).start()

    def answer(*problem: str) -> None:
        with host:
            host.send_bytes(json.dumps(problem).encode())

    try:
        app = load_app(order["target"])
        found = contents_of(app)
        if missing := [each for each in order["contents"] if each not in found]:
            raise InvalidArguments(
                f"Its processes import the app afresh, and that app lacks {', '.join(missing)}. "
                "Set the app up at the top level of its modules, and not in a function."
            )
        logs.configure()
        settings = order["settings"]
        if "health" in settings:
            settings["health"] = tuple(settings["health"])
        supervisor = Supervisor(app, order["target"], Settings(**settings), fork_server)
        # A second SIGTERM does not cut the drain short here, since a service manager may signal
        # both this process and the host, which passes its signal on.
        signal.signal(DRAIN, lambda *_: supervisor.stop())
        signal.signal(KILL_RUNS, lambda *_: supervisor.stop(now=True))
        supervisor.run(on_ready=answer)
    except TenureError as error:
        if host.closed:
            raise
        kind = next(kind for kind in START_ERRORS if isinstance(error, kind))
        answer(kind.__name__, masked(str(error)))
        sys.exit(1)


def _die_with(host: int) -> None:
    """Kills this process once its host is gone.

    It polls, since the kernel's parent-death signal comes as soon as the parent's thread ends.
    """
    while os.getppid() == host:
        time.sleep(0.2)
    os.killpg(0, signal.SIGKILL)  # The fork server then kills the runners.
