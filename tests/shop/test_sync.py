import subprocess
import sys
import threading
from decimal import Decimal

import pytest

from examples.shop.supplier import Supplier


@pytest.fixture
def supplier():
    with Supplier(products=1200) as supplier:
        threading.Thread(target=supplier.serve_forever, args=[0.02]).start()
        yield supplier
        supplier.shutdown()


def test_a_sync_survives_failures_and_confirms_once(shop, supplier):
    """A page fails, and later the worker is killed while its confirmation is unanswered."""
    page, confirm = supplier.page, supplier.confirm
    asked, confirmed, killed = [], threading.Event(), threading.Event()

    def flaky_page(after, limit):
        asked.append(after)
        if asked.count("SUP-0000500") == 1 and after == "SUP-0000500":
            raise ConnectionAbortedError
        return page(after, limit)

    def slow_confirm(key, counts):
        receipt = confirm(key, counts)
        confirmed.set()
        killed.wait(90)
        return receipt

    supplier.page, supplier.confirm = flaky_page, slow_confirm
    run = shop.app.jobs["sync_supplier"].start(supplier.url)
    worker = shop.begin("worker", "--concurrency", 1)
    assert confirmed.wait(90)
    worker.kill()
    worker.wait()
    killed.set()
    shop.begin("worker", "--concurrency", 1)

    run = run.wait(90)
    assert (run.result(), run.attempt) == ({"synced": 1200, "confirmation": 1}, 3)
    assert [receipt["counts"] for receipt in supplier.confirmations] == [{"synced": 1200}]
    assert [after for after in asked if after][:3] == ["SUP-0000500"] * 2 + ["SUP-0001000"]
    assert shop.rows() == {
        f"SUP-{n:07}": (f"Part {n}", Decimal(99 + n) / 100, n % 50) for n in range(1, 1201)
    }


@pytest.mark.databases("sqlite")
def test_a_confirmation_that_never_arrived_is_sent_again(shop, supplier):
    confirm, keys = supplier.confirm, []

    def lose_the_first(key, counts):
        keys.append(key)
        if len(keys) == 1:
            raise ConnectionAbortedError
        return confirm(key, counts)

    supplier.confirm = lose_the_first
    run = shop.json("run", "sync_supplier", f"url={supplier.url}")
    assert run["result"] == {"synced": 1200, "confirmation": 1}
    assert keys == [supplier.confirmations[0]["key"]] * 2


@pytest.mark.databases("sqlite")
def test_the_two_commands_of_the_readme(shop):
    command = [sys.executable, "supplier.py", "--port", "0", "--products", "3"]
    with subprocess.Popen(command, cwd=shop.folder, stdout=subprocess.PIPE, text=True) as supplier:
        try:
            url = supplier.stdout.readline().split()[-1]
            run = shop.json("-A", "sync.py", "run", "sync_supplier", f"url={url}")
        finally:
            supplier.kill()
    assert run["result"] == {"synced": 3, "confirmation": 1}
