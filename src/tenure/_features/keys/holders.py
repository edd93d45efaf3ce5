"""Which run has a key."""

from __future__ import annotations

from collections.abc import Collection, Sequence

import sqlalchemy as sa

from tenure._db.connection import StoreConnection, built_once
from tenure._db.dialects.base import Dialect
from tenure._db.schema import lines as places
from tenure._db.schema import runs
from tenure._features.keys import lines
from tenure._model.states import FINAL
from tenure._runs import rows as run_rows
from tenure._runs.rows import RunRow


class KeyHeld(Exception):
    """A start was turned away because of the run that has its key, or is next to have it."""

    def __init__(self, key: str, holder: RunRow | None) -> None:
        self.key = key
        self.holder = holder
        """That run's row, if it can be seen."""


def ids(db: StoreConnection, keys: Collection[str]) -> dict[str, str]:
    """The id of each key's holder, by the key's hash."""
    rows = db.rows(_holders(db.dialect), keys=db.dialect.pack(list(keys))) if keys else ()
    return {row.active_key: row.id for row in rows}


def busy(db: StoreConnection, keys: Collection[str]) -> dict[str, RunRow]:
    """For each key that is busy, its holder, or the first run of a line that has yet to move.

    It takes one query to learn that all of them are free.
    """
    if not keys:
        return {}
    found = db.rows(_holders_or_a_line(db.dialect), keys=db.dialect.pack(list(keys)))
    wanted = {key: run_id for key, run_id in found if run_id}
    if len(wanted) < len(found):
        unheld = [key for key in keys if key not in wanted]
        wanted |= {place.key_hash: place.run_id for place in lines.heads(db, unheld)}
    rows = run_rows.read_many(db, list(wanted.values()))
    alive = {run.key_hash or "": run for run in rows if run.status not in FINAL}
    # A holder that has ended since the first query may have handed its key on.
    if ended := [key for key in wanted if key not in alive]:
        alive |= _first_active(db, ended)
    return alive


def with_messages(db: StoreConnection, rows: Sequence[RunRow]) -> Sequence[RunRow]:
    """Each run in line says for which run it waits. Stored, that would change at every turn."""
    keys = {run.key_hash for run in rows if lines.is_in_line(run) and run.key_hash}
    if not keys:
        return rows
    holders = {run.active_key: run for run in run_rows.read_many(db, list(ids(db, keys).values()))}

    def described(run: RunRow) -> RunRow:
        if not lines.is_in_line(run) or (holder := holders.get(run.key_hash)) is None:
            return run
        # A status is shown to its run's owner, who must learn nothing of another's run.
        which = f"run {holder.id}" if run.owner in (None, holder.owner) else "another run"
        return run._replace(message=f"Waiting in line for {which}, which has its key.")

    return [described(run) for run in rows]


def _first_active(db: StoreConnection, keys: Sequence[str]) -> dict[str, RunRow]:
    found = {}
    for key in keys:
        held = sa.select(*run_rows.COLUMNS).where(runs.c.active_key == key)
        in_line = sa.select(*run_rows.COLUMNS).where(
            places.c.key_hash == key, places.c.run_id == runs.c.id, runs.c.status.not_in(FINAL)
        )
        rows = run_rows.fetch(db, held) or run_rows.fetch(
            db, in_line.order_by(places.c.seq).limit(1)
        )
        if rows:
            found[key] = rows[0]
    return found


def _select_holders(dialect: Dialect) -> sa.Select[str, str]:
    held = sa.and_(runs.c.active_key.is_not(None), dialect.among(runs.c.active_key, "keys"))
    return sa.select(runs.c.active_key, runs.c.id).where(held)


@built_once
def _holders(dialect: Dialect) -> sa.Executable:
    return _select_holders(dialect)


@built_once
def _holders_or_a_line(dialect: Dialect) -> sa.Executable:
    """The holders, and one more row, with no id, if any of the keys has a line."""
    any_place = sa.select(places.c.key_hash).where(dialect.among(places.c.key_hash, "keys"))
    one = any_place.order_by(places.c.key_hash).limit(sa.literal_column("1")).subquery()
    return sa.union_all(_select_holders(dialect), sa.select(one.c.key_hash, sa.null()))
