"""Sampling a trial and all its processes with py-spy."""

import re
import sys
from collections import Counter, defaultdict
from pathlib import Path


def prefix(path: Path) -> list[str]:
    spy = str(Path(sys.executable).with_name("py-spy"))
    options = ["--subprocesses", "--nonblocking", "--function", "--format=raw"]
    return [spy, "record", *options, f"--output={path}", "--"]


def summary(path: Path, most: int = 22) -> str:
    """The busiest functions of each busy process, imports aside. A sample is 10 ms."""
    own, within = defaultdict(Counter), defaultdict(Counter)
    for line in path.read_text().splitlines():
        stack, _, samples = line.rpartition(" ")
        *_, (pid, frames) = re.findall(r'process (\d+):".*?"(?:;|$)((?!process ).*)?', stack)
        if frames and "importlib._bootstrap" not in frames:
            own[pid][frames.split(";")[-1]] += int(samples)
            within[pid].update(dict.fromkeys(frames.split(";"), int(samples)))
    lines = []
    for pid, counts in own.items():
        if counts.total() >= 20:
            lines.append(f"\nProcess {pid}: {counts.total()} samples (own, with callees)")
            lines += [f"{n:6} {within[pid][at]:6}  {at}" for at, n in counts.most_common(most)]
    return "\n".join([*lines, f"\nThe stacks, for speedscope or flamegraph.pl: {path}"])
