"""A subprocess that ends, with all that it started, when the attempt must stop."""

from __future__ import annotations

import subprocess
from typing import Any

from tenure._attempt.attempt import Attempt
from tenure._util.processes import end_tree

_LONGEST_WAIT_AFTER_SIGTERM = 5.0


def run(
    attempt: Attempt,
    args: Any,
    *,
    input: Any = None,
    capture_output: bool = False,
    timeout: float | None = None,
    check: bool = False,
    **options: Any,
) -> subprocess.CompletedProcess[Any]:
    attempt.observer.before_outside("ctx.subprocess")
    attempt.raise_if_due()
    if input is not None:
        options["stdin"] = subprocess.PIPE
    if capture_output:
        options["stdout"] = options["stderr"] = subprocess.PIPE
    # SIGTERM comes first, with time left over for the job's own cleanup.
    notice = min(attempt.job.grace / 3, _LONGEST_WAIT_AFTER_SIGTERM)
    stopped = False

    def stop() -> None:
        nonlocal stopped
        stopped = True
        end_tree(process.pid, notice=notice)

    options["start_new_session"] = True
    with subprocess.Popen(args, **options) as process:
        try:
            with attempt.interruptible(stop, soft=True):
                output, errors = process.communicate(input, timeout)
        except BaseException:
            end_tree(process.pid)
            raise
    if stopped:
        attempt.raise_if_due()
    finished = subprocess.CompletedProcess(args, process.returncode, output, errors)
    if check:
        finished.check_returncode()
    return finished
