"""What each figure means. Every contestant is timed by these same functions."""

import statistics
import threading
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

from benchmarks.marks import Marks, marks
from benchmarks.processes import running, wait_for

BATCH = 1000
TYPES = 100
STEPS = 5
THREADS = 10
WARM_UP = 10
_IDLE = 0.05


def batches(size: int) -> list[range]:
    return [range(first, min(first + BATCH, size)) for first in range(0, size, BATCH)]


def drain(size: int, worker: list[str], recorded: Callable[[], object]) -> float:
    """From the first job's first line until the last job's end can be read in the database."""
    Marks.create(".", size)
    recorded()  # Connects.
    with running(worker):
        marks.wait()
        wait_for(recorded, "the ends to be recorded", every=0.002)
        ended = time.monotonic()
    marks.check()
    return ended - min(marks.times)


def check_runs(size: int, worker: list[str], recorded: Callable[[], object]) -> None:
    """Shows that what a trial started runs exactly once. Not timed."""
    drain(size, worker, recorded)


def latency(size: int, worker: list[str], start: Callable[[int], object]) -> float:
    """From before the call to the job's first line, on an idle worker: the median, times `size`."""
    Marks.create(".", WARM_UP + size)
    waits = []
    with running(worker):
        for number in range(WARM_UP + size):
            began = time.monotonic()
            start(number)
            time.sleep(_IDLE)
            marks.wait(number, number + 1)
            waits.append(marks.times[number] - began)
    marks.check()
    return statistics.median(waits[WARM_UP:]) * size


def steps(size: int, run: Callable[[], object]) -> float:
    """From the first step's first line to the line after the last, which notes `size`."""
    Marks.create(".", size + 1)
    run()
    marks.check()
    return marks.times[size] - marks.times[0]


def marks_of(workflow: int) -> range:
    """One for each step of the workflow with that number."""
    return range(workflow * STEPS, (workflow + 1) * STEPS)


def workflows(size: int, start: Callable[[range], object], recorded: Callable[[], object]) -> float:
    """From before the first start, on a worker that is up, until the last end can be read."""
    Marks.create(".", (WARM_UP + size) * STEPS)
    for numbers in (range(WARM_UP), range(WARM_UP, WARM_UP + size)):
        began = time.monotonic()
        start(numbers)
        marks.wait(0, numbers.stop * STEPS)
        wait_for(recorded, "the ends to be recorded", every=0.002)
    seconds = time.monotonic() - began
    marks.check()
    return seconds


def from_threads(size: int, call: Callable[[int], object]) -> tuple[float, int]:
    """Seconds for `size` calls, which the threads share, and how many calls they made in all."""
    total, beginnings = size + THREADS * WARM_UP, []
    warm = threading.Barrier(THREADS, lambda: beginnings.append(time.monotonic()), timeout=60)

    def share(first: int) -> None:
        numbers = range(first, total, THREADS)
        for number in numbers[:WARM_UP]:
            call(number)
        warm.wait()
        for number in numbers[WARM_UP:]:
            call(number)

    with ThreadPoolExecutor(THREADS) as threads:
        list(threads.map(share, range(THREADS)))
    return time.monotonic() - beginnings[0], total


def check_results(results: list[int], size: int) -> None:
    """A parent's last line. It notes the mark after its children's, so that `steps` can time it."""
    if results != list(range(size)):
        raise RuntimeError("The children's results are wrong, or out of order.")
    marks.note(size + 1)
