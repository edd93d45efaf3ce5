"""The shorter steps that convert, delete or rename what is stored."""

import sqlalchemy as sa

from tenure._db.migrations.changes import Changes
from tenure._db.tables import payload, word

_DIGESTS = {
    "runs": "request_args",
    "requests": "request_args",
    "lines": "terms",
}


def payloads(changes: Changes) -> None:
    """Digests of arguments become payloads, which need room to grow when they are sealed."""
    for name, column in _DIGESTS.items():
        # Changing the column's type in place would copy the whole table.
        changes.add_columns(name, payload("wider"))
        table = changes.table(name)
        digest = table.c[column]
        changes.execute(sa.update(table).where(digest.is_not(None)).values(wider=digest))
        changes.drop_columns(name, column)
        changes.rename_columns(name, wider=column)


def kinds(changes: Changes) -> None:
    """A run's kind has a column. Until now, only the name of its job told a hidden run."""
    changes.add_columns("runs", word("kind", 16, nullable=False, server_default="job"))
    changes.execute(
        *(
            # A range, since `;` follows `:`.
            f"UPDATE tenure_runs SET kind = '{kind}' "
            f"WHERE job >= 'tenure:{kind}:' AND job < 'tenure:{kind};'"
            for kind in ("on_finish", "on_purge", "tick")
        ),
        # No report showed these, and none has to leave them out any more.
        "DELETE FROM tenure_tallies WHERE job >= 'tenure:' AND job < 'tenure;'",
    )


def _missing(table: str, column: str) -> str:
    return f"NOT EXISTS (SELECT 1 FROM tenure_runs r WHERE r.id = tenure_{table}.{column})"


def orphans(changes: Changes) -> None:
    """Deletes what workers of the first format left behind, in tables that they did not know."""
    changes.execute(
        *(
            f"DELETE FROM tenure_{table} WHERE {_missing(table, 'run_id')}"
            for table in ("signals", "waits", "tags", "requests", "failures")
        ),
        # A parent that still waits needs the row of a child that is gone, to be woken.
        "DELETE FROM tenure_children "
        f"WHERE {_missing('children', 'run_id')} AND {_missing('children', 'parent')}",
        "DELETE FROM tenure_failures "
        "WHERE run_id IN (SELECT rerun_of FROM tenure_runs WHERE rerun_of IS NOT NULL)",
    )


def undo(changes: Changes) -> None:
    """The end that a run is on its way to, and the records that have an undo or are one."""
    changes.add_columns("runs", word("ending", 16))
    changes.add_columns("checkpoints", word("undo_role", 8))
    changes.execute(
        "UPDATE tenure_runs SET ending = "
        "(SELECT end_status FROM tenure_waits WHERE run_id = tenure_runs.id) "
        "WHERE id IN (SELECT run_id FROM tenure_waits WHERE end_status <> 'completed')"
    )


def names(changes: Changes) -> None:
    """Plain names for tables and columns."""
    # This also stops an older attempt that was cut off, and still passes the fence, from recording.
    changes.rename_table("checkpoints", "records")
    changes.rename_table("tallies", "metrics")
    changes.rename_table("guards", "limit_locks")
    changes.rename_table("starts", "limit_starts")
    changes.rename_columns("limit_starts", job="name")


def effect_keys(changes: Changes) -> None:
    """Older formats made effect keys from the run's id. A run that has used any keeps them."""
    changes.execute(
        "UPDATE tenure_runs SET lineage = id WHERE lineage IS NULL "
        "AND id IN (SELECT run_id FROM tenure_records WHERE kind = 'effect')"
    )
