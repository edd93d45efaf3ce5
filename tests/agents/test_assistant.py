"""`examples/assistant`, in a real browser."""

import contextlib
import json
import re
import shutil
import sys

import httpx
import pytest

import tenure
from tests.support.shell import ROOT
from tests.support.site import Worker, until
from tests.web.conftest import browser as browser
from tests.web.conftest import page as page

pytest.importorskip("pydantic_ai")

from playwright.sync_api import expect

pytestmark = pytest.mark.slow

PAUSE = "asyncio.sleep(0.2)"
STALL = 'asyncio.sleep(3600 if word == os.environ.get("STALL_AT") else 0)'
REST = "Tell me if there is anything else that I can do for you today. "


@pytest.fixture
def url(site, monkeypatch):
    """Serves a copy whose model can be made to stall, so that a kill is sure to be in time."""
    folder = shutil.copytree(ROOT / "examples/assistant", site.folder / "assistant")
    site.path, site.app = folder / "jobs.py", tenure.App(site.url)
    assert PAUSE in site.path.read_text()
    site.path.write_text(site.path.read_text().replace(PAUSE, STALL))
    monkeypatch.setenv("TENURE_DATABASE_URL", site.url)
    monkeypatch.delenv("ASSISTANT_MODEL", raising=False)
    command = [sys.executable, "-m", "uvicorn", "--port", "0", "web:site"]
    server = Worker(command, site.folder / "site.log", cwd=folder)
    with contextlib.closing(server), contextlib.closing(site.app):
        yield until(lambda: re.search(r"http://\S+", server.log))[0]


def say(page, text):
    page.get_by_label("Message").fill(text)
    page.get_by_role("button", name="Send").click()
    expect(page.locator("#log > p").last).to_have_text(text)


def test_a_kill_in_mid_answer_leaves_one_answer_and_one_order(site, url, page):
    def answers(tab):
        return "".join(tab.locator("#log > span").all_text_contents())

    worker = site.worker(env={"STALL_AT": "anything"})
    page.goto(url)
    say(page, "buy <b>tea</b>")
    expect(page.get_by_role("log")).to_contain_text("Buy <b>tea</b> for €12?")
    assert site.signals("orders.jsonl") == []
    page.get_by_role("button", name="Approve").click()
    expect(page.get_by_role("log")).to_contain_text("Tell me if there is")

    worker.kill()
    page.reload()
    expect(page.get_by_role("log")).to_contain_text("Tell me if there is")
    site.worker()
    expect(page.get_by_role("log")).to_contain_text("today.")
    first = f"I have ordered <b>tea</b>. {REST}"
    assert answers(page) == first

    # The next turn has the same names as the first, and must neither reuse nor withdraw its work.
    say(page, "buy a yacht")
    page.get_by_role("button", name="Refuse", disabled=False).click()
    expect(page.get_by_role("log")).to_contain_text(re.compile(r"denied.*today\."))
    page.reload()
    expect(page.get_by_role("log")).to_contain_text(re.compile(r"denied.*today\."))
    assert answers(page) == f"{first}The tool call was denied. {REST}"
    assert page.locator("#log > p").all_text_contents() == ["buy <b>tea</b>", "buy a yacht"]
    assert [json.loads(line)["item"] for line in site.signals("orders.jsonl")] == ["<b>tea</b>"]

    output = f"{url}/jobs/api/runs/{page.url.partition('#')[2]}/output"
    assert page.request.get(output).status == 200
    assert httpx.get(output, headers={"Cookie": "user=other"}, trust_env=False).status_code == 404
