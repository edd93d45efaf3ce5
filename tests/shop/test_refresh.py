"""The refresh stages feeds in children, asks before a big change, and publishes once."""

import contextlib
import threading
from decimal import Decimal

import pytest

from examples.shop.supplier import Supplier
from tenure.testing import Sandbox


@pytest.fixture
def suppliers():
    with contextlib.ExitStack() as stack:
        made = [stack.enter_context(Supplier(products=count)) for count in (10, 3)]
        for supplier in made:
            threading.Thread(target=supplier.serve_forever, args=[0.01], daemon=True).start()
            stack.callback(supplier.shutdown)
        yield made


@pytest.fixture
def refresh(shop, suppliers, database):
    """Starts a refresh, and works it as far as it goes."""
    job = shop.app.jobs["refresh_catalogue"]
    with Sandbox(shop.app, database=database.url) as sandbox:

        def start():
            run = job.start([supplier.url for supplier in suppliers])
            sandbox.work()
            return run.refresh()

        start.work = sandbox.work
        assert start().result() == {"published": 10, "prices_changed": 0}
        yield start


def reprice(supplier, count):
    for product in supplier.products[-count:]:
        product["price"] = 77


def prices_changed(shop):
    return sum(price == Decimal(77) for _, price, _ in shop.rows().values())


def test_a_fifth_of_the_prices_needs_no_approval_and_the_later_feed_wins(shop, suppliers, refresh):
    reprice(suppliers[1], 2)
    assert refresh().result() == {"published": 10, "prices_changed": 2}
    assert prices_changed(shop) == 2


@pytest.mark.parametrize(
    ("answer", "status", "changed"), [(True, "completed", 3), (False, "failed", 0)]
)
def test_more_than_a_fifth_waits_for_an_approval(shop, suppliers, refresh, answer, status, changed):
    reprice(suppliers[0], 3)
    run = refresh()
    assert (run.status, prices_changed(shop)) == ("waiting", 0)
    run.signal("approved", answer, by="ana")
    refresh.work()
    assert (run.refresh().status, prices_changed(shop)) == (status, changed)
