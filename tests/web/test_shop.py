"""The shop's site, in a real browser."""

import contextlib
import csv
import io
import re
import sys
from pathlib import Path

import pytest
from playwright.sync_api import expect

import tenure
from tests.shop.example import SHOP
from tests.support.site import Worker, until

pytestmark = [pytest.mark.databases("sqlite", "postgres"), pytest.mark.slow]

PRODUCTS = b'sku,name,price\nA1,"=1+1 <b>\nbold",2.50\nA2,Tea,3\n,No SKU,1\n'


class Shop:
    def __init__(self, site, page, server):
        self.site, self.page, self.server = site, page, server
        self.url = until(lambda: re.search(r"http://\S+", server.log))[0]
        self.cards = page.locator("article")
        page.goto(self.url)

    def press(self, label):
        self.page.get_by_role("button", name=label, exact=True).first.click()

    def upload(self, content, name="products.csv"):
        file = {"name": name, "mimeType": "text/csv", "buffer": content}
        self.page.get_by_label("A CSV file").set_input_files(file)
        with self.page.expect_navigation():
            self.press("Import")


@pytest.fixture
def shop(site, page, monkeypatch):
    monkeypatch.setenv("TENURE_DATABASE_URL", site.url)
    site.path, site.app = SHOP / "app.py", tenure.App(site.url)
    command = [sys.executable, "-m", "uvicorn", "--app-dir", SHOP, "--port", "0", "storefront:site"]
    server = Worker(command, site.folder / "site.log", cwd=site.folder)
    with contextlib.closing(server), contextlib.closing(site.app):
        yield Shop(site, page, server)


def test_import_cancel_and_export(shop):
    newest = shop.cards.first
    shop.upload(PRODUCTS, "<b>spring.csv")
    shop.upload(PRODUCTS)
    expect(shop.cards).to_have_count(1)
    expect(newest).to_contain_text(re.compile(r"<b>spring\.csv · .* UTC\s+No worker is running"))
    shop.press("Cancel")
    expect(newest).to_contain_text("Import: cancelled")
    shop.upload(PRODUCTS)
    shop.site.worker()
    expect(newest).to_contain_text("Import: completed")
    for text in ("2 imported", "Skipped for no SKU: line 5", "No column was found for: stock"):
        expect(newest).to_contain_text(text)
    shop.press("Export")
    with shop.page.expect_download() as download:
        shop.page.get_by_role("link", name="Download products.csv").click()
    text = Path(download.value.path()).read_text("utf-8-sig")
    names = [row[1] for row in csv.reader(io.StringIO(text))][1:]
    assert names[0].startswith("'=1+1 <b>") and names[1:] == ["Tea"]


def test_the_page_offers_the_encoding_and_the_columns(shop):
    french = "UGS;Nom\nT-1;Thé\n".encode("cp1252")
    shop.site.worker()
    shop.upload(french)
    expect(shop.cards.first).to_contain_text("Set the encoding")
    shop.page.get_by_text("Encoding and columns").click()
    shop.page.get_by_label("Encoding").select_option("cp1252")
    shop.page.get_by_label("Header of the SKU").fill("UGS")
    shop.page.get_by_label("Header of the name").fill("Nom")
    shop.upload(french)
    expect(shop.cards.first).to_contain_text("1 imported")
    assert shop.site.sql("SELECT sku, name FROM products") == [("T-1", "Thé")]


def test_the_cards_say_what_is_so_when_the_worker_and_then_the_site_go(shop):
    shop.site.path = Path(__file__).with_name("apps") / "slow_shop.py"
    worker = shop.site.worker(env={"PYTHONPATH": str(SHOP)})
    shop.upload(PRODUCTS)
    expect(shop.cards.last).to_contain_text("Stage: check")
    shop.upload(PRODUCTS + b"A3,Jam,4\n")
    expect(shop.cards.first).to_contain_text("imports go one at a time")
    worker.kill()
    # A server that has only just started gives every worker a whole lease to come back.
    shop.site.sql("UPDATE tenure_workers SET lease = 1000000")
    expect(shop.cards.last).to_contain_text("Import: interrupted")
    expect(shop.cards.first).to_contain_text("No worker is running")
    shop.server.kill()
    expect(shop.cards.last).to_contain_text("Import: not known")
    shop.press("Cancel")
    expect(shop.page.locator("#notice")).to_contain_text("The cancel failed")


def test_many_unfinished_cards_in_several_tabs(shop):
    for number in range(7):
        shop.upload(b"sku\nA%d\n" % number)
    tabs = [shop.page, *(shop.page.context.new_page() for _ in range(2))]
    for tab in tabs:
        tab.goto(shop.url)
    shop.site.app.runs()[-1].cancel()
    for tab in tabs:
        # The oldest has ended, and every unfinished one stays, though only five are recent.
        expect(tab.locator("article")).to_have_count(6)


def test_errors_are_pages_and_nothing_needs_javascript(shop, browser):
    with browser.new_context(java_script_enabled=False) as context:
        plain = Shop(shop.site, context.new_page(), shop.server)
        plain.upload(PRODUCTS)
        shop.site.app.runs()[0].cancel()
        shop.site.sql("UPDATE tenure_runs SET status = 'failed', reason = 'error'")
        plain.press("Cancel")
        expect(plain.page.get_by_role("alert")).to_contain_text("It was not cancelled")
        plain.page.goto(f"{shop.url}/nowhere")
        plain.page.get_by_role("link", name="Back to the shop").click()
        expect(plain.cards).to_contain_text("Import: failed")
