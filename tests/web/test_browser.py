"""The panel as a whole, in a real browser: beside real workers, and page by page."""

import re
from urllib.parse import unquote, urlencode

from axe_playwright_python.sync_playwright import Axe
from playwright.sync_api import expect

from tests.web.browsing import PHONE, backing_up, in_a_browser, listed, press, unfold, visit

pytestmark = in_a_browser

NASTY = '=1+1"><img id=injected src=x>\r\nX-Injected: \x1b[31m{{7*7}}/é'


SECTIONS = {
    "order": ("messages", "output", "undos"),
    "failed": ("erase", "diagnostics"),
    "limits": ("held-1",),
}
"""By page, the sections that must be there for the check of every page to cover them."""


def sign_in(page, web, name, path):
    page.goto(web.url + path)
    page.get_by_label("Token").fill(web.tokens[name])
    page.keyboard.press("Enter")
    page.wait_for_url(web.url + path)


def test_start_watch_cancel_and_recover(site, serve, page):
    jobs = site.load("browser_import.py", lease=5)
    web = serve(expose=["load"])
    sign_in(page, web, "ana", "/start")
    page.get_by_label("name").fill("first")
    press(page, "Start")
    status = page.locator("#status")
    expect(page.locator("#state")).to_contain_text("No worker is running.")
    page.get_by_text("Cancel…").press("Enter")
    page.get_by_label("Note").fill("Wrong file")
    worker = site.worker()
    expect(page.locator("#state")).to_contain_text("2 of 4 (50%)")
    expect(page.get_by_label("Note")).to_be_focused()
    expect(page.locator("#actions")).to_contain_text("It will not")
    press(page, "Cancel the run")
    expect(status).to_have_text("cancelled")
    expect(page.locator("#history tr", has_text="Wrong file")).to_contain_text("ana")
    press(page, "Sign out")

    run = jobs.load.start(name="second")
    sign_in(page, web, "olga", f"/runs/{run.id}")
    expect(page.locator("#state")).to_contain_text("2 of 4")
    expect(page.locator("#diagnostics")).to_contain_text("At row 2")
    page.get_by_role("link", name="Workers").click()
    page.get_by_role("link", name="1 run").click()
    assert listed(page) == [run.id]
    page.get_by_role("link", name="load").click()
    worker.kill()
    expect(status).to_contain_text("lost")
    assert 'tenure_lost_runs{job_name="load"} 1.0' in web.olga.get("/metrics").text
    site.worker()
    expect(status).to_have_text("needs review")
    page.get_by_role("link", name="Overview").click()
    page.locator("#attention").get_by_role("link", name="Review").click()
    site.release("second")
    page.get_by_text("Resume…").click()
    press(page, "Resume")
    expect(status).to_have_text("completed")
    expect(page.locator("#history tr", has_text="resumed")).to_contain_text("olga")
    expect(page.locator("#timeline")).to_contain_text("Attempt 2")
    assert run.refresh().counts == {"imported": 4}


def test_users_text_stays_text(site, serve, page):
    jobs = site.load("browser_review.py")
    web = serve()
    run = jobs.echo.using(owner=NASTY, queue=NASTY).start(text=NASTY)
    site.worker()
    assert run.wait(60).status == "needs_review"
    sign_in(page, web, "olga", f"/runs/{run.id}")
    page.get_by_text("Resolve the effect").click()
    press(page, "It happened")
    page.get_by_text("Resume…").click()
    press(page, "Resume")
    expect(page.locator("#status")).to_have_text("failed")
    for part in ("state", "timeline", "records", "history", "result", "arguments"):
        expect(page.locator(f"#{part}")).to_contain_text("<img id=injected src=x>")
    link = page.get_by_role("link", name="Download").get_attribute("href")
    file = web.olga.get(web.origin + link)
    assert file.content == b"<p>content</p>" and "x-injected" not in file.headers
    assert file.headers["content-type"] == "application/octet-stream"
    name = re.fullmatch(
        r"attachment; filename=\"[\w. -]+\"; filename\*=UTF-8''([\w%.-]+)",
        file.headers["content-disposition"],
    )
    assert unquote(name[1]).isprintable()
    site.app.pause(NASTY)
    page.set_viewport_size(PHONE)
    for path in (f"/runs/{run.id}", "/", "/runs", "/failures", "/queues"):
        page.goto(web.url + path)
        assert "<img id=injected" in page.inner_text("main")
        assert page.locator("#injected").count() == 0
        assert page.evaluate("document.documentElement.scrollWidth") <= 375
    page.get_by_role("button", name="Unpause").click()
    expect(page.locator(".badge.paused")).to_have_count(0)
    assert web.olga.get(f"/api/runs/{run.id}/events").text.count("\n") == 3
    shown = site.cli("show", run.id, "--diagnostics").stdout
    assert "injected" in shown and "\x1b" not in shown and "\nX-Injected: \x1b" not in shown


def an_order(sandbox, jobs):
    """A run with output and undos, which waits for a message and is of a job with a limit."""
    per_shop = jobs.app.limit("per shop", rate="2/hour", per="{shop}")

    @jobs.app.job(on_interrupt="resume", limits=[per_shop])
    def order(ctx, shop: str):
        ctx.step("greet", lambda: ctx.emit(NASTY))
        ctx.step("slow down", lambda: ctx.pause_limit(per_shop, 3000))
        ctx.effect("charge", lambda key: 7, undo=lambda key, result: None)
        ctx.emit({"heard": ctx.receive("question")})
        ctx.wait_for("packed")

    return sandbox.run(order, NASTY)


def test_an_operator_sends_messages_has_a_run_undone_and_erases_it(sandbox, jobs, hosted, page):
    run = an_order(sandbox, jobs)
    visit(page, hosted, f"/runs/{run.id}")
    expect(page.locator("#undos .badge")).to_have_text("not needed yet")
    for count, text in enumerate(("Where?", "When?"), 1):
        unfold(page, "Send a message")
        page.get_by_label("Value").fill(f'"{text}"')
        press(page, "Send the message")
        expect(page.locator("#messages tbody tr")).to_have_count(count)
    sandbox.work()
    expect(page.locator("#output")).to_contain_text('{"heard": "Where?"}')
    expect(page.locator("#messages tbody tr")).to_contain_text(["When?"])
    unfold(page, "Cancel…")
    press(page, "Cancel the run")
    expect(page.locator("#undos .badge")).to_have_text("owed")
    sandbox.advance(3600)
    sandbox.work()
    expect(page.locator("#undos .badge")).to_have_text("undone")
    unfold(page, "Erase…")
    press(page, "Erase for good")
    expect(page.locator("#no-runs")).to_be_visible()


def every_page(sandbox, jobs, web, page):
    """Opens each page in turn, during an incident, with all its forms unfolded. Yields its name."""
    jobs.sync.using(owner=NASTY).schedule(NASTY, cron="0 * * * *", args={"shop": 100})
    for _ in range(3):
        sandbox.advance(3600)
        sandbox.work()
    parent, asking = jobs.refresh.start(), jobs.publish.using(tags=[NASTY]).start(NASTY)
    sandbox.work()
    doubtful, failed = sandbox.run(jobs.charge), sandbox.run(jobs.sync.using(queue=NASTY), 3)
    sandbox.run(jobs.sync, 4).rerun().cancel()
    strayed = sandbox.run(jobs.checkout)
    jobs.PAYING[0] = "pay"
    strayed.signal("packed")
    sandbox.work()
    order = an_order(sandbox, jobs)
    for _ in range(2):
        order.send(NASTY)
    sandbox.work()
    holder, behind = (
        jobs.sync.using(key="a", if_running="queue", delay=60).start(n) for n in (1, 2)
    )
    paths = {
        "overview": "/",
        "failures": "/failures",
        "group": "/failures/group?job=sync&kind=ConnectionError",
        "runs": "/runs",
        "confirm": "/bulk?" + urlencode({"do": "cancel", "scope": "all", "tag": NASTY}),
        "failed": f"/runs/{failed.id}",
        "review": f"/runs/{doubtful.id}",
        "parent": f"/runs/{parent.id}",
        "signal": f"/runs/{asking.id}",
        "strayed": f"/runs/{strayed.id}",
        "order": f"/runs/{order.id}",
        "holder": f"/runs/{holder.id}",
        "in line": f"/runs/{behind.id}",
        "skipping": "/bulk?do=rerun&scope=all&status=failed",
        "queues": "/queues",
        "workers": "/workers",
        "limits": "/limits",
        "locks": "/locks",
        "schedules": "/schedules",
        "schedule": "/schedules/edit?" + urlencode({"id": NASTY}),
        "jobs": "/start",
        "missing": "/runs/0",
        "sign-in": "/sign-in",
        "start": "/start?job=ship",
    }
    with backing_up(sandbox, jobs):
        jobs.app.jobs["order"].start_many([{"shop": NASTY}] * 2)  # Their limit is paused.
        for name, path in paths.items():
            visit(page, web, path)
            page.evaluate("document.querySelectorAll('details').forEach(d => d.open = true)")
            assert [id for id in SECTIONS.get(name, ()) if not page.locator(f"#{id}").count()] == []
            yield name
    with page.expect_navigation():
        press(page, "Start")
    yield "refused"
    visit(page, web, paths["skipping"])
    with page.expect_navigation():
        page.locator("main form button").press("Enter")
    yield "done"


# Whatever cannot be reached on a phone, or is too small for a finger.
OUT_OF_REACH = """() => [...document.querySelectorAll(
  'button, .button, summary, select, input:not([type=checkbox]), nav a, label.check')]
  .filter(each => {
    const box = each.getBoundingClientRect();
    return box.width && (box.height < 44 || box.left < 0 || box.right > innerWidth);
  }).map(each => each.outerHTML.slice(0, 80))"""


def test_every_page_is_accessible_fits_a_phone_and_keeps_text_text(sandbox, jobs, web, page):
    faults = []

    def serious(**options):
        options["resultTypes"] = ["violations"]
        found = page.evaluate("options => axe.run(options)", options)
        return [
            (violation["id"], node["html"][:100])
            for violation in found["violations"]
            for node in violation["nodes"]
            if violation["impact"] in ("serious", "critical")
        ]

    # A hidden page is not refreshed, so it stays as it is while it is checked.
    page.add_init_script("Object.defineProperty(document, 'hidden', { value: true })")
    desktop = page.viewport_size
    for name in every_page(sandbox, jobs, web, page):
        page.evaluate(Axe().axe_script)
        found = serious()
        page.emulate_media(color_scheme="dark")
        found += serious(runOnly=["color-contrast", "link-in-text-block"])
        page.set_viewport_size(PHONE)
        found += page.evaluate(OUT_OF_REACH)
        if page.evaluate("document.documentElement.scrollWidth") > PHONE["width"]:
            found.append("wider than a phone")
        if page.locator("#injected").count():
            found.append("a user's text became an element")
        times = page.locator("#history time").all_inner_texts()
        found += [f"{time} has no zone" for time in times if not time.endswith("UTC")]
        faults += [(name, fault) for fault in found]
        page.emulate_media(color_scheme="light")
        page.set_viewport_size(desktop)
    assert faults == []
