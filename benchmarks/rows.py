"""What is compared with what, and the targets.

Sizes make a trial take two to four seconds on two cores. So a slow peer may get a smaller size than
Tenure, and it is their rates that are compared.
"""

from dataclasses import dataclass, replace
from typing import Any, Literal, NamedTuple

Unit = Literal["/s", "ms", "a run"]


class Side(NamedTuple):
    trial: str
    """A module in `sides`, and its function."""
    size: int
    database: str = "postgres"
    delay: float | None = None
    """Seconds that a proxy adds to each round trip."""
    commit_delay: float = 0
    """Seconds that PostgreSQL adds to each sync of its log."""
    tree: str | None = None
    """A checkout of Tenure other than this one."""

    def __str__(self) -> str:
        given = {name: getattr(self, name) for name in ("delay", "commit_delay", "tree")}
        options = [f"{name}={v}" for name, v in given.items() if v != self._field_defaults[name]]
        return " ".join([f"{self.trial}({self.size}) on {self.database}", *options])


@dataclass(frozen=True)
class Row:
    title: str
    tenure: Side
    peer_name: str
    peer: Side
    target: float | None
    """The least ratio of the peer's time to Tenure's."""
    unit: Unit = "/s"

    def scaled(self, factor: float) -> "Row":
        ours, theirs = (
            side._replace(size=max(1, round(side.size * factor)))
            for side in (self.tenure, self.peer)
        )
        return replace(self, tenure=ours, peer=theirs)


def _row(
    title: str,
    size: int,
    ours: str,
    peer_name: str,
    theirs: str,
    target: float | None,
    unit: Unit = "/s",
    peer_size: int | None = None,
    **setting: Any,
) -> Row:
    """Both sides have the same `setting`."""
    peer = Side(theirs, peer_size or size, **setting)
    return Row(title, Side(ours, size, **setting), peer_name, peer, target, unit)


def _pgqueuer(title: str, size: int, ours: str, theirs: str, target: float, **rest: Any) -> Row:
    return _row(title, size, ours, "PgQueuer", f"with_pgqueuer.{theirs}", target, **rest)


def _types(title: str, size: int, target: float, delay: float | None = None) -> Row:
    return _pgqueuer(title, size, "tenure_types.drain", "drain_types", target, delay=delay)


def _dbos(title: str, size: int, trial: str, target: float, peer_size: int) -> Row:
    ours, theirs = f"with_tenure.{trial}", f"with_dbos.{trial}"
    return _row(title, size, ours, "DBOS", theirs, target, peer_size=peer_size)


def _workflows(kind: str, trial: str, peer_name: str, peer: Side, target: float | None) -> Row:
    title = f"`{kind}` workflows of five steps, started one by one"
    return Row(title, Side(f"tenure_workflows.{trial}", 1000), peer_name, peer, target)


def _tree(title: str, size: int, trial: str, target: float, peer_size: int) -> Row:
    ours, theirs = f"tenure_trees.{trial}", f"dbos_trees.{trial}"
    return _row(title, size, ours, "DBOS", theirs, target, peer_size=peer_size)


def _shop(name: str, database: str) -> Row:
    title = f"The shop import, {name}"
    return _row(title, 50_000, "shop.job", "a plain loop", "shop.plain", 1 / 1.1, database=database)


def _launch(title: str, trial: str) -> Row:
    ours, theirs = f"launch.{trial}", "launch.import_pgqueuer"
    return _row(title, 2, ours, "`import pgqueuer`", theirs, 1, "ms", database="sqlite")


_DRAIN = Side("with_tenure.drain", 50_000)
_MIXED = Side("tenure_mixed.drain", 15_000)
_PGQUEUER = Side("with_pgqueuer.drain", 50_000)

ROWS = {
    "workflows": _workflows("def", "plain", "DBOS", Side("dbos_workflows.plain", 250), 6),
    "workflows-async": _workflows(
        "async def", "awaiting", "DBOS", Side("dbos_workflows.awaiting", 250), 6
    ),
    "temporal": _workflows(
        "async def",
        "awaiting",
        "Temporal's development server (not its production figure)",
        Side("with_temporal.workflows", 100, "temporal"),
        None,
    ),
    "slow-commit": _row(
        "`start` from ten threads, when a commit takes 10 ms",
        1500,
        "with_tenure.start_from_threads",
        "plain inserts",
        "plain.insert_from_threads",
        0.7,
        commit_delay=0.01,
    ),
    "drain": Row("Drain shared runs, PostgreSQL", _DRAIN, "PgQueuer", _PGQUEUER, 2),
    "async": _pgqueuer("Drain `async def` runs", 50_000, "with_tenure.drain_async", "drain", 2),
    "mixed": Row("Key, budget, result and `on_finish`", _MIXED, "PgQueuer", _PGQUEUER, 0.7),
    "encrypted": Row(
        "The mixed drain, encrypted",
        _MIXED._replace(trial="tenure_encrypted.drain"),
        "no key",
        _MIXED,
        1 / 1.15,
    ),
    "purge": Row("Purging", Side("tenure_upkeep.purge", 30_000), "ending", _DRAIN, 1),
    "drain-mariadb": Row(
        "Drain shared runs, MariaDB",
        Side("with_tenure.drain", 25_000, "mariadb"),
        "Tenure on PostgreSQL",
        _DRAIN,
        0.5,
    ),
    "drain-sqlite": _row(
        "Drain shared runs, SQLite",
        40_000,
        "with_tenure.drain",
        "Huey",
        "with_huey.drain",
        3,
        peer_size=5000,
        database="sqlite",
    ),
    "isolated": Row(
        "Drain isolated runs, four processes",
        Side("with_tenure.drain_isolated", 2000),
        "Celery on Redis",
        Side("with_celery.drain", 2000, "redis"),
        1.5,
    ),
    "types": _types("Drain 100 async job types", 30_000, 2),
    "types-1ms": _types("100 job types, 1 ms away", 20_000, 1, 0.001),
    "types-20ms": _types("100 job types, 20 ms away", 15_000, 1, 0.02),
    "types-default": _row(
        "100 job types, the default 100 slots",
        15_000,
        "tenure_types.drain_by_default",
        "one job type",
        "tenure_types.drain_one_by_default",
        0.7,
    ),
    "round-trips": _row(
        "Round trips, 100 isolated job types",
        1000,
        "tenure_types.round_trips",
        "one job type",
        "tenure_types.round_trips_of_one",
        0.5,
        "a run",
        delay=0,
    ),
    "paused": _row(
        "A start beside 50 paused job types, 2 ms away",
        20,
        "tenure_types.beside_paused",
        "without them",
        "tenure_types.alone",
        0.5,
        "ms",
        delay=0.002,
    ),
    "progress": _row(
        "Lag of spent time, 20 ms away",
        100,
        "tenure_upkeep.staleness",
        "one run",
        "tenure_upkeep.staleness_of_one",
        0.8,
        "ms",
        delay=0.02,
    ),
    "delayed": _row(
        "Lateness beside reporting runs, 20 ms away",
        100,
        "tenure_upkeep.lateness",
        "one run",
        "tenure_upkeep.lateness_beside_one",
        0.8,
        "ms",
        delay=0.02,
    ),
    "turns": _row(
        "A claim beside one tenant's backlog",
        100_000,
        "tenure_turns.claim",
        "a backlog of 100",
        "tenure_turns.claim_beside_100",
        0.8,
        "ms",
    ),
    "accounts": _row(
        "A claim among accounts that each have a rate",
        10_000,
        "tenure_accounts.among_many",
        "10 accounts",
        "tenure_accounts.among_10",
        0.8,
        "ms",
    ),
    "full-accounts": _row(
        "A claim beside accounts that are all at their rate",
        10_000,
        "tenure_accounts.beside_many_full",
        "10 accounts",
        "tenure_accounts.beside_10_full",
        0.8,
        "ms",
    ),
    "full-account": _row(
        "A claim beside the backlog of an account at its rate",
        100_000,
        "tenure_accounts.beside_a_backlog",
        "a backlog of 100",
        "tenure_accounts.beside_100",
        0.8,
        "ms",
    ),
    "start-many": _pgqueuer(
        "`start_many`, 1,000 a call", 30_000, "with_tenure.start_many", "start_many", 1.5
    ),
    "start": _pgqueuer("`start`, one at a time", 2000, "with_tenure.start", "start", 1),
    "latency": _pgqueuer(
        "From `start` to the first line", 30, "with_tenure.latency", "latency", 1, unit="ms"
    ),
    "once": _dbos("`once`", 1000, "once", 4, 250),
    "step": _dbos("`step`", 2000, "step", 2, 800),
    "map": _tree("A map of shared children", 2000, "map_", 10, 200),
    "calls": _tree("Calls of a child in a row", 200, "calls", 4, 80),
    "shop": _shop("PostgreSQL", "postgres"),
    "import": _launch("`import tenure`", "import_tenure"),
    "help": _launch("`tenure --help`", "tenure_help"),
}
ON_REQUEST = {"shop-sqlite": _shop("SQLite", "sqlite")}
