import csv
import io
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from decimal import Decimal

import pytest
import sqlalchemy as sa

import tenure
from examples.shop.generate import write_catalogue
from tenure.testing import Sandbox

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
''07,'90s,1,1
"""
AFTER_FIRST = {
    "ab-1": ("Lower", Decimal("0.10"), 1),
    "AB-1": ("Upper", Decimal("999999999.999999"), 2147483647),
    "áb-1": ("Crème 😀", Decimal("0.000001"), -3),
    "twice": ("Later", Decimal("19.99"), None),
    "=1+1": ("@SUM(A1)", Decimal("1.2345"), 0),
    "'-x": ("+ plus", Decimal("-2.125"), 0),
    "'07": ("'90s", 1, 1),
}


def counts(created=0, updated=0, repeated=0, skipped=0):
    return {"created": created, "updated": updated, "repeated": repeated, "skipped": skipped}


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
    assert imported(nothing).counts == counts()

    assert imported(FIRST.encode()).result() == counts(created=7, repeated=1, skipped=1) | {
        "columns": {"sku": "SKU", "name": "Name", "price": "Regular price", "stock": "Stock"},
        "repeated_lines": {"twice": [6]},
        "skipped_lines": {"no SKU": [5]},
    }
    assert shop.rows() == AFTER_FIRST

    count, export = exported()
    assert count == 7
    cells = {cell for row in csv.reader(io.StringIO(export.decode())) for cell in row[:2]}
    assert {"'=1+1", "'@SUM(A1)", "''-x", "'+ plus"} < cells

    # An absent column leaves its field alone, and an empty cell clears it.
    prices = "Prices for März\nvariant price;variant sku\n1.234,50;ab-1\n;twice\n3;new\n"
    assert imported(prices.encode("cp1252"), encoding="cp1252").counts == counts(1, updated=2)
    assert imported(b"sku\nab-1\nbare\n").counts == counts(1, updated=1)
    assert imported(b"sku,name,colour\n,Nothing,red\n").result() == counts(skipped=1) | {
        "columns": {"sku": "sku", "name": "name"},
        "unused_columns": ["colour"],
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
        (b"sku,name,price\nab-1,Short\n", "Line 2 has 2 of 3 cells"),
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
real_add = add

def add(db, run, rows):
    real_add(db, run, rows)
    if rows[0]["sku"] == "SKU-0000501" and os.path.exists("changed.csv"):
        os.replace("changed.csv", "feed.csv")
        os.kill(os.getpid(), signal.SIGKILL)
"""


def test_a_row_changed_after_a_crash_means_review(shop):
    feed = shop.folder / "feed.csv"
    write_catalogue(feed, 1500)
    original = feed.read_text()
    (shop.folder / "changed.csv").write_text(original.replace(" 10, ", " ten, "))
    with (shop.folder / "staging.py").open("a") as module:
        module.write(DIE_IN_THE_SECOND_BATCH)

    shop.begin("worker", "--concurrency", 1)
    run = shop.app.jobs["import_products"].start("feed.csv").wait(90)
    assert (run.status, run.reason) == ("needs_review", "source_changed")
    assert (shop.rows(), staged(shop)) == ({}, 500)

    feed.write_text(original)
    assert run.recover("resume", by="ana").wait(90).counts == counts(created=1500)
    assert (len(shop.rows()), staged(shop)) == (1500, 0)


def staged(shop):
    with shop.app.engine.connect() as db:
        return db.scalar(sa.text("SELECT count(*) FROM staged_rows"))


@pytest.fixture
def sandbox(shop, database):
    with Sandbox(shop.app, database=database.url) as sandbox:
        yield sandbox


@pytest.fixture
def feed(shop):
    """Writes a file in which each of 1,100 products has this price."""

    def write(price, more=""):
        path = shop.folder / f"{price}.csv"
        path.write_text("sku,price\n" + "".join(f"A-{n},{price}\n" for n in range(1100)) + more)
        return str(path)

    return write


def exported_prices(run):
    with run.open("products.csv") as file:
        header, *rows = csv.reader(io.StringIO(file.read().decode("utf-8-sig")))
    assert header == ["SKU", "Name", "Price", "Stock"]
    assert sorted(row[0] for row in rows) == sorted(f"A-{n}" for n in range(1100))
    return {row[2] for row in rows}


def before_call(monkeypatch, function, number, action):
    """Calls `action` just before that call of a function of staging.py. Returns all the calls."""
    real, calls = getattr(sys.modules["staging"], function), []

    def wrapper(*arguments):
        calls.append(arguments)
        if len(calls) == number:
            action()
        return real(*arguments)

    monkeypatch.setattr(sys.modules["staging"], function, wrapper)
    return calls


def fail():
    raise tenure.Failure("Stopped.")


def test_repeats_are_counted_across_batches(shop, sandbox, feed):
    job = shop.app.jobs["import_products"]
    sandbox.run(job, feed(1))
    run = sandbox.run(job, feed(2, "A-0,3\nnew,4\nnew,5\nA-0,6\n"))
    assert run.counts == counts(created=1, updated=1100, repeated=3)
    assert run.result()["repeated_lines"] == {"A-0": [2, 1102], "new": [1103]}
    assert [shop.rows()[sku][1] for sku in ("A-0", "A-1", "new")] == [6, 2, 5]


def test_an_export_holds_all_of_an_import_or_none(shop, sandbox, feed, monkeypatch):
    importing, exporting = shop.app.jobs["import_products"], shop.app.jobs["export_products"]
    sandbox.run(importing, feed(1))
    before_call(monkeypatch, "add", 2, fail)
    half_import = sandbox.run(importing, feed(2))
    assert (half_import.status, half_import.counts, staged(shop)) == ("failed", {}, 500)

    pages = before_call(monkeypatch, "page", 2, fail)
    half_export = sandbox.run(exporting)
    assert (half_export.status, half_export.counts) == ("failed", {"exported": 500})

    half_import.rerun(resume=True)
    assert [run.counts for run in sandbox.work()] == [counts(updated=1100)]
    half_export.rerun(resume=True)
    (export,) = sandbox.work()
    assert exported_prices(export) == {"1.00"}
    assert [after for _, _, after, _ in pages].count("") == 1  # It did not begin again.
    assert exported_prices(sandbox.run(exporting)) == {"2.00"}
    assert staged(shop) == 0


DIE_AT_THE_SECOND_PAGE = """
import os, signal
real_page = page

def page(db, run, after, size):
    with open("pages", "a") as pages:
        print(repr(after), file=pages)
    if after and not os.path.exists("died"):
        open("died", "w").close()
        os.kill(os.getpid(), signal.SIGKILL)
    return real_page(db, run, after, size)
"""


def test_a_killed_export_goes_on(shop, feed):
    with (shop.folder / "staging.py").open("a") as module:
        module.write(DIE_AT_THE_SECOND_PAGE)
    shop.begin("worker", "--concurrency", 1)
    shop.app.jobs["import_products"].start(feed(1)).wait(90)
    run = shop.app.jobs["export_products"].start().wait(90)
    assert (run.attempt, run.result(), exported_prices(run)) == (2, {"exported": 1100}, {"1.00"})
    assert (shop.folder / "pages").read_text().split().count("''") == 1


@pytest.mark.databases("postgres", "mysql", "mariadb")
def test_an_export_during_a_publication_holds_none_of_it(shop, sandbox, feed):
    sandbox.run(shop.app.jobs["import_products"], feed(1))
    staging = sys.modules["staging"]
    with shop.app.engine.begin() as db:
        staging.add(db, "other", [{"sku": f"A-{n}", "price": 2, "line": n} for n in range(1100)])
        staging.publish(db, "other")
        assert exported_prices(sandbox.run(shop.app.jobs["export_products"])) == {"1.00"}


def test_abandoned_rows_go_at_the_purge_and_are_missed(shop, sandbox, feed, monkeypatch):
    importing, exporting = shop.app.jobs["import_products"], shop.app.jobs["export_products"]
    sandbox.run(importing, feed(1))
    before_call(monkeypatch, "add", 2, fail)
    before_call(monkeypatch, "page", 2, fail)
    stopped = [sandbox.run(importing, feed(2)), sandbox.run(exporting)]
    shop.app.pause("default")
    resumed = [run.rerun(resume=True) for run in stopped]
    sandbox.advance(8 * 86400)
    shop.app.purge()
    sandbox.work()
    assert staged(shop) == 0

    shop.app.unpause("default")
    sandbox.work()
    assert ["too old" in run.refresh().message for run in resumed] == [True, True]
    assert {price for _, price, _ in shop.rows().values()} == {1}
