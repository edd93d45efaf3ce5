"""What the panel's browser tests share. Their runs are made in a sandbox, with no worker."""

import asyncio
import contextlib
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support.site import PATIENCE, until

in_a_browser = [pytest.mark.databases("sqlite", "postgres"), pytest.mark.slow]

PHONE = {"width": 375, "height": 700}


def visit(page, web, path, name="olga"):
    cookie = ("user", name) if web.hosted else ("tenure_token", web.tokens[name])
    page.context.add_cookies([{"name": cookie[0], "value": cookie[1], "url": web.origin}])
    page.goto(web.url + path)


def button(page, label):
    return page.get_by_role("button", name=label, exact=True)


def press(page, label):
    """By the keyboard, since a button that has just appeared ignores the pointer for a moment."""
    button(page, label).press("Enter")


def unfold(page, label):
    page.locator("summary", has_text=label).click()


def refreshed(page):
    """Waits until a refresh that began after this call has been applied."""
    for _ in range(2):
        page.wait_for_event("request", lambda request: request.resource_type == "fetch")


def work_between_refreshes(page, sandbox):
    """A sandbox has no worker that beats. A refresh that met its running run would call it lost."""
    held = []
    page.route(page.url, lambda route: held.append(route), times=1)
    until(lambda: page.evaluate("null") or held)  # Handlers are called only during a page's calls.
    sandbox.work()
    held[0].continue_()


def listed(page, within="main"):
    """The ids of the runs in a table, from the top."""
    page.wait_for_load_state()
    rows = page.locator(f"{within} tr[id^=run-]")
    return [id.removeprefix("run-") for id in rows.evaluate_all("rows => rows.map(r => r.id)")]


@contextlib.contextmanager
def backing_up(sandbox, jobs):
    """A run that is running, and holds a lock, until the block ends."""
    run = jobs.backup.start()
    with ThreadPoolExecutor(1) as thread:
        working = thread.submit(sandbox.work)
        try:
            until(lambda: sandbox.signals("locked"))
            yield run
        finally:
            sandbox.release("backed up")
        working.result()


class SlowAnswers:
    """Holds back the answer to the first POST, as a slow network does, until a second has come."""

    def __init__(self, app):
        self._app = app
        self.first_done = threading.Event()
        self.second_came = threading.Event()

    async def __call__(self, scope, receive, send):
        if scope["method"] != "POST":
            return await self._app(scope, receive, send)
        if self.first_done.is_set():
            self.second_came.set()

        async def sending(message):
            self.first_done.set()
            await asyncio.to_thread(self.second_came.wait, PATIENCE)
            await send(message)

        return await self._app(scope, receive, sending)


def double_click(page, web, label):
    """The second click comes when the first has had its effect, and its answer is on the way."""
    page.wait_for_load_state()
    slow = web.asgi.middleware_stack = SlowAnswers(web.asgi.middleware_stack)
    button(page, label).click(trial=True)
    box = button(page, label).bounding_box()
    mouse = page.context.new_cdp_session(page)

    def click():
        at = {"x": box["x"] + 5, "y": box["y"] + 5, "button": "left", "clickCount": 1}
        for kind in ("mousePressed", "mouseReleased"):
            mouse.send("Input.dispatchMouseEvent", {"type": kind, **at})

    with page.expect_event("load"):
        click()
        assert slow.first_done.wait(PATIENCE)
        click()
        assert slow.second_came.wait(PATIENCE)
    assert page.get_by_role("alert").all_inner_texts() == []
