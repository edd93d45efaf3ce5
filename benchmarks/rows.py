"""What is compared with what, and the targets."""

from dataclasses import dataclass
from typing import Literal, NamedTuple


class Side(NamedTuple):
    trial: str
    """A module in `sides`, and its function."""
    database: str = "postgres"
    delay: float | None = None
    """Seconds that a proxy adds to each round trip."""
    tree: str | None = None
    """A checkout of Tenure other than this one."""


@dataclass(frozen=True)
class Row:
    title: str
    size: int
    tenure: Side
    peer_name: str
    peer: Side
    target: float
    """The least ratio of the peer's time to Tenure's."""
    unit: Literal["/s", "ms", "a run"] = "/s"


def _against_pgqueuer(title: str, size: int, trial: str, target: float, **rest: str) -> Row:
    ours, theirs = Side(f"with_tenure.{trial}"), Side(f"with_pgqueuer.{trial}")
    return Row(title, size, ours, "PgQueuer", theirs, target, **rest)


def _drain(
    title: str, size: int, ours: str, theirs: str, target: float, delay: float | None = None
) -> Row:
    peer = Side(f"with_pgqueuer.{theirs}", delay=delay)
    return Row(title, size, Side(ours, delay=delay), "PgQueuer", peer, target)


def _against_itself(
    title: str,
    size: int,
    ours: str,
    peer_name: str,
    theirs: str,
    target: float,
    delay: float | None = None,
    **rest: str,
) -> Row:
    sides = Side(ours, delay=delay), Side(theirs, delay=delay)
    return Row(title, size, sides[0], peer_name, sides[1], target, **rest)


def _against_dbos(trial: str, target: float) -> Row:
    ours, theirs = Side(f"with_tenure.{trial}"), Side(f"with_dbos.{trial}")
    return Row(f"`{trial}`", 1000, ours, "DBOS", theirs, target)


def _tree(title: str, size: int, trial: str, target: float) -> Row:
    ours, theirs = Side(f"tenure_trees.{trial}"), Side(f"dbos_trees.{trial}")
    return Row(title, size, ours, "DBOS", theirs, target)


def _shop(name: str, database: str) -> Row:
    ours, theirs = Side("shop.job", database), Side("shop.plain", database)
    return Row(f"The shop import, {name}", 1_000_000, ours, "a plain loop", theirs, 1 / 1.1)


def _launch(title: str, trial: str) -> Row:
    ours, theirs = Side(f"launch.{trial}", "sqlite"), Side("launch.import_pgqueuer", "sqlite")
    return Row(title, 3, ours, "`import pgqueuer`", theirs, 1, "ms")


ROWS = {
    "drain": _against_pgqueuer("Drain shared runs, PostgreSQL", 50_000, "drain", 2),
    "async": _drain("Drain `async def` runs", 50_000, "with_tenure.drain_async", "drain", 1.5),
    "types": _drain("Drain 100 async job types", 30_000, "tenure_types.drain", "drain_types", 1.5),
    "types-1ms": _drain(
        "100 job types, 1 ms away", 20_000, "tenure_types.drain", "drain_types", 1, 0.001
    ),
    "types-20ms": _drain(
        "100 job types, 20 ms away", 20_000, "tenure_types.drain", "drain_types", 1, 0.02
    ),
    "types-default": _against_itself(
        "100 job types, the default 100 slots",
        20_000,
        "tenure_types.drain_by_default",
        "one job type",
        "tenure_types.drain_one_by_default",
        0.7,
    ),
    "mixed": _drain(
        "Key, budget, result and `on_finish`", 40_000, "tenure_mixed.drain", "drain", 0.4
    ),
    "encrypted": _against_itself(
        "The mixed drain, encrypted",
        10_000,
        "tenure_encrypted.drain",
        "no key",
        "tenure_mixed.drain",
        1 / 1.15,
    ),
    "round-trips": _against_itself(
        "Round trips, 100 isolated job types",
        3000,
        "tenure_types.round_trips",
        "one job type",
        "tenure_types.round_trips_of_one",
        0.5,
        0,
        unit="a run",
    ),
    "paused": _against_itself(
        "A start beside 50 paused job types, 2 ms away",
        30,
        "tenure_types.beside_paused",
        "without them",
        "tenure_types.alone",
        0.5,
        0.002,
        unit="ms",
    ),
    "progress": _against_itself(
        "Lag of spent time, 20 ms away",
        100,
        "tenure_upkeep.staleness",
        "one run",
        "tenure_upkeep.staleness_of_one",
        0.8,
        0.02,
        unit="ms",
    ),
    "delayed": _against_itself(
        "Lateness beside reporting runs, 20 ms away",
        100,
        "tenure_upkeep.lateness",
        "one run",
        "tenure_upkeep.lateness_beside_one",
        0.8,
        0.02,
        unit="ms",
    ),
    "purge": _against_itself(
        "Purging", 50_000, "tenure_upkeep.purge", "ending", "with_tenure.drain", 1
    ),
    "turns": _against_itself(
        "A claim beside one tenant's backlog",
        100_000,
        "tenure_turns.claim",
        "a backlog of 100",
        "tenure_turns.claim_beside_100",
        0.8,
        unit="ms",
    ),
    "accounts": _against_itself(
        "A claim among accounts that each have a rate",
        10_000,
        "tenure_accounts.among_many",
        "10 accounts",
        "tenure_accounts.among_10",
        0.8,
        unit="ms",
    ),
    "full-account": _against_itself(
        "A claim beside the backlog of an account at its rate",
        100_000,
        "tenure_accounts.beside_a_backlog",
        "a backlog of 100",
        "tenure_accounts.beside_100",
        0.8,
        unit="ms",
    ),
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
    "map": _tree("A map of 2,000 shared children", 2000, "map_", 10),
    "calls": _tree("200 calls of a child in a row", 200, "calls", 2),
    "shop": _shop("PostgreSQL", "postgres"),
    "import": _launch("`import tenure`", "import_tenure"),
    "help": _launch("`tenure --help`", "tenure_help"),
}
ON_REQUEST = {"shop-sqlite": _shop("SQLite", "sqlite")}
