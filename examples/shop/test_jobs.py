"""Proves that the shop's jobs can be interrupted anywhere. In this folder, run: pytest"""

import threading

import products
import pytest
from app import app, export_products, import_products
from orders import fulfil_order
from refresh import refresh_catalogue
from supplier import Supplier
from sync import sync_supplier


@pytest.fixture
def sandbox(tenure_sandbox):
    return tenure_sandbox(app)


@pytest.fixture
def path(tmp_path):
    lines = [f"SKU-{n},Part {n},9.50,{n}" for n in range(1200)]
    (tmp_path / "feed.csv").write_text("\n".join(["SKU,Name,Price,Stock", *lines, ",No SKU,1,1"]))
    return str(tmp_path / "feed.csv")


def stored() -> int:
    with app.engine.connect() as db:
        return products.count(db)


def test_the_import(sandbox, path):
    def check(run):
        counts = {"created": 1200, "updated": 0, "repeated": 0, "skipped": 1}
        assert (run.counts, stored()) == (counts, 1200)

    sandbox.assert_interruptible(import_products, {"path": path}, check=check)


def test_the_export(sandbox, path):
    def check(run):
        with run.open("products.csv") as file:
            assert (run.result(), len(file.readlines())) == ({"exported": 1200}, 1201)

    sandbox.run(import_products, path)
    sandbox.assert_interruptible(export_products, check=check)


def test_the_sync(sandbox):
    def check(run):
        assert (run.result(), stored()) == ({"synced": 1200, "confirmation": 1}, 1200)
        assert [receipt["counts"] for receipt in supplier.confirmations] == [{"synced": 1200}]

    with Supplier(products=1200) as supplier:
        threading.Thread(target=supplier.serve_forever, daemon=True).start()
        sandbox.assert_interruptible(
            sync_supplier, {"url": supplier.url}, check=check, reset=supplier.confirmations.clear
        )
        supplier.shutdown()


def test_the_order(sandbox):
    def state():
        with app.engine.connect() as db:
            stock = db.execute(products.table.select()).one().stock
        return stock, [entry["what"] for entry in supplier.ledger]

    def check(run):
        assert state() == (4, ["charges", "shipments"])

    def check_undone(run):
        stock, entries = state()
        everything = ["charges", "shipments", "recalls", "refunds"]
        assert stock == 5 and entries in ([], ["charges", "refunds"], everything)

    products.create_table(app.engine)
    with app.engine.begin() as db:
        products.upsert(db, [{"sku": "A", "price": 9, "stock": 5}])
    with Supplier(products=0) as supplier:
        threading.Thread(target=supplier.serve_forever, daemon=True).start()
        sandbox.assert_interruptible(
            fulfil_order,
            {"order": 1, "sku": "A", "url": supplier.url},
            signals={"payment:1": True},
            check=check,
            check_undone=check_undone,
            reset=supplier.ledger.clear,
        )
        supplier.shutdown()


def test_the_refresh(sandbox):
    def check(run):
        assert (run.result(), stored()) == ({"published": 600, "prices_changed": 0}, 600)

    with Supplier(products=600) as supplier:
        threading.Thread(target=supplier.serve_forever, daemon=True).start()
        sandbox.assert_interruptible(refresh_catalogue, {"urls": [supplier.url]}, check=check)
        supplier.shutdown()
