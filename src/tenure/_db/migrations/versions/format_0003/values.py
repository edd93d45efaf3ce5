"""A result is one text: its JSON and, after a tab, the note that had a column of its own."""

from tenure._db.migrations.changes import Changes

ORDER = 20


def upgrade(changes: Changes) -> None:
    results = changes.table("results")
    whole = results.c.value.concat("\t").concat(results.c.correction)
    changes.execute(results.update().where(results.c.correction.is_not(None)).values(value=whole))
    changes.drop_columns("results", "correction")
