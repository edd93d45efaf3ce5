"""A long, modest load of trees, messages, output and purging. Whatever keeps growing fails it."""

import random
import statistics
import time
from argparse import Namespace
from collections import deque
from collections.abc import Iterator
from contextlib import suppress

import psutil

import tenure
from benchmarks import report
from benchmarks.growth import soak_jobs
from benchmarks.growth.site import Site
from benchmarks.processes import tree
from tenure._db import schema

_SAMPLES = 60
_EVERY = 1.5
"""Seconds between two rounds of work."""
_BEHIND = 1
"""A round's results are checked this many rounds later."""
_SLACK = {"Memory, MB": (2, 0), "Descriptors": (4, 0), "Connections": (2, 0), "Threads": (4, 0)}
_SLACK |= {"Tables, MB": (1, 0.1), "Rows": (10, 0.25)}
"""How far a figure may rise and still count as level: an amount, and a share of the figure."""


def measure(site: Site, options: Namespace) -> object:
    seconds, samples = options.minutes * 60, []
    with site.worker("--concurrency", "1") as worker:  # Or a late runner would pass for growth.
        load, began = _load(site.app), time.monotonic()
        for number in range(1, _SAMPLES + 1):
            while time.monotonic() < began + seconds * number / _SAMPLES:
                next(load)
            samples.append(_sample(site, worker))
            if number % 5 == 0:
                shown = (f"{name} {samples[-1][name]:,.0f}" for name in _SLACK)
                print(f"{time.monotonic() - began:5.0f} s: {'; '.join(shown)}", flush=True)
        cores = sum(sum(member.cpu_times()[:4]) for member in tree(worker)) / seconds
    rows = [_judge(name, [sample[name] for sample in samples]) for name in samples[0]]
    # A table that stayed empty has nothing to show.
    rows = [row for row in rows if any(row[1:4])]
    print("", report.table(["Median", "First third", "Second", "Last", ""], rows), sep="\n")
    print(f"\nThe worker took {cores:.2f} of a core.")
    if growing := [name for name, *_, verdict in rows if verdict != "level"]:
        raise RuntimeError(f"These did not level off: {'; '.join(growing)}.")
    return samples


def _judge(name: str, values: list[float]) -> list[object]:
    """The first third is for warming up. The last must be no higher than the second."""
    third = len(values) // 3
    first, second, last = (statistics.median(values[n * third :][:third]) for n in range(3))
    amount, share = _SLACK[name.partition(" in ")[0]]
    verdict = "level" if last <= second * (1 + share) + amount else "GROWING"
    return [name, *(round(each, 1) for each in (first, second, last)), verdict]


def _load(app: tenure.App) -> Iterator[None]:
    """Sizes vary, since a statement may be cached by its number of values."""
    sizes, jobs = random.Random(0), app.jobs
    rounds: deque[list[tuple[tenure.Run, int]]] = deque()
    for number in range(10**9):
        began = time.monotonic()
        batch, children, lines = (sizes.randint(1, most) for most in (60, 30, 200))
        echoes = jobs["echo"].start_many({"number": n} for n in range(batch))
        chat = jobs["chat"].start(number)
        expected = [
            (echoes[-1], batch - 1),
            (jobs["tree"].start(number, children), sum(range(children))),
            (jobs["report"].start(lines), lines),
            (chat, 2 * soak_jobs.TURNS),
        ]
        for _ in range(soak_jobs.TURNS):
            chat.send("two words")
            time.sleep(_EVERY / 5)
        rounds.append(expected)
        for run, result in rounds.popleft() if len(rounds) > _BEHIND else ():
            if (found := run.wait(120).result()) != result:
                raise RuntimeError(f"A run of {run.job} returned {found}, and not {result}.")
        time.sleep(max(0, began + _EVERY - time.monotonic()))
        yield


def _sample(site: Site, worker: psutil.Process) -> dict[str, float]:
    """Memory is the sum of resident sizes. Unlike PSS, that does not move with other programs."""
    sample = dict.fromkeys(_SLACK, 0.0)
    for member in tree(worker):
        with suppress(psutil.NoSuchProcess):
            sample["Memory, MB"] += member.memory_info().rss / 1e6
            sample["Descriptors"] += member.num_fds()
            sample["Threads"] += member.num_threads()
    # Metrics have rows for each minute of the last day, whatever the runs do.
    tables = [table.name for table in schema.metadata.sorted_tables if table is not schema.metrics]
    rows = {f"Rows in {name}": site.sql(f"SELECT count(*) FROM {name}")[0][0] for name in tables}
    stored = {"Tables, MB": site.table_megabytes(), "Rows": sum(rows.values())}
    return sample | {"Connections": site.connections(worker)} | stored | rows
