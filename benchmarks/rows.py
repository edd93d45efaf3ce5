"""What is compared with what, and the targets."""

from dataclasses import dataclass
from typing import Literal, NamedTuple


class Side(NamedTuple):
    trial: str
    """A module in `sides`, and its function."""
    database: str = "postgres"


@dataclass(frozen=True)
class Row:
    title: str
    size: int
    tenure: Side
    peer_name: str
    peer: Side
    target: float
    """The least ratio of the peer's time to Tenure's."""
    unit: Literal["/s", "ms"] = "/s"


def _against_pgqueuer(title: str, size: int, trial: str, target: float, **rest: str) -> Row:
    ours, theirs = Side(f"with_tenure.{trial}"), Side(f"with_pgqueuer.{trial}")
    return Row(title, size, ours, "PgQueuer", theirs, target, **rest)


def _against_dbos(trial: str, target: float) -> Row:
    ours, theirs = Side(f"with_tenure.{trial}"), Side(f"with_dbos.{trial}")
    return Row(f"`{trial}`", 1000, ours, "DBOS", theirs, target)


def _shop(name: str, database: str) -> Row:
    ours, theirs = Side("shop.job", database), Side("shop.plain", database)
    return Row(f"The shop import, {name}", 1_000_000, ours, "a plain loop", theirs, 1 / 1.1)


def _launch(title: str, trial: str) -> Row:
    ours, theirs = Side(f"launch.{trial}", "sqlite"), Side("launch.import_pgqueuer", "sqlite")
    return Row(title, 3, ours, "`import pgqueuer`", theirs, 1, "ms")


ROWS = {
    "drain": _against_pgqueuer("Drain shared runs, PostgreSQL", 50_000, "drain", 1.5),
    "drain-sqlite": Row(
        "Drain shared runs, SQLite",
        50_000,
        Side("with_tenure.drain", "sqlite"),
        "Huey",
        Side("with_huey.drain", "sqlite"),
        3,
    ),
    "drain-mariadb": Row(
        "Drain shared runs, MariaDB",
        50_000,
        Side("with_tenure.drain", "mariadb"),
        "Tenure on PostgreSQL",
        Side("with_tenure.drain"),
        0.5,
    ),
    "isolated": Row(
        "Drain isolated runs, four processes",
        5000,
        Side("with_tenure.drain_isolated"),
        "Celery on Redis",
        Side("with_celery.drain", "redis"),
        1.5,
    ),
    "start-many": _against_pgqueuer("`start_many`, 1,000 a call", 30_000, "start_many", 1.5),
    "start": _against_pgqueuer("`start`, one at a time", 2000, "start", 1),
    "latency": _against_pgqueuer("From `start` to the first line", 60, "latency", 1, unit="ms"),
    "once": _against_dbos("once", 4),
    "step": _against_dbos("step", 2),
    "shop": _shop("PostgreSQL", "postgres"),
    "import": _launch("`import tenure`", "import_tenure"),
    "help": _launch("`tenure --help`", "tenure_help"),
}
ON_REQUEST = {"shop-sqlite": _shop("SQLite", "sqlite")}
