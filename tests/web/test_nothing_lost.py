"""In a real browser: nothing that a person typed or saw is lost, or is false.

The panel is mounted under a prefix, with the application's own `authenticate` and `authorize`.
"""

from datetime import date, timedelta
from decimal import Decimal
from typing import Annotated

import pytest
from playwright.sync_api import expect
from pydantic import BaseModel, Field

import tenure
from tenure._web import bulk
from tenure._web.auth import tokens
from tests.support.proxy import Proxy
from tests.support.site import until
from tests.web.browsing import (
    PHONE,
    button,
    in_a_browser,
    listed,
    press,
    refreshed,
    unfold,
    visit,
    work_between_refreshes,
)
from tests.web.support import by_cookie

pytestmark = in_a_browser


@pytest.fixture
def tab(plain_page):
    return plain_page


def type_through_a_refresh(page, field, text):
    field.click()
    page.keyboard.type(text[:2], delay=40)
    refreshed(page)
    page.keyboard.type(text[2:], delay=40)
    expect(field).to_have_value(text)
    expect(field).to_be_focused()


def in_doubt(sandbox, jobs):
    return sandbox.run(jobs.charge)


# Refreshes


def test_text_focus_and_open_sections_stay_on_every_live_form(sandbox, jobs, hosted, page):
    visit(page, hosted, "/runs")
    unfold(page, "More filters")
    type_through_a_refresh(page, page.get_by_label("Job"), "sync")
    run = jobs.publish.start()
    type_through_a_refresh(page, page.get_by_label("Owner"), "ana")
    expect(page.get_by_label("Job")).to_have_value("sync")
    assert listed(page) == [run.id]
    visit(page, hosted, "/schedules")
    type_through_a_refresh(page, page.get_by_label("Job"), "sync")
    visit(page, hosted, f"/runs/{run.id}")
    unfold(page, "Cancel…")
    work_between_refreshes(page, sandbox)
    type_through_a_refresh(page, page.get_by_label("Note"), "Late")


def test_updates_go_on_while_rows_are_ticked_and_no_tick_is_lost(sandbox, jobs, hosted, page):
    leaving, staying = jobs.sync.start(1), jobs.sync.using(delay=3600).start(2)
    page.set_viewport_size(PHONE)
    visit(page, hosted, "/runs?status=pending")
    page.get_by_label("Tick every run").check()
    sandbox.work()
    new = jobs.sync.start(3)
    expect(page.get_by_label(new.id)).not_to_be_checked()
    expect(page.locator(f"#run-{leaving.id} .left-list")).to_be_visible()
    expect(page.locator(f"#run-{leaving.id} .badge")).to_be_hidden()
    refreshed(page)
    assert listed(page) == [new.id, staying.id, leaving.id]
    press(page, "The ticked runs…")
    expect(page.locator("h1")).to_have_text("Cancel 1 run?")
    expect(page.locator("#skipped")).to_contain_text(f"1 run already ended{leaving.id}")


def test_a_note_stays_when_the_sign_in_ends_and_is_sent_after_a_new_one(jobs, web, page):
    run = jobs.sync.start(1)
    visit(page, web, f"/runs/{run.id}")
    unfold(page, "Cancel…")
    page.get_by_label("Note").fill("Wrong shop")
    page.context.clear_cookies(name="tenure_token")
    expect(page.locator("#stale")).to_be_visible()
    press(page, "Cancel the run")
    expect(page.locator("#typed")).to_contain_text("Wrong shop")
    token = tokens.create(jobs.app, "olga", operator=True)
    page.context.add_cookies([{"name": "tenure_token", "value": token, "url": web.origin}])
    press(page, "Try again")
    expect(page.locator("#history tr", has_text="Wrong shop")).to_contain_text("cancelled")


# Two clicks, and two operators


def test_a_double_click_on_pause_leaves_it_paused(jobs, hosted, tab):
    jobs.sync.schedule("nightly", cron="0 3 * * *", args={"shop": 7})
    for path, name in (("/queues", "default"), ("/schedules", "nightly")):
        visit(tab, hosted, path)
        posts = []
        tab.on("request", lambda sent, posts=posts: sent.method == "POST" and posts.append(sent))
        button(tab, f"Pause {name}").click(trial=True)
        box = button(tab, f"Pause {name}").bounding_box()
        at = box["x"] + box["width"] - 8, box["y"] + 8
        # The pages' animations stand still, so the second click is soon enough on any machine.
        session = tab.context.new_cdp_session(tab)
        session.send("Animation.enable")
        session.send("Animation.setPlaybackRate", {"playbackRate": 0})
        with tab.expect_navigation():
            tab.mouse.click(*at)
        now = button(tab, f"Unpause {name}").bounding_box()
        assert now["x"] < at[0] < now["x"] + now["width"]
        tab.mouse.click(*at, click_count=1)
        session.send("Animation.setPlaybackRate", {"playbackRate": 1})
        button(tab, f"Unpause {name}").click(trial=True)
        assert len(posts) == 1
        expect(tab.locator(".badge.paused")).to_have_count(1)


def test_a_note_is_kept_when_another_has_cancelled_or_decided_first(sandbox, jobs, hosted, tab):
    stuck, pending = in_doubt(sandbox, jobs), jobs.sync.start(1)
    for run, form, label, other in (
        (pending, "Cancel…", "Cancel the run", lambda: pending.cancel(by="omar")),
        (stuck, "Mark as failed", "Mark as failed", lambda: stuck.recover("cancel", by="omar")),
    ):
        visit(tab, hosted, f"/runs/{run.id}")
        unfold(tab, form)
        tab.locator("details[open]").get_by_label("Note").fill("Wrong shop")
        other()
        press(tab, label)
        expect(tab.get_by_role("alert")).to_contain_text("omar had already")
        expect(tab.locator("#typed")).to_contain_text("Wrong shop")


@pytest.mark.databases("postgres")
@pytest.mark.parametrize("options", [{}, {"authenticate": by_cookie}], ids=["token", "host"])
def test_a_note_is_kept_while_the_database_is_down(site, serve, tab, options):
    with Proxy(site.url) as proxy:
        run, web = site.load("access.py", url=proxy.url).private.start(), serve(**options)
        visit(tab, web, f"/runs/{run.id}")
        unfold(tab, "Cancel…")
        tab.get_by_label("Note").fill("Wrong shop")
        proxy.refuse()
        proxy.cut()
        press(tab, "Cancel the run")
        expect(tab.get_by_role("alert")).to_contain_text("The database is unavailable")
        expect(tab.locator("#typed")).to_contain_text("Wrong shop")
        proxy.resume()
        press(tab, "Try again")
        expect(tab.locator("#history tr", has_text="Wrong shop")).to_contain_text("cancelled")


def test_answers_that_differ_about_an_effect_are_shown_as_a_conflict(sandbox, jobs, hosted, tab):
    run = in_doubt(sandbox, jobs)
    visit(tab, hosted, f"/runs/{run.id}")
    unfold(tab, "Resolve the effect")
    tab.get_by_label("its result").fill('"ch_7"')
    run.resolve("pay", applied=False, by="omar")
    press(tab, "It happened")
    alert = tab.get_by_role("alert")
    expect(alert).to_contain_text("omar has already answered that the effect “pay” did not happen")
    expect(alert).to_contain_text("makes the call a second time")
    expect(tab.locator("#typed")).to_contain_text("ch_7")
    expect(tab.locator("#actions summary")).to_have_text(["Mark as failed…", "Mark as cancelled…"])
    visit(tab, hosted, f"/runs/{run.id}", "omar")
    expect(tab.locator("#disputes")).to_contain_text("olga answered pay: applied")
    expect(tab.locator("#actions summary").first).to_have_text("Resume despite the disagreement…")
    expect(tab.locator("#actions .next")).to_have_count(0)
    visit(tab, hosted, "/bulk?do=resume&scope=all&status=needs_review")
    expect(tab.locator("#skipped")).to_contain_text("1 run with an effect about which people")


# Schedules


def test_the_second_edit_of_a_schedule_is_refused_and_shows_the_first(jobs, hosted, tab):
    jobs.sync.schedule("nightly", cron="0 3 * * *", args={"shop": 7})
    other = tab.context.new_page()
    for page, name in ((tab, "olga"), (other, "omar")):
        visit(page, hosted, "/schedules/edit?id=nightly", name)
    other.get_by_label("shop").fill("8")
    press(other, "Save")
    expect(other.locator("#list")).to_be_visible()
    tab.get_by_label("Cron").fill("0 4 * * *")
    press(tab, "Preview")
    expect(tab.locator("#ticks li").first).to_contain_text("04:00")
    press(tab, "Save")
    expect(tab.get_by_role("alert")).to_contain_text("omar changed this schedule")
    expect(tab.locator("#theirs td")).to_have_text(
        ["cron", "0 3 * * *", "0 4 * * *", "shop", "8", "7"]
    )
    assert jobs.app.get_schedule("nightly").cron == "0 3 * * *"
    tab.get_by_label("shop").fill("8")
    press(tab, "Save")
    expect(tab.locator("#list")).to_contain_text("0 4 * * *")
    assert jobs.app.get_schedule("nightly").start().args() == {"shop": 8}


def test_an_edit_has_every_argument_filled_in_and_drops_none(sandbox, jobs, hosted, tab):
    args = {
        "parcels": 2,
        "day": date(2027, 3, 1),
        "to": jobs.Address(city="Lyon", floor=4),
        "speed": jobs.Speed.FAST,
        "insured": False,
        "value": None,
        "label": "",
        "extras": {"cooling"},
        "weights": [1.5, 2.0],
    }
    jobs.ship.schedule("weekly", cron="0 8 * * 1", args=args)
    visit(tab, hosted, "/schedules/edit?id=weekly")
    for label, text in {"parcels": "2", "day": "2027-03-01", "floor": "4", "speed": "fast"}.items():
        expect(tab.get_by_label(label)).to_have_value(text)
    expect(tab.locator("label:has(:checked[type=checkbox])")).to_have_text(
        ["Send None", "Send empty text", "cooling"]
    )
    weights = tab.get_by_role("textbox", name="weights")
    weights.fill(weights.input_value() + "\n3")
    tab.get_by_label("gift wrap").check()
    press(tab, "Save")
    expect(tab.locator("#list")).to_be_visible()
    jobs.app.get_schedule("weekly").start()
    changed = {"weights": [1.5, 2.0, 3.0], "extras": {"cooling", "gift wrap"}}
    sandbox.assert_started(jobs.ship, **args | changed)


def test_start_now_becomes_the_last_run(sandbox, jobs, hosted, tab):
    jobs.sync.schedule("hourly", cron="0 * * * *", args={"shop": 7})
    for _ in ("with no last run", "after a failed one"):
        visit(tab, hosted, "/schedules")
        press(tab, "Start now hourly")
        expect(tab.locator("#status")).to_have_text("pending")
        started = tab.url
        visit(tab, hosted, "/schedules")
        tab.locator("#schedule-hourly").get_by_role("link", name="pending").click()
        expect(tab).to_have_url(started)
        sandbox.work()


# Many runs at once


@pytest.mark.parametrize("share", [1_000, 1])
def test_only_the_runs_that_were_counted_are_rerun(sandbox, jobs, hosted, tab, monkeypatch, share):
    monkeypatch.setattr(bulk, "MOST_DONE", share)
    jobs.sync.using(delay=60).start(0)
    counted = {sandbox.run(jobs.sync, shop).id for shop in (1, 2)}
    visit(tab, hosted, "/runs?job=sync&until=2999-01-01")
    press(tab, "All that match…")
    expect(tab.locator("h1")).to_have_text("Run 2 runs again?")
    jobs.sync.start(3)
    sandbox.advance(61)
    sandbox.work()
    with tab.expect_navigation():
        press(tab, "Run 2 runs again")
    while button(tab, "Go on").count():
        with tab.expect_navigation():
            press(tab, "Go on")
    expect(tab.locator("h1")).to_have_text("Done for 2 runs")
    sandbox.work()
    tab.reload()
    assert {run.id for run in jobs.app.runs(was_rerun=True)} == counted


def test_a_run_that_comes_to_match_after_the_count_is_left(sandbox, jobs, hosted, tab, monkeypatch):
    monkeypatch.setattr(bulk, "MOST_DONE", 1)
    late = jobs.publish.using(delay=60).start()
    counted = [sandbox.run(jobs.publish) for _ in range(2)]
    visit(tab, hosted, "/runs?status=waiting")
    press(tab, "All that match…")
    expect(tab.locator("h1")).to_have_text("Cancel 2 runs?")
    sandbox.advance(61)
    sandbox.work()
    press(tab, "Cancel 2 runs")
    press(tab, "Go on")
    expect(tab.locator("h1")).to_have_text("Done for 2 runs")
    assert [run.refresh().status for run in (late, *counted)] == ["waiting", *["cancelled"] * 2]


def test_a_confirmation_counts_what_it_will_do_and_the_result_says_why(sandbox, jobs, hosted, tab):
    jobs.refresh.start()
    sandbox.work()
    sandbox.run(jobs.sync.using(tags=["vip"]), 3)
    *_, keyed, taken, plain = (
        sandbox.run(jobs.sync.using(key=key), 4) for key in ("a", "a", None, None)
    )
    visit(tab, hosted, "/runs?status=failed", "omar")
    press(tab, "All that match…")
    reasons = ["1 run outside your permissions", "1 run with a key", "2 runs started by a parent"]
    for reason in reasons:
        expect(tab.locator("#skipped")).to_contain_text(reason)
    taken.rerun()
    press(tab, "Run 3 runs again")
    expect(tab.locator("h1")).to_have_text("Done for 2 runs")
    for reason in [*reasons, f"1 run already rerun{taken.id}"]:
        expect(tab.locator("#skipped")).to_contain_text(reason)
    assert set(listed(tab, "#new-runs")) == {run.refresh().rerun_as for run in (keyed, plain)}


def test_waking_and_resuming_count_only_the_runs_that_they_can_move(sandbox, jobs, hosted, tab):
    jobs.remind.start(), jobs.publish.start()
    sandbox.work()
    in_doubt(sandbox, jobs)
    in_doubt(sandbox, jobs).resolve("pay", applied=True, by="ana")
    jobs.sync.start(1)
    for do, reason in (("wake", "2 runs not delayed"), ("resume", "1 run with an effect in doubt")):
        visit(tab, hosted, f"/bulk?do={do}&scope=all&queue=default")
        expect(tab.locator("#skipped")).to_contain_text(reason)
        press(tab, f"{do.title()} 1 run")
        expect(tab.locator("h1")).to_have_text("Done for 1 run")


def test_failures_with_different_texts_are_apart(sandbox, jobs, hosted, tab):
    @jobs.app.job
    def refuse(ctx, text: str):
        raise tenure.Failure(text)

    texts = ["No stock.", "No card.", "No address."]
    for text in texts:
        sandbox.run(refuse, text)
    visit(tab, hosted, "/failures")
    expect(tab.locator("#groups .badge")).to_have_text(["1 run"] * 3)
    for text in texts:
        expect(tab.locator("#groups")).to_contain_text(text)


# What a run's page says


def test_a_failed_parent_counts_by_outcome_and_a_rerun_child_works_once(sandbox, jobs, hosted, tab):
    packed, broken = [], {7}

    @jobs.app.job
    def pack(ctx, box: int):
        if box in broken:
            raise tenure.Failure("No tape.")
        packed.append(box)

    @jobs.app.job(on_interrupt="resume")
    def move(ctx):
        ctx.map("boxes", pack, [{"box": box} for box in range(30)])

    parent = sandbox.run(move)
    visit(tab, hosted, f"/runs/{parent.id}")
    expect(tab.locator("#outcomes")).to_contain_text(
        f"{len(packed)} of 30 children completed, 1 failed"
    )
    expect(tab.locator("#state")).not_to_contain_text("%")
    expect(tab.locator("#actions .next summary")).to_have_text(["Continue in a new run…"])
    tab.locator("#children tr", has_text="box=7").get_by_role("link", name="pack").click()
    child = tab.url
    broken.clear()
    unfold(tab, "Run again")
    press(tab, "Run again")
    expect(tab.locator("#status")).to_have_text("pending")
    sandbox.work()
    tab.goto(child)
    tab.get_by_role("link", name="Open its parent, to continue that").click()
    unfold(tab, "Continue in a new run")
    press(tab, "Continue")
    expect(tab.locator("#status")).to_have_text("pending")
    sandbox.work()
    tab.reload()
    expect(tab.locator("#status")).to_have_text("completed")
    assert sorted(packed) == list(range(30))


def test_the_history_has_a_signals_value_for_operators_only(sandbox, jobs, hosted, tab):
    run = sandbox.run(jobs.publish.using(owner="ana"))
    visit(tab, hosted, f"/runs/{run.id}")
    unfold(tab, "Send the signal")
    tab.get_by_label("Value").fill("0.10000000000000000001")
    press(tab, "Send the signal")
    expect(tab.locator("p.error")).to_contain_text("would be rounded")
    tab.get_by_label("Value").fill("false")
    press(tab, "Send the signal")
    note = tab.locator("#history tr", has_text="signalled").locator("td").last
    expect(note).to_have_text("The signal “approved”, with the value false")
    visit(tab, hosted, f"/runs/{run.id}", "ana")
    expect(note).to_have_text("The signal “approved”")


def test_a_run_that_strayed_shows_before_and_now_beside_the_decision(sandbox, jobs, hosted, tab):
    run = jobs.checkout.start()
    sandbox.work()
    jobs.PAYING[0] = "pay"
    run.signal("packed")
    sandbox.work()
    visit(tab, hosted, f"/runs/{run.id}")
    expect(tab.locator("#strayed h2")).to_have_text("Now the code asks for the effect 'pay'")
    expect(tab.locator("#strayed tbody tr")).to_contain_text(["effect charge"])
    expect(tab.locator("#strayed + #actions")).to_contain_text("It accepts the difference")


def test_a_draining_worker_is_not_counted_as_able_to_work(site, serve, tab):
    site.load("incident.py").backup.start()
    worker, web = site.worker(), serve(authenticate=by_cookie)
    until(lambda: site.signals("locked"))
    site.sql("UPDATE tenure_workers SET draining = 1")
    visit(tab, web, "/")
    expect(tab.locator("#tiles a", has_text="Workers").locator("b")).to_have_text("0")
    for path, table in (("/", "#jobs"), ("/queues", "main")):
        visit(tab, web, path)
        assert set(tab.locator(f"{table} [data-label=Workers]").all_inner_texts()) == {"0"}
    worker.kill()


# Start forms


class Line(BaseModel):
    sku: str
    price: Decimal = Field(gt=0)


def test_numbers_arrive_exactly_or_are_refused_with_the_place(sandbox, jobs, hosted, tab):
    def invoice(ctx, rate, tip, lines, grace): ...

    tip = Annotated[Decimal, Field(le=5)]
    invoice.__annotations__ = {"rate": float, "tip": tip, "lines": list[Line], "grace": timedelta}
    job = jobs.app.job(invoice)
    visit(tab, hosted, "/start?job=invoice")
    tab.get_by_label("rate").press_sequentially("1,5")
    tab.get_by_label("tip").fill("6")
    tab.get_by_label("lines").fill('[{"sku": "a", "price": 1}, {"sku": "b"}]')
    tab.get_by_label("grace").fill("1h 30m")
    press(tab, "Start")
    expect(tab.locator("p.error")).to_contain_text(
        ["A comma", "at most 5", "Item 2, field “price”"]
    )
    tab.get_by_label("rate").fill("1.5")
    tab.get_by_label("tip").fill("5")
    tab.get_by_label("lines").fill('[{"sku": "a", "price": 1234567890.1234567891}]')
    press(tab, "Start")
    expect(tab.locator("#status")).to_have_text("pending")
    lines = [Line(sku="a", price=Decimal("1234567890.1234567891"))]
    sandbox.assert_started(job, rate=1.5, lines=lines, grace=timedelta(minutes=90))
