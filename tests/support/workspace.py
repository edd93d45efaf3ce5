"""A temporary folder, and the processes started in it, which end with the process that made it.

Run as a script, this file is the janitor that sweeps up after an owner that was killed.
"""

import atexit
import os
import pwd
import random
import secrets
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Self

import psutil

HOST = "127.0.0.1"
_MEMORY = "/dev/shm"

# Below the range that the kernel gives to clients, so no connection takes a stopped server's port.
_PORTS = range(20_000, 32_000)


class Workspace:
    """`create` makes one. Other processes join it by its path."""

    def __init__(self, path: str | Path) -> None:
        self.path = Path(path)

    @classmethod
    def create(cls, parent: str | None = None) -> Self:
        workspace = cls(tempfile.mkdtemp(prefix="tenure-", dir=parent))
        workspace.path.chmod(0o711)  # A server that dropped root must reach its own folder.
        for name in ("pids", "ports"):
            (workspace.path / name).mkdir(0o700)
        for name in ("password", "admin-password"):
            (workspace.path / name).touch(0o600)
            (workspace.path / name).write_text(secrets.token_hex(12))
        owner = os.getpid()
        janitor = subprocess.Popen(
            [sys.executable, "-P", __file__, workspace.path, str(owner)],
            stdin=subprocess.DEVNULL,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            start_new_session=True,  # It must survive a kill of the owner's whole process group.
        )

        @atexit.register
        def close() -> None:
            if os.getpid() == owner:  # A forked child inherits this hook.
                workspace.sweep()
                janitor.kill()
                janitor.wait()

        return workspace

    @property
    def password(self) -> str:
        return (self.path / "password").read_text()

    @property
    def admin_password(self) -> str:
        return (self.path / "admin-password").read_text()

    def reserve_port(self) -> int:
        for port in random.SystemRandom().sample(_PORTS, 200):
            with suppress(OSError), socket.socket() as probe:
                probe.bind((HOST, port))
                (self.path / "ports" / str(port)).touch(exist_ok=False)
                return port
        raise RuntimeError(f"Found no free port from {_PORTS.start} to {_PORTS.stop}.")

    def spawn(
        self, command: Sequence[str | Path], *, log: Path, drop_root: bool, quit_signal: int
    ) -> subprocess.Popen[bytes]:
        """Starts a process in the folder of its log. The sweep ends it with `quit_signal`."""
        account = {}
        if drop_root and os.geteuid() == 0:
            nobody = pwd.getpwnam("nobody")
            account = {"user": nobody.pw_uid, "group": nobody.pw_gid, "extra_groups": []}
            for path in (log.parent, *log.parent.rglob("*")):
                os.chown(path, nobody.pw_uid, nobody.pw_gid, follow_symlinks=False)
        with log.open("ab") as output:
            process = subprocess.Popen(
                command,
                cwd=log.parent,
                env={**os.environ, "LC_ALL": "C"},
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                start_new_session=True,
                **account,
            )
        born = psutil.Process(process.pid).create_time()
        (self.path / "pids" / f"{process.pid}_{born}_{quit_signal:d}").touch()
        return process

    def sweep(self) -> None:
        """Ends every process that was started here, and removes the folder."""
        for record in self.path.glob("pids/*"):
            pid, born, quit_signal = record.name.split("_")
            with suppress(psutil.Error):
                process = psutil.Process(int(pid))
                # The pid may have been reused. Start times wobble when the clock is adjusted.
                if abs(process.create_time() - float(born)) < 2:
                    end_tree(process, int(quit_signal), patience=5)
        shutil.rmtree(self.path, ignore_errors=True)


@cache
def default_workspace() -> Workspace:
    return Workspace.create()


def free_port() -> int:
    """For a process that binds later. Meanwhile, any connection might take a port from bind(0)."""
    return default_workspace().reserve_port()


@cache
def workspace_in_memory() -> Workspace:
    """For data that need never reach a disk. It is on one all the same where memory is short."""
    with suppress(OSError):
        if min(shutil.disk_usage(_MEMORY).free, psutil.virtual_memory().available) > 6 * 2**30:
            return Workspace.create(_MEMORY)
    return default_workspace()


def end_tree(root: psutil.Process, first_signal: int, *, patience: float) -> None:
    """Signals a process, waits for it and its descendants, and kills those that remain."""
    tree = [root]
    with suppress(psutil.NoSuchProcess):
        root.suspend()  # So that it starts no child after the list is made.
        tree += root.children(recursive=True)
        root.send_signal(first_signal)
        root.resume()
    if first_signal != signal.SIGKILL:
        _wait_for_exit(tree, patience)
    for process in tree:
        with suppress(psutil.NoSuchProcess):
            process.kill()
    _wait_for_exit(tree, 10)


def is_alive(process: psutil.Process) -> bool:
    try:
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def _wait_for_exit(processes: list[psutil.Process], timeout: float) -> None:
    deadline = time.monotonic() + timeout
    while any(map(is_alive, processes)) and time.monotonic() < deadline:
        time.sleep(0.01)


if __name__ == "__main__":
    while os.getppid() == int(sys.argv[2]):
        time.sleep(0.2)
    Workspace(sys.argv[1]).sweep()
