"""A stage with every kind of step, so that tests do not depend on what the newest format uses."""

import sqlalchemy as sa

from tenure._db.migrations.formats import Stage
from tenure._db.schema import VERSION
from tenure._db.tables import big, counter, sequence, text, word


def in_sql(changes):
    key = (word("shop", 8, primary_key=True), big("n", primary_key=True))
    changes.add_table("drafts", *key, word("key", 8), counter("total"), text("spare"))
    changes.add_index("drafts", "key", "key", where="total > 0")
    changes.add_index("drafts", "total", "total")
    changes.add_table("scraps", sequence(), word("note"))
    rows = [{"shop": shop, "n": n, "key": "50%:x", "total": n} for shop in "ab" for n in (1, 2, 3)]
    changes.execute(changes.table("drafts").insert().values(rows))
    changes.set_check("drafts", "small", "total < 5")
    changes.set_check("drafts", "small", "total < 500")
    changes.execute("UPDATE tenure_drafts SET total = total * 10")
    changes.drop_check("drafts", "small")
    changes.rename_table("drafts", "probes")
    changes.rename_table("scraps", "notes")
    changes.rename_columns("probes", total="amount", key="rank")
    changes.rename_index("probes", "key", "rank")
    changes.drop_index("probes", "total")
    changes.drop_columns("probes", "spare")
    # Names that were in use come back with another meaning.
    changes.add_columns("probes", counter("total"), word("spare"))
    changes.add_index("probes", "total", "total amount")
    changes.add_table("drafts", sequence())
    changes.drop_table("drafts")
    changes.alter_columns("probes", word("rank", 64, nullable=False, server_default="none"))
    changes.set_primary_key("probes", "n shop")
    changes.set_check("probes", "positive", "amount > 0")


def in_python(changes):
    """Neither step would give the same result if it saw a row twice."""
    notes = changes.table("notes")

    def take_notes(db, rows):
        assert len(rows) <= 2
        db.each(sa.insert(notes), [{"note": f"{row.shop}{row.n}"} for row in rows])

    def add_one(row):
        return {"amount": row.amount + 1} if row.n != 2 else None

    changes.convert("probes", "amount", add_one, size=3)
    changes.each_batch("probes", "", take_notes, where="n = 1 OR n = 3 AND shop = 'b'", size=2)


IN_SQL = Stage("probes in SQL", VERSION, in_sql)
IN_PYTHON = Stage("probes in Python", VERSION, in_python)


def assert_converted(engine):
    with engine.connect() as db:
        rows = db.exec_driver_sql("SELECT * FROM tenure_probes ORDER BY shop, n").all()
        notes = db.exec_driver_sql("SELECT note FROM tenure_notes ORDER BY seq").scalars().all()
    amounts = {1: 11, 2: 20, 3: 31}
    assert rows == [(shop, n, "50%:x", amounts[n], 0, None) for shop in "ab" for n in amounts]
    assert notes == ["a1", "b1", "b3"]
