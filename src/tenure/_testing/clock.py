"""A clock that runs as usual, and that a test can also move forward."""

from __future__ import annotations

import sqlalchemy as sa

from tenure._db.dialects.base import Dialect
from tenure._util.clock import Clock
from tenure._util.units import micros


class MovableClock(Clock):
    ahead = 0.0

    def monotonic(self) -> float:
        return super().monotonic() + self.ahead

    def wall(self) -> int:
        return super().wall() + micros(self.ahead)

    def skip(self, duration: float) -> float:
        self.ahead += duration
        return 0.0

    def govern(self, dialect: Dialect) -> None:
        """Moves the database's clock too. SQLite has none but this one."""
        if dialect.has_server:
            ahead = sa.bindparam("ahead", callable_=lambda: micros(self.ahead), type_=sa.BigInteger)
            dialect.now = dialect.now + ahead
