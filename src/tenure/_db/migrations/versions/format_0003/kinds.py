"""A run's kind has a column. Until now, only the name of its job told a hidden run."""

from tenure._db.migrations.changes import Changes
from tenure._db.tables import word

ORDER = 5


def upgrade(changes: Changes) -> None:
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
