"""What a job's log line costs, by the size of its arguments: python -m benchmarks.log_lines"""

import logging
import statistics
import subprocess
import sys
import tempfile
import time
from typing import Any

import tenure
from benchmarks import report
from benchmarks.processes import environment

_LINES = 500
_ROUNDS = 15

app = tenure.App()


@app.job
def talk(ctx: tenure.Context, prices: dict[str, str]) -> tuple[float, float]:
    """Microseconds of CPU for the first line, which looks for secrets, and for each later one."""
    log, began = logging.getLogger("shop"), time.thread_time()
    log.info("Beginning.")
    first = time.thread_time()
    for number in range(_LINES):
        log.info("Row %d is done.", number)
    return (first - began) * 1e6, (time.thread_time() - first) * 1e6 / _LINES


def _medians(runs: list[tenure.Run[Any]]) -> list[int]:
    results = [run.result() for run in runs]
    return [round(statistics.median(column)) for column in zip(*results, strict=True)]


def main() -> None:
    sizes = {"1 entry": 1, "10,000 entries, 0.9 MB": 10_000}
    with tempfile.TemporaryDirectory() as folder:
        url = f"sqlite:///{folder}/tenure.db"
        job = tenure.App(url).job(talk._starter.declaration.function)
        runs: dict[str, list[tenure.Run[Any]]] = {name: [] for name in sizes}
        # In turns, so that the machine's changes of pace fall on both sizes alike.
        for _ in range(_ROUNDS):
            for name, size in sizes.items():
                runs[name].append(job.start({f"sku-{n:05}": "x" * 76 for n in range(size)}))
        command = [sys.executable, "-m", "tenure", "-A", "benchmarks.log_lines", "worker"]
        command += ["--until-idle", "--concurrency", "1"]
        subprocess.run(command, env=environment(url, folder), capture_output=True, check=True)
        rows = [(name, *_medians(runs[name])) for name in sizes]
    print(f"CPU time, median of {_ROUNDS} runs of {_LINES} lines")
    print(report.table(("Argument", "First line, µs", "Each later line, µs"), rows))


if __name__ == "__main__":
    main()
