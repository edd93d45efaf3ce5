"""How fast a stage advances: the estimate of its end, and the time from which it is slow."""

from collections import deque
from itertools import pairwise

SLOW_FACTOR = 10
SLOW_FLOOR = 5.0
"""A run is slow once it has not advanced for this long, and for ten times its longest gap."""

_GAPS_NEEDED = 3
_SAMPLES_NEEDED = 7
_SAMPLE_EVERY = 0.2


class Pace:
    """How fast a stage has advanced lately, for its `Eta` and for telling when it is slow."""

    def __init__(self, now: float, done: int) -> None:
        self._advanced_at = now
        self._gaps: deque[float] = deque(maxlen=100)
        self._samples = deque([(now, done)], maxlen=61)

    def advance(self, now: float, done: int) -> None:
        self._gaps.append(now - self._advanced_at)
        self._advanced_at = now
        if now - self._samples[-1][0] >= _SAMPLE_EVERY:
            self._samples.append((now, done))

    def slow_at(self) -> float | None:
        if len(self._gaps) < _GAPS_NEEDED:
            return None
        return self._advanced_at + max(SLOW_FLOOR, SLOW_FACTOR * max(self._gaps))

    def eta(self, left: int) -> tuple[float, float] | None:
        """Seconds that `left` more items need, at the best and at the worst recent pace."""
        if len(self._samples) < _SAMPLES_NEEDED or left <= 0:
            return None
        last = len(self._samples) - 1
        marks = [self._samples[last * third // 3] for third in range(4)]
        costs = [(t1 - t0) / (d1 - d0) for (t0, d0), (t1, d1) in pairwise(marks) if d1 > d0]
        return (min(costs) * left, max(costs) * left) if costs else None
