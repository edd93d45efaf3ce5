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
    """Reads its order from the host, and answers once: with nothing, or why it cannot start."""
    order = json.loads((host := Connection(descriptor)).recv_bytes())
    # No child may keep the descriptor, or the host would wait for an answer from a dead worker.
    os.set_inheritable(descriptor, False)
    os.register_at_fork(after_in_child=host.close)
    # First, while this process has one thread. macOS's own libraries do not survive a fork.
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
        # A service manager may signal the host and this process both, which must not end the drain.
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
    """Polls, since the kernel's own signal comes when the thread that started this one ends."""
    while os.getppid() == host:
        time.sleep(0.2)
    os.killpg(0, signal.SIGKILL)  # The fork server then kills the runners.
