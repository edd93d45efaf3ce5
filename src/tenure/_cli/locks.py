"""Running a command under a lock, and listing locks."""

from __future__ import annotations

import contextlib
import math
import os
import select
import signal
import subprocess
import sys
from typing import Annotated

import typer

from tenure._cli.common import (
    UNAVAILABLE,
    Json,
    get_app,
    handling,
    print_json,
    print_table,
    say,
    warn,
)
from tenure._features.locks.lock import Lock, descriptors_of, listing
from tenure._features.monitoring.wording import span
from tenure._runs.runtime import runtime_of
from tenure.errors import LockLost

_CHECK_EVERY = 0.5
_GRACE = 2.0
"""Seconds that the command gets to exit after its lock is lost. Someone else may hold it by now."""
_FROM_KEYBOARD = (signal.SIGINT, signal.SIGQUIT)
_PASSED_ON = (*_FROM_KEYBOARD, signal.SIGTERM, signal.SIGHUP, signal.SIGUSR1, signal.SIGUSR2)


def register(cli: typer.Typer) -> None:
    cli.command()(lock)
    cli.command()(locks)


def lock(
    ctx: typer.Context,
    name: Annotated[str, typer.Argument(metavar="NAME")],
    command: Annotated[list[str], typer.Argument(metavar="-- COMMAND...")],
    timeout: Annotated[
        float, typer.Option(metavar="S", help="Seconds to wait for the lock; inf has no limit.")
    ] = 0,
) -> None:
    """Run a command under a lock, or exit 75 if it is held."""
    try:
        with Lock(runtime_of(get_app(ctx)), name, None if timeout == math.inf else timeout) as held:
            status = _run(held, command)
    except LockLost as error:
        warn(f"Error: {error} The command is no longer running.")
        status = UNAVAILABLE
    raise typer.Exit(status)


def locks(ctx: typer.Context, json: Json = False) -> None:
    """List who holds each lock, and who waits for it."""
    entries = listing(runtime_of(get_app(ctx)))
    if json:
        print_json(entries)
    elif not entries:
        say("No locks are held.")
    else:
        print_table(
            {
                "NAME": entry.name,
                "STATE": f"{entry.state} (shared)" if entry.shared else entry.state,
                "PROCESS": f"{entry.process} (another program)" if entry.foreign else entry.process,
                "AGE": None if entry.age is None else span(entry.age),
                "SESSION": entry.session,
                "RUN": entry.run_id,
            }
            for entry in entries
        )


def _run(held: Lock, command: list[str]) -> int:
    from tenure._cli import locked_command
    from tenure._util.processes import adopt_orphans

    adopt_orphans()  # If the wrapper process is killed, the command becomes our child.
    signals_in, signals_out = os.pipe()
    # Only the wrapper keeps `alive` open, so `gone` becomes readable as it ends.
    gone, alive = os.pipe()
    given = [signals_in, alive, *map(os.dup, descriptors_of(held))]
    for descriptor in given:
        os.set_inheritable(descriptor, True)
    wrapper = [sys.executable, "-P", "-m", locked_command.__name__, ",".join(map(str, given))]
    with open(gone, "rb"), open(signals_out, "wb", buffering=0) as pipe, _passing_on(signals_out):
        try:
            process = subprocess.Popen([*wrapper, *command], close_fds=False)
        finally:
            for descriptor in given:
                os.close(descriptor)
        try:
            while not select.select([gone], [], [], _CHECK_EVERY)[0]:
                held.check()
        except BaseException:
            _send_signal(signals_out, signal.SIGTERM)
            select.select([gone], [], [], _GRACE)
            pipe.close()
            raise
        finally:
            process.wait()
            if process.returncode < 0:
                locked_command.end_children()
    return locked_command.shell_status(process.returncode)


def _passing_on(signals_out: int) -> contextlib.AbstractContextManager[None]:
    """Passes signals on to the command. They do not end this process, which holds the lock."""

    def pass_on(number: int) -> None:
        if number not in _FROM_KEYBOARD or not _in_foreground():
            _send_signal(signals_out, number)

    wanted = [number for number in _PASSED_ON if signal.getsignal(number) != signal.SIG_IGN]
    return handling(wanted, pass_on)


def _send_signal(signals_out: int, number: int) -> None:
    with contextlib.suppress(OSError):  # The wrapper has just ended.
        os.write(signals_out, bytes([number]))


def _in_foreground() -> bool:
    """Whether we are in the terminal's foreground, where the command gets Ctrl-C directly."""
    try:
        with open(os.ctermid(), "rb", buffering=0) as terminal:
            return os.tcgetpgrp(terminal.fileno()) == os.getpgrp()
    except OSError:
        return False
