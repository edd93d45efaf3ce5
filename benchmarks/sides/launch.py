"""Whole processes, with the interpreter's own start included for all."""

import statistics
import subprocess
import sys
import time
from functools import partial


def _launch(command: list[str], size: int) -> float:
    times = []
    for _ in range(1 + size):  # The first fills the caches.
        began = time.monotonic()
        subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
        times.append(time.monotonic() - began)
    return statistics.median(times[1:]) * size


import_tenure = partial(_launch, [sys.executable, "-c", "import tenure"])
import_pgqueuer = partial(_launch, [sys.executable, "-c", "import pgqueuer"])
tenure_help = partial(_launch, [sys.executable, "-m", "tenure", "--help"])
