import csv
import io
import threading
from concurrent.futures import ThreadPoolExecutor
from decimal import Decimal

import pytest
import sqlalchemy as sa

from examples.shop.generate import write_catalogue

FIRST = """\
SKU,Name,Regular price,Stock
ab-1,Lower,0.10,1
AB-1,Upper,999999999.999999,2147483647
áb-1,Crème 😀,0.000001,-3
,No SKU,5,5
twice,Earlier,1,1

twice,Later,19.99,
=1+1,@SUM(A1),1.234500,0
''-x,+ plus,-2.125000,0
"""
AFTER_FIRST = {
    "ab-1": ("Lower", Decimal("0.10"), 1),
    "AB-1": ("Upper", Decimal("999999999.999999"), 2147483647),
    "áb-1": ("Crème 😀", Decimal("0.000001"), -3),
    "twice": ("Later", Decimal("19.99"), None),
    "=1+1": ("@SUM(A1)", Decimal("1.2345"), 0),
    "'-x": ("+ plus", Decimal("-2.125"), 0),
}


def test_files_are_imported_and_exported(shop):
    def imported(content, **options):
        (shop.folder / "feed.csv").write_bytes(content)
        return shop.app.jobs["import_products"].start("feed.csv", **options).wait(90)

    def exported():
        run = shop.app.jobs["export_products"].start().wait(90)
        with run.open("products.csv") as file:
            return run.result()["exported"], file.read()

    shop.begin("worker", "--concurrency", 1)
    count, nothing = exported()
    assert count == 0
    assert imported(nothing).result() == {"imported": 0, "skipped": 0}

    assert imported(FIRST.encode()).result() == {
        "imported": 7,
        "skipped": 1,
        "skipped_lines": {"no SKU": [5]},
    }
    assert shop.rows() == AFTER_FIRST

    count, export = exported()
    assert count == 6
    cells = {cell for row in csv.reader(io.StringIO(export.decode())) for cell in row[:2]}
    assert {"'=1+1", "'@SUM(A1)", "''-x", "'+ plus"} < cells

    # An absent column leaves its field alone, and an empty cell clears it.
    prices = "Prices for März\nvariant price;variant sku\n1.234,50;ab-1\n;twice\n3;new\n"
    assert imported(prices.encode("cp1252"), encoding="cp1252").result()["imported"] == 3
    assert imported(b"sku\nab-1\nbare\n").result()["imported"] == 2
    assert imported(b"sku,name\n,Nothing\n").result() == {
        "imported": 0,
        "skipped": 1,
        "no_column": ["price", "stock"],
        "skipped_lines": {"no SKU": [2]},
    }
    expected = AFTER_FIRST | {
        "ab-1": ("Lower", Decimal("1234.50"), 1),
        "twice": ("Later", None, None),
        "new": (None, Decimal(3), None),
        "bare": (None, None, None),
    }
    assert shop.rows() == expected

    good = "".join(f"more-{n},1\n" for n in range(1200))
    for content, cause in [
        (f"sku,price\n{good}last,free\n".encode(), "Line 1202: the price 'free'"),
        (prices.encode("cp1252"), "Set the encoding"),
    ]:
        run = imported(content)
        assert (run.status, run.attempt) == ("failed", 1)
        assert cause in run.message
    assert shop.rows() == expected

    with shop.app.engine.begin() as db:
        db.execute(sa.delete(shop.products.table))
    imported(export).result()
    assert shop.rows() == AFTER_FIRST


@pytest.mark.contract
def test_the_table_can_be_created_by_several_runs_at_once(shop):
    barrier = threading.Barrier(4)
    # Each has looked and found no table before any creates it.
    sa.event.listen(shop.products.table, "before_create", lambda *_, **__: barrier.wait(60))
    with ThreadPoolExecutor(4) as threads:
        list(threads.map(shop.products.create_table, [shop.app.engine] * 4))
    assert shop.rows() == {}


DIE_IN_THE_SECOND_BATCH = """
import os, signal
real_upsert = upsert

def upsert(db, rows):
    real_upsert(db, rows)
    if rows[0]["sku"] == "SKU-0000501" and os.path.exists("changed.csv"):
        os.replace("changed.csv", "feed.csv")
        os.kill(os.getpid(), signal.SIGKILL)
"""


def test_a_row_changed_after_a_crash_means_review(shop):
    feed = shop.folder / "feed.csv"
    write_catalogue(feed, 1500)
    original = feed.read_text()
    (shop.folder / "changed.csv").write_text(original.replace(" 10, ", " ten, "))
    with (shop.folder / "products.py").open("a") as module:
        module.write(DIE_IN_THE_SECOND_BATCH)

    shop.begin("worker", "--concurrency", 1)
    run = shop.app.jobs["import_products"].start("feed.csv").wait(90)
    assert (run.status, run.reason) == ("needs_review", "source_changed")
    assert len(shop.rows()) == 500

    feed.write_text(original)
    assert run.recover("resume", by="ana").wait(90).result() == {"imported": 1500, "skipped": 0}
    assert len(shop.rows()) == 1500
