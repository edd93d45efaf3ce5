import importlib
import threading

import pytest
from starlette.testclient import TestClient

from examples.shop.supplier import Supplier
from tenure.testing import Sandbox


@pytest.mark.contract
def test_the_webhook_finds_each_order_by_its_key(shop, migrated_database, monkeypatch):
    monkeypatch.setenv("SHOP_WEBHOOK_SECRET", "sesame")
    client = TestClient(importlib.import_module("storefront").site)

    def report(order, charge, paid, secret="sesame"):
        news = {"order": order, "charge": charge, "paid": paid}
        headers = {"Authorization": f"Bearer {secret}"}
        return client.post("/webhooks/payment", json=news, headers=headers)

    with Supplier(products=0) as supplier, Sandbox(shop.app, database=migrated_database.url) as box:
        threading.Thread(target=supplier.serve_forever, args=[0.02], daemon=True).start()
        shop.products.create_table(shop.app.engine)
        with shop.app.engine.begin() as db:
            shop.products.upsert(db, [{"sku": "A", "price": 5, "stock": 3}])
        runs = [box.run(shop.app.jobs["fulfil_order"], n, "A", supplier.url) for n in (1, 2, 3, 4)]
        assert (runs[3].message, shop.rows()["A"][-1]) == ("A is not in stock.", 0)

        assert report(3, 3, True, secret="guess").status_code == 401
        assert report(1, "one", True).status_code == 422
        news = [(1, 1, True), (1, 1, True), (2, 2, False), (3, 1, True), (9, 9, True)]
        assert [report(*each).json()["taken"] for each in news] == [True] * 4 + [False]
        box.work()
        assert runs[2].refresh().status == "waiting"  # It heard only of another order's charge.
        box.advance(86_401)
        box.work()
        supplier.shutdown()

        assert [run.refresh().status for run in runs[:3]] == ["completed", "failed", "timed_out"]
        entries = sorted((entry["what"], entry["order"]) for entry in supplier.ledger[3:])
        assert entries == [("refunds", 2), ("refunds", 3), ("shipments", 1)]
        assert shop.rows()["A"][-1] == 2
