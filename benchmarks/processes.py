"""Starting, watching and ending the processes that a measurement needs."""

import os
import signal
import socket
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil

from tests.support.workspace import HOST

ROOT = Path(__file__).resolve().parents[1]
_PATIENCE = 300
_running: list[psutil.Popen] = []


def environment(url: str, folder: str | Path, tree: Path = ROOT) -> dict[str, str]:
    """`tree` is the checkout whose Tenure is imported."""
    settings = {"BENCH_URL": url, "TENURE_DATABASE_URL": url, "BENCH_FOLDER": str(folder)}
    settings["PYTHONDONTWRITEBYTECODE"] = ""  # Or each process would compile all that it imports.
    return os.environ | settings | {"PYTHONPATH": os.pathsep.join([str(tree / "src"), str(ROOT)])}


@contextmanager
def running(command: list[str], env: dict[str, str] | None = None) -> Iterator[psutil.Popen]:
    """A worker or a server, for the length of the block. Its log is shown if the block fails."""
    with tempfile.TemporaryFile() as log:
        process = psutil.Popen(command, env=env, stdin=subprocess.DEVNULL, stdout=log, stderr=log)
        _running.append(process)
        try:
            yield process
        except Exception as error:
            log.seek(0)
            error.add_note(log.read()[-1500:].decode(errors="replace"))
            raise
        finally:
            _running.remove(process)
            _end(process)


def _end(process: psutil.Popen) -> None:
    members = tree(process)
    with suppress(psutil.NoSuchProcess, psutil.TimeoutExpired):
        process.send_signal(signal.SIGTERM)
        process.wait(30)
    for member in members:
        with suppress(psutil.NoSuchProcess):
            member.kill()


def wait_for(condition: Callable[[], object], what: str, every: float = 0.005) -> None:
    deadline = time.monotonic() + _PATIENCE
    while not condition():
        if ended := [process.args for process in _running if process.poll() is not None]:
            raise RuntimeError(f"{ended[0]} ended while we waited for {what}.")
        if time.monotonic() > deadline:
            raise TimeoutError(f"Waited {_PATIENCE} s for {what}.")
        time.sleep(every)


def wait_for_port(port: int, what: str) -> None:
    def answers() -> bool:
        with socket.socket() as probe:
            return probe.connect_ex((HOST, port)) == 0

    wait_for(answers, what)


def tree(process: psutil.Process) -> list[psutil.Process]:
    with suppress(psutil.NoSuchProcess):
        return [process, *process.children(recursive=True)]
    return []


def megabytes(process: psutil.Process) -> float:
    """PSS over the tree, which counts a shared page once. macOS has only USS."""
    total = 0
    for member in tree(process):
        with suppress(psutil.NoSuchProcess):
            memory = member.memory_full_info()
            total += getattr(memory, "pss", memory.uss)
    return total / 1e6
