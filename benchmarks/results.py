"""The figures of each trial, saved as they come."""

import json
import os
import platform
import statistics
import subprocess
import time
from collections.abc import Iterable
from functools import cache
from pathlib import Path

from benchmarks.processes import ROOT
from benchmarks.rows import Row, Side


def machine() -> str:
    return f"{platform.platform()}, {os.cpu_count()} cores, Python {platform.python_version()}"


class Results:
    def __init__(self, path: Path | None) -> None:
        self.problems: dict[Side, str] = {}
        """Why a trial gave no figure this time."""
        self._path = path
        self._rounds: dict[str, list[dict]] = {}
        if path and path.exists():
            self._rounds = json.loads(path.read_text())["rounds"]

    def add(self, side: Side, seconds: float, *, keep_earlier: bool) -> None:
        earlier = self._rounds.get(str(side), []) if keep_earlier else []
        new = {"seconds": seconds, "at": time.strftime("%F %R"), "commit": _commit()}
        self._rounds[str(side)] = [*earlier, new]
        if self._path:
            self._path.parent.mkdir(parents=True, exist_ok=True)
            draft = self._path.with_suffix(".draft")
            draft.write_text(json.dumps({"machine": machine(), "rounds": self._rounds}, indent=1))
            draft.replace(self._path)

    def seconds(self, side: Side) -> list[float]:
        """For one operation, in each round."""
        rounds = [] if side in self.problems else self._rounds.get(str(side), [])
        return [each["seconds"] for each in rounds]

    def ratio(self, row: Row) -> float | None:
        """How many times as fast as the peer Tenure is, by their medians."""
        ours, theirs = self.seconds(row.tenure), self.seconds(row.peer)
        return statistics.median(theirs) / statistics.median(ours) if ours and theirs else None

    def origin(self, rows: Iterable[Row]) -> str:
        """When these rows' figures were measured, so that an old one does not pass for new."""
        sides = [side for row in rows for side in (row.tenure, row.peer) if self.seconds(side)]
        if not sides:
            return "There are no figures."
        rounds = [each for side in sides for each in self._rounds[str(side)]]
        times, commits = [each["at"] for each in rounds], {each["commit"] for each in rounds}
        fewest = min(len(self.seconds(side)) for side in sides)
        return (
            f"Measured from {min(times)} to {max(times)}, at {', '.join(sorted(commits))}. "
            f"Rounds: at least {fewest}." + (f" Saved in {self._path}" if self._path else "")
        )


@cache
def _commit() -> str:
    command = ["git", "describe", "--always", "--dirty"]
    return subprocess.run(command, cwd=ROOT, capture_output=True, text=True).stdout.strip()
