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
    expect(newest).to_contain_text("Nothing was imported.")
    shop.upload(PRODUCTS)
    shop.site.worker()
    expect(newest).to_contain_text("Import: completed")
    for text in ("2 created", "Skipped for no SKU: line 5", "No column was found for: stock"):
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
    expect(shop.cards.first).to_contain_text("1 created")
    assert shop.site.sql("SELECT sku, name FROM products") == [("T-1", "Thé")]

    # The settings stay, in sight, so the next file is read with them.
    expect(shop.page.get_by_label("Header of the SKU")).to_be_visible()
    expect(shop.page.get_by_label("Header of the SKU")).to_have_value("UGS")
    shop.upload("UGS;Nom\nT-1;Café\n".encode())
    expect(shop.cards.first).to_contain_text("The file is UTF-8 text, not cp1252")
    expect(shop.cards.first).to_contain_text("Nothing was imported.")


def test_the_form_keeps_the_settings_of_a_refused_try(shop):
    shop.upload(PRODUCTS)
    shop.page.get_by_text("Encoding and columns").click()
    shop.page.get_by_label("Header of the price").fill('Prix; "€" & <b>')
    shop.upload(PRODUCTS)
    expect(shop.page.get_by_role("alert")).to_contain_text("with other settings")
    shop.page.get_by_role("link", name="Back to the shop").click()
    expect(shop.page.get_by_label("Header of the price")).to_have_value('Prix; "€" & <b>')


def test_a_card_names_the_repeats_and_the_columns(shop):
    shop.site.worker()
    shop.upload(b"sku\nA1\n")
    expect(shop.cards.first).to_contain_text("1 created")
    shop.upload(b"Reference,Product SKU,<i>Colour\n1,A1,red\n2,<b>,red\n3,<b>,blue\n")
    card = shop.cards.first
    expect(card).to_contain_text("1 created · 1 updated · 1 repeated · 0 skipped")
    expect(card).to_contain_text("<b> (not line 3)")
    expect(card).to_contain_text("Columns used: “Product SKU” as the sku")
    card.get_by_text("Columns not used: 2").click()
    expect(card.get_by_text("Reference, <i>Colour")).to_be_visible()


def test_the_runs_are_there_after_the_browser_has_quit(shop, browser):
    shop.upload(PRODUCTS)
    kept = [cookie for cookie in shop.page.context.cookies() if cookie["expires"] > 0]
    with browser.new_context() as context:
        stranger = Shop(shop.site, context.new_page(), shop.server)
        run = shop.site.app.runs()[0]
        assert run.id not in context.request.get(f"{shop.url}/cards?id={run.id}&id=x").text()
        assert context.request.post(f"{shop.url}/runs/{run.id}/resume").status == 404
        expect(stranger.cards).to_have_count(0)
        context.add_cookies(kept)
        expect(Shop(shop.site, context.new_page(), shop.server).cards).to_have_count(1)


def slow_worker(shop):
    shop.site.path = Path(__file__).with_name("apps") / "slow_shop.py"
    worker = shop.site.worker(env={"PYTHONPATH": str(SHOP)})
    shop.site.path = SHOP / "app.py"
    return worker


def lose(shop, worker):
    worker.kill()
    # A server that has only just started gives every worker a whole lease to come back.
    shop.site.sql("UPDATE tenure_workers SET lease = 1000000")


def test_a_cancelled_import_never_says_that_it_will_go_on(shop):
    worker, card = slow_worker(shop), shop.cards.first
    shop.upload(PRODUCTS)
    expect(card).to_contain_text("Stage: check")
    lose(shop, worker)
    expect(card).to_contain_text("Import: interrupted")
    shop.press("Cancel")
    expect(card).to_contain_text("Import: cancelling")
    expect(card).to_contain_text("will only record the cancel")
    worker = slow_worker(shop)
    expect(card).to_contain_text("Import: cancelled")
    lost = card.locator("p").all_inner_texts()[1:]

    shop.upload(PRODUCTS)
    expect(card).to_contain_text("Stage: check")
    worker.terminate()
    expect(card).to_contain_text("Import: waiting")
    shop.press("Cancel")
    expect(card).to_contain_text("Import: cancelled")
    assert lost == card.locator("p").all_inner_texts()[1:] == ["Nothing was imported."]


def test_an_import_that_needs_review_can_be_cancelled_or_tried_again(shop):
    for content in (PRODUCTS, b"sku\nB1\n"):
        shop.upload(content)
    shop.site.sql("UPDATE tenure_runs SET status = 'needs_review', reason = 'crash_loop'")
    for card in shop.cards.all():
        expect(card).to_contain_text("Import: needs review")
        expect(card).to_contain_text("Nothing was imported. Try again, or cancel it")
    shop.press("Cancel")
    expect(shop.cards.first).to_contain_text("Import: cancelled")
    shop.press("Try again")
    shop.site.worker()
    expect(shop.cards.last).to_contain_text("2 created")


def test_the_cards_say_what_is_so_when_the_worker_and_then_the_site_go(shop):
    worker = slow_worker(shop)
    shop.upload(PRODUCTS)
    expect(shop.cards.last).to_contain_text("Stage: check")
    shop.upload(PRODUCTS + b"A3,Jam,4\n")
    expect(shop.cards.first).to_contain_text("imports go one at a time")
    lose(shop, worker)
    expect(shop.cards.last).to_contain_text("Import: interrupted")
    expect(shop.cards.first).to_contain_text("No worker is running")
    shop.server.kill()
    expect(shop.cards.last).to_contain_text("Import: not known")
    shop.press("Cancel")
    expect(shop.page.locator("#notice")).to_contain_text("“Cancel” failed")


def test_many_unfinished_cards_in_several_tabs(shop):
    for number in range(7):
        shop.upload(b"sku\nA%d\n" % number)
    tabs = [shop.page, *(shop.page.context.new_page() for _ in range(2))]
    for tab in tabs:
        tab.goto(shop.url)
    shop.site.app.runs()[-1].cancel()
    for tab in tabs:
        expect(tab.locator("article").last).to_contain_text("Import: cancelled")
        expect(tab.locator("article")).to_have_count(7)
    shop.page.reload()
    expect(shop.cards).to_have_count(7)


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
