"""An operator's work in the panel, in a real browser. What needs no JavaScript is done without."""

import contextlib
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal

import pytest
from playwright.sync_api import expect

import tenure
from tenure._features.monitoring import overview
from tenure._web import bulk
from tests.web.browsing import (
    PHONE,
    backing_up,
    double_click,
    in_a_browser,
    listed,
    press,
    unfold,
    visit,
)
from tests.web.support import Served

pytestmark = in_a_browser


@pytest.fixture
def tab(plain_page):
    return plain_page


def kinds(run):
    return [event.kind for event in run.history()]


def in_review(sandbox, jobs, resolved=True):
    run = sandbox.run(jobs.charge)
    return run.resolve("pay", applied=True, by="ana") if resolved else run


def fill_in_a_delivery(page):
    page.get_by_label("parcels").fill("2")
    page.get_by_label("day").fill("2027-03-01")
    page.get_by_label("city").fill("Lyon")


# Forms that are sent twice


@pytest.mark.parametrize(
    ("form", "label"), [("Run again", "Run again"), ("Continue in a new run", "Continue")]
)
def test_a_double_click_reruns_once(sandbox, jobs, web, tab, form, label):
    run = sandbox.run(jobs.sync, 1)
    visit(tab, web, f"/runs/{run.id}")
    unfold(tab, form)
    double_click(tab, web, label)
    (new, _) = jobs.app.runs()
    assert (new.rerun_of, tab.url) == (run.id, f"{web.url}/runs/{new.id}")


def test_a_double_click_starts_once(jobs, web, tab):
    visit(tab, web, "/start?job=sync")
    tab.get_by_label("shop").fill("7")
    double_click(tab, web, "Start")
    assert [run.args() for run in jobs.app.runs()] == [{"shop": 7}]


def test_double_clicks_resolve_resume_and_cancel_once(sandbox, jobs, web, tab):
    run = in_review(sandbox, jobs, resolved=False)
    visit(tab, web, f"/runs/{run.id}")
    steps = {"Resolve": "It happened", "Resume…": "Resume", "Cancel…": "Cancel the run"}
    for form, label in steps.items():
        unfold(tab, form)
        double_click(tab, web, label)
    assert kinds(run)[-4:] == ["needs_review", "resolved", "recovered", "cancelled"]


def test_double_clicks_signal_and_wake_once(sandbox, jobs, web, tab):
    asked, asleep = jobs.publish.start(), jobs.remind.start()
    sandbox.work()
    for run, form, label in ((asked, "Send the", "Send the signal"), (asleep, "Wake", "Wake it")):
        visit(tab, web, f"/runs/{run.id}")
        unfold(tab, form)
        double_click(tab, web, label)
    assert (kinds(asked).count("signalled"), kinds(asleep).count("woken")) == (1, 1)


def test_double_clicks_rerun_many_once_and_pause_once(sandbox, jobs, web, tab):
    sandbox.run(jobs.sync, 1)
    visit(tab, web, "/failures/group?job=sync&kind=ConnectionError")
    double_click(tab, web, "Run 1 run again")
    sandbox.work()
    visit(tab, web, "/runs?status=failed")
    press(tab, "All that match…")
    double_click(tab, web, "Run 1 run again")
    assert [run.status for run in jobs.app.runs()] == ["pending", "failed", "failed"]
    visit(tab, web, "/queues")
    double_click(tab, web, "Pause default")
    expect(tab.locator(".badge.paused")).to_have_count(1)


def test_a_stale_wake_does_not_cut_the_next_wait_short(sandbox, jobs, web, tab):
    run = jobs.remind.start()
    sandbox.work()
    visit(tab, web, f"/runs/{run.id}")
    run.wake()
    sandbox.work()
    unfold(tab, "Wake")
    press(tab, "Wake it")
    expect(tab.locator("#state")).to_contain_text("'second'")
    assert run.refresh().status == "waiting"


# Typed text, while the page refreshes


def test_a_cancel_note_stays_while_the_run_begins(sandbox, jobs, web, page):
    run = jobs.publish.start()
    visit(page, web, f"/runs/{run.id}")
    unfold(page, "Cancel…")
    page.get_by_label("Note").fill("Wrong file")
    sandbox.work()
    expect(page.locator("#status")).to_have_text("waiting")
    expect(page.get_by_label("Note")).to_be_focused()
    page.keyboard.press("Enter")
    expect(page.locator("#history tr", has_text="Wrong file")).to_contain_text("olga")


def test_an_effects_result_stays_while_the_run_moves_on_and_comes_back(sandbox, jobs, web, page):
    run = in_review(sandbox, jobs, resolved=False)
    visit(page, web, f"/runs/{run.id}")
    unfold(page, "Resolve the effect")
    page.get_by_label("its result").fill('{"id": 7}')
    run.resolve("pay", applied=False, by="ana").recover("resume", by="ana")
    expect(page.get_by_text("The run has moved on").first).to_be_visible()
    expect(page.get_by_label("its result")).to_be_focused()
    sandbox.work()
    expect(page.locator("#timeline")).to_contain_text("Attempt 2")
    expect(page.locator("#status")).to_have_text("needs review")
    expect(page.locator(".outdated")).to_have_count(0)
    press(page, "It happened")
    expect(page.locator("#records")).to_contain_text('"id": 7')


def test_a_note_is_shown_again_when_the_run_has_ended_meanwhile(sandbox, jobs, web, tab):
    run = jobs.sync.start(1)
    visit(tab, web, f"/runs/{run.id}")
    unfold(tab, "Cancel…")
    tab.get_by_label("Note").fill("Wrong shop")
    sandbox.work()
    press(tab, "Cancel the run")
    expect(tab.get_by_role("alert")).to_contain_text("has already ended")
    expect(tab.locator("#typed")).to_contain_text("Wrong shop")


# Review


def test_the_history_names_each_decision(sandbox, jobs, web, tab):
    decisions = {
        "Resume": "resumed",
        "Mark as failed": "marked as failed",
        "Mark as cancelled": "marked as cancelled",
    }
    for label, named in decisions.items():
        visit(tab, web, f"/runs/{in_review(sandbox, jobs).id}")
        unfold(tab, label)
        tab.locator("details[open]").get_by_label("Note").fill("Checked by hand")
        press(tab, label)
        row = tab.locator("#history tr", has_text="Checked by hand")
        expect(row.locator(".badge")).to_have_text(named)


def test_once_the_only_effect_is_resolved_the_page_says_to_resume(sandbox, jobs, web, tab):
    visit(tab, web, f"/runs/{in_review(sandbox, jobs, resolved=False).id}")
    unfold(tab, "Resolve the effect")
    tab.get_by_label("its result").fill("ch_7")
    press(tab, "It happened")
    expect(tab.get_by_label("its result")).to_have_value("ch_7")
    expect(tab.get_by_label("its result")).to_have_accessible_description(
        'Type JSON, such as {"id": 7}, 12, false or "some text" in double quotes.'
    )
    tab.get_by_label("its result").fill('"ch_7"')
    press(tab, "It happened")
    expect(tab.locator("#state")).to_contain_text("every effect is resolved, so resume the run")
    expect(tab.locator("#state")).not_to_contain_text("Someone must check")
    expect(tab.locator("#records")).to_contain_text('"ch_7"')


# Finding runs


def test_tiles_locks_and_workers_lead_to_their_runs(sandbox, jobs, web, tab):
    sandbox.run(jobs.sync, 1)
    jobs.sync.using(deadline=1).start(2)
    sandbox.advance(2)
    sandbox.work()
    with backing_up(sandbox, jobs) as stopping:
        stopping.cancel()
        visit(tab, web, "/")
        tab.get_by_role("link", name="Running 1").click()
        assert listed(tab) == [stopping.id]
        visit(tab, web, "/")
        expect(tab.locator("#tiles .failed b")).to_have_text("2")
        tab.get_by_role("link", name="2 not yet rerun").click()
        expect(tab.locator("#groups .badge")).to_have_text(["1 run", "1 run"])
        visit(tab, web, "/locks")
        tab.locator("tr", has_text="nightly").get_by_role("link").click()
        expect(tab).to_have_url(f"{web.url}/runs/{stopping.id}")


def test_tiles_and_the_table_of_jobs_count_the_runs_that_ended_in_the_period(
    sandbox, jobs, web, tab
):
    quick = jobs.app.job(lambda ctx, shop: None, name="quick")
    for job in (jobs.sync, quick):
        sandbox.run(job, 1)
        job.using(delay=3 * 3600).start(2)
    flush = jobs.app._runtime.database.flush_metrics  # as a worker does, several times a second
    flush()
    sandbox.advance(3 * 3600)
    sandbox.work()
    flush()
    for hours, count in ((1, "1"), (6, "2")):
        visit(tab, web, f"/?hours={hours}")
        for tile, job, column in (
            ("Completed", "quick", "Completed"),
            ("Failed", "sync", "Failed"),
        ):
            expect(tab.locator("#tiles > *", has_text=tile).locator("b")).to_have_text(count)
            row = tab.locator("#jobs tr", has_text=job)
            expect(row.locator(f"[data-label={column}]")).to_have_text(count)
        tab.get_by_role("link", name=f"{count} not yet rerun").click()
        expect(tab.locator("#groups .badge")).to_contain_text(count)


def test_each_link_of_a_tile_lists_the_runs_that_it_counted(sandbox, jobs, web, tab):
    in_review(sandbox, jobs), jobs.refresh.start()
    sandbox.work()
    sandbox.run(jobs.sync, 3).rerun().cancel()
    jobs.sync.using(delay=3600).start(4)
    with backing_up(sandbox, jobs):
        visit(tab, web, "/")
        links = tab.locator("#tiles a:not([href$=workers])").evaluate_all(
            "all => all.map(a => [a.href, parseInt((a.querySelector('b') ?? a).innerText)])"
        )
        assert [count for _, count in links] == [1, 1, 2, 1, 2]
        for address, count in links[:-1]:
            tab.goto(address)
            assert len(listed(tab)) == count
    tab.goto(links[-1][0])
    expect(tab.locator("#groups .badge")).to_have_text(["2 runs"])


def test_a_mistyped_reason_is_refused_at_its_field(jobs, web, tab):
    visit(tab, web, "/runs?reason=eror")
    expect(tab.get_by_label("Reason")).to_have_value("eror")
    expect(tab.locator("#filters")).to_contain_text("Type one of error, failure")


def test_search_trims_and_finds_by_each_filter(sandbox, jobs, web, tab):
    failed = sandbox.run(jobs.sync, 1)
    sandbox.advance(3600)
    tagged = jobs.sync.using(tags=["eu"], queue="bulk").start(2)
    between = f"{tagged.created_at - timedelta(minutes=30):%Y-%m-%dT%H:%M}"
    for label, text, run in (
        ("Tag", " eu ", tagged),
        ("Queue", "bulk ", tagged),
        ("Reason", " error", failed),
        ("Created from", between, tagged),
        ("Created before", between, failed),
    ):
        visit(tab, web, "/runs")
        unfold(tab, "More filters")
        tab.get_by_label(label).fill(text)
        press(tab, "Search")
        expect(tab.get_by_label(label)).to_have_value(text.strip())
        assert listed(tab) == [run.id]
    tab.get_by_label("Run id").fill("123")
    press(tab, "Search")
    expect(tab.get_by_text("No run has this id")).to_be_visible()
    tab.get_by_label("Run id").fill(f" {tagged.id} ")
    press(tab, "Search")
    expect(tab).to_have_url(f"{web.url}/runs/{tagged.id}")


def test_a_link_finds_a_key_that_ends_in_a_space(jobs, web, tab):
    run, _ = (jobs.sync.using(key=key).start(1) for key in ("a ", "a"))
    visit(tab, web, f"/runs/{run.id}")
    tab.get_by_role("link", name="a", exact=True).click()
    assert listed(tab) == [run.id]


# Failures, and many runs at once


def test_only_those_who_may_see_a_trace_see_a_cause(sandbox, jobs, web):
    run = sandbox.run(jobs.sync.using(owner="ana"), 1)
    with contextlib.ExitStack() as stack:
        ruled = Served(stack, jobs.app, authorize=lambda access: access.action != "diagnostics")
        for path in ("/runs", f"/runs/{run.id}", "/", "/failures"):
            assert "supplier.example" in web.olga.get(path).text
            for client in (web.ana, ruled.olga):
                assert "ConnectionError" not in client.get(path).text


def test_one_text_of_a_failure_is_rerun_without_the_others(sandbox, jobs, web, tab):
    @jobs.app.job
    def refuse(ctx, text: str):
        raise tenure.Failure(text)

    first, *_ = [sandbox.run(refuse, text) for text in ("No stock.", "No card.", "No stock.")]
    visit(tab, web, f"/runs/{first.id}")
    tab.get_by_role("link", name="Runs that failed in the same way").click()
    press(tab, "Run 2 runs again")
    expect(tab.locator("h1")).to_have_text("Done for 2 runs")
    assert [run.args() for run in jobs.app.runs(status="pending")] == [{"text": "No stock."}] * 2


def test_a_group_larger_than_one_share_is_rerun_whole(sandbox, jobs, web, tab, monkeypatch):
    monkeypatch.setattr(bulk, "MOST_DONE", 2)
    for shop in range(3):
        sandbox.run(jobs.sync, shop)
    visit(tab, web, "/failures/group?job=sync&kind=ConnectionError&hours=0")
    press(tab, "Continue 3 runs")
    expect(tab.locator("h1")).to_have_text("Done for 2 runs so far")
    press(tab, "Go on")
    expect(tab.locator("h1")).to_have_text("Done for 3 runs")
    assert len(jobs.app.runs(status="pending")) == 3


def test_from_the_overview_to_a_cause_to_rerunning_its_group(sandbox, jobs, web, tab):
    other, *refused = (sandbox.run(jobs.sync, shop) for shop in (100, 1, 2, 3))
    visit(tab, web, f"/runs/{refused[0].id}")
    cause = "ConnectionError: https://ana:***@supplier.example/ refused the connection"
    expect(tab.locator("#state > :first-child")).to_have_text(cause)
    tab.get_by_role("link", name="Overview").click()
    group = tab.locator("#attention li", has_text=cause)
    expect(group).to_contain_text("3 runs failed")
    group.get_by_role("link").click()
    later = sandbox.run(jobs.sync, 4)
    press(tab, "Run 3 runs again")
    expect(tab.locator("h1")).to_have_text("Done for 3 runs")
    assert {run.id for run in jobs.app.runs(was_rerun=True)} == {run.id for run in refused}
    assert (other.refresh().rerun_as, later.refresh().rerun_as) == (None, None)
    tab.get_by_role("link", name="Back to the list").click()
    expect(tab.locator("#groups .badge")).to_have_text(["1 run", "1 run"])


def test_the_ticked_runs_are_counted_and_rerun_and_then_marked(sandbox, jobs, web, tab):
    first, _, third = (sandbox.run(jobs.sync, shop) for shop in (1, 2, 3))
    pending = jobs.sync.start(4)
    visit(tab, web, "/runs")
    press(tab, "The ticked runs…")
    expect(tab.get_by_role("alert")).to_contain_text("Tick the runs to act on")
    for run in (first, third, pending):
        tab.get_by_label(run.id).check()
    press(tab, "The ticked runs…")
    expect(tab.locator("h1")).to_have_text("Run 2 runs again?")
    assert jobs.app.runs(was_rerun=True) == []
    press(tab, "Run 2 runs again")
    tab.get_by_role("link", name="Back to the list").click()
    expect(tab.locator(".badge.rerun")).to_have_count(2)
    tab.locator(f"#run-{first.id}").get_by_role("link", name="rerun").click()
    expect(tab).to_have_url(f"{web.url}/runs/{first.refresh().rerun_as}")


def test_all_that_match_are_done_in_shares_but_no_later_run(jobs, web, page, monkeypatch):
    monkeypatch.setattr(bulk, "MOST_DONE", 2)
    runs = jobs.sync.start_many({"shop": shop} for shop in range(5))
    other = jobs.charge.start()
    visit(page, web, "/runs?job=sync")
    page.get_by_label("Tick every run").check()
    expect(page.locator("[name=run]:checked")).to_have_count(5)
    page.get_by_label("Action").select_option("Cancel")
    press(page, "All that match…")
    page.get_by_label("Note").fill("Supplier is down")
    later = jobs.sync.start(9)
    press(page, "Cancel 5 runs")
    expect(page.locator("h1")).to_have_text("Done for 5 runs")
    assert {run.history()[-1].note for run in runs} == {"Supplier is down"}
    assert {run.id for run in jobs.app.runs(status="pending")} == {other.id, later.id}


def test_runs_beyond_one_count_have_a_count_of_their_own(jobs, web, tab, monkeypatch):
    monkeypatch.setattr(overview, "COUNT_CAP", 3)
    jobs.sync.start_many({"shop": shop} for shop in range(5))
    visit(tab, web, "/bulk?job=sync&do=cancel&scope=all")
    press(tab, "Cancel 3 runs")
    expect(tab.locator("h1")).to_have_text("Done for 3 runs")
    assert len(jobs.app.runs(status="pending")) == 2
    tab.get_by_role("link", name="Count the next runs").click()
    press(tab, "Cancel 2 runs")
    expect(tab.locator("h1")).to_have_text("Done for 2 runs")
    expect(tab.get_by_role("link", name="Count the next runs")).to_have_count(0)


def test_a_phone_ticks_all_without_javascript(jobs, web, tab):
    shown = jobs.sync.start_many({"shop": shop} for shop in range(2))
    tab.set_viewport_size(PHONE)
    visit(tab, web, "/runs?status=pending")
    tab.get_by_label("Tick every run").check()
    later = jobs.sync.start(9)
    press(tab, "The ticked runs…")
    press(tab, "Cancel 2 runs")
    expect(tab.locator("h1")).to_have_text("Done for 2 runs")
    assert [run.refresh().status for run in (*shown, later)] == ["cancelled"] * 2 + ["pending"]


# Trees


def test_from_a_parent_to_its_children_and_a_signal_and_back(sandbox, jobs, web, tab):
    parent = jobs.refresh.start()
    sandbox.work()
    visit(tab, web, f"/runs/{parent.id}")
    expect(tab.locator("#state")).to_contain_text("Waiting for its child 'publish'")
    expect(tab.locator("#children .chips a")).to_have_text(["2 failed", "1 waiting", "all"])
    tab.get_by_role("link", name="1 waiting").click()
    tab.get_by_role("link", name="publish").click()
    expect(tab.locator("#state")).to_contain_text("Waiting for the signal 'approved'")
    unfold(tab, "Send the signal")
    tab.get_by_label("Value").fill('{"by": "Ana"}')
    press(tab, "Send the signal")
    expect(tab.locator("#status")).to_have_text("pending")
    sandbox.work()
    tab.locator("#parent").get_by_role("link", name="refresh").click()
    expect(tab.locator("#status")).to_have_text("completed")
    assert parent.children(status="completed")[0].result() == {"by": "Ana"}


def test_a_run_in_line_leads_to_the_holder_of_its_key(jobs, web, tab):
    holder, behind = (jobs.sync.using(key="a", if_running="queue").start(shop) for shop in (1, 2))
    visit(tab, web, f"/runs/{behind.id}")
    tab.locator("#holder").get_by_role("link").click()
    expect(tab).to_have_url(f"{web.url}/runs/{holder.id}")


# Schedules


def test_a_schedule_is_previewed_created_started_paused_and_deleted(sandbox, jobs, web, tab):
    visit(tab, web, "/schedules")
    tab.get_by_role("link", name="New schedule").click()
    tab.get_by_role("link", name="sync").click()
    tab.get_by_label("Name").fill("nightly")
    tab.get_by_label("Cron").fill("61 3 * * *")
    tab.get_by_label("Time zone").fill("Tokyo")
    press(tab, "Save")
    expect(tab.locator("p.error")).to_contain_text(["such as 0 3", "Europe/Madrid", "whole number"])
    tab.get_by_label("Cron").fill("15 3 * * *")
    tab.get_by_label("Time zone").fill("Asia/Tokyo")
    tab.get_by_label("shop").fill("7")
    press(tab, "Preview")
    expect(tab.locator("#ticks li")).to_contain_text(["03:15 JST"] * 5)
    assert jobs.app.schedules() == []
    double_click(tab, web, "Save")
    (saved,) = jobs.app.schedules()
    assert (saved.id, saved.cron, saved.timezone) == ("nightly", "15 3 * * *", "Asia/Tokyo")
    double_click(tab, web, "Start now nightly")
    assert sandbox.started(jobs.sync) == [{"shop": 7}]
    visit(tab, web, "/schedules")
    double_click(tab, web, "Pause nightly")
    assert jobs.app.get_schedule("nightly").paused
    tab.get_by_role("link", name="Edit nightly").click()
    unfold(tab, "Delete")
    double_click(tab, web, "Delete the schedule")
    assert jobs.app.schedules() == []


def test_an_edit_keeps_what_it_leaves_alone_and_a_new_one_replaces_none(sandbox, jobs, web, tab):
    args = {"parcels": 2, "day": date(2027, 3, 1), "to": jobs.Address(city="Lyon", floor=4)}
    jobs.ship.using(owner="ana", tags=["eu"]).schedule("weekly", cron="0 8 * * 1", args=args)
    visit(tab, web, "/schedules/edit?id=weekly")
    expect(tab.locator("#ticks li")).to_contain_text(["08:00 UTC"] * 5)
    tab.get_by_label("Cron").fill("0 9 * * 1")
    tab.get_by_label("city").fill("Nice")
    press(tab, "Save")
    expect(tab.locator("#list")).to_contain_text("0 9 * * 1")
    visit(tab, web, "/schedules/edit?job=charge")
    tab.get_by_label("Name").fill("weekly")
    tab.get_by_label("Cron").fill("0 9 * * 1")
    press(tab, "Save")
    expect(tab.locator("p.error")).to_contain_text("has this name already")
    run = jobs.app.get_schedule("weekly").start()
    assert (run.owner, run.tags) == ("ana", ("eu",))
    sandbox.assert_started(jobs.ship, **args | {"to": jobs.Address(city="Nice", floor=4)})


def test_a_schedule_that_keeps_failing_needs_attention(sandbox, jobs, web, tab):
    jobs.sync.schedule("hourly", cron="0 * * * *", args={"shop": 7})
    for _ in range(3):
        sandbox.advance(3600)
        sandbox.work()
    visit(tab, web, "/")
    tab.locator("#attention li", has_text="hourly keeps failing").get_by_role("link").click()
    expect(tab.locator("#schedule-hourly")).to_contain_text("3 runs in a row failed")
    tab.get_by_role("link", name="failed", exact=True).click()
    expect(tab.locator("#cause")).to_contain_text("ConnectionError")


# Start forms


def test_each_type_has_its_control_and_arrives_as_typed(sandbox, jobs, web, tab):
    visit(tab, web, "/start")
    tab.get_by_role("link", name="ship").click()
    for shown in ("How many parcels there are.", 'Default: "Fragile"', "0 is the ground floor."):
        expect(tab.get_by_text(shown)).to_be_visible()
    fill_in_a_delivery(tab)
    tab.get_by_label("speed").select_option(label="FAST")
    tab.get_by_role("switch", name="insured").uncheck()
    tab.locator(".field", has_text="value").get_by_label("Send None").check()
    tab.locator(".field", has_text="label").get_by_label("Send empty text").check()
    tab.get_by_label("cooling").check()
    tab.get_by_role("textbox", name="weights").fill("1.5\n2\n")
    tab.get_by_label("pickup").fill("2027-03-01 9:30 am")
    press(tab, "Start")
    expect(tab.locator("#status")).to_have_text("pending")
    assert sandbox.started(jobs.ship) == [
        {
            "parcels": 2,
            "day": date(2027, 3, 1),
            "to": jobs.Address(city="Lyon"),
            "speed": jobs.Speed.FAST,
            "insured": False,
            "value": None,
            "label": "",
            "extras": {"cooling"},
            "weights": [1.5, 2.0],
            "pickup": datetime(2027, 3, 1, 9, 30, tzinfo=UTC),
        }
    ]


def test_wrong_values_come_back_in_the_form_each_with_what_to_type(sandbox, jobs, web, page):
    visit(page, web, "/start?job=ship")
    # A date's control would not let one type such a value, but an old browser's text field does.
    page.evaluate("document.querySelector('[type=date]').type = 'text'")
    typed = {"parcels": "true", "day": "0", "city": "Lyon", "floor": "-1"}
    for label, text in typed.items():
        page.get_by_label(label).fill(text)
    page.get_by_role("textbox", name="value").fill("12.345")
    page.get_by_label("cooling").check()
    press(page, "Start")
    expect(page.locator("p.error")).to_have_text(
        [
            "Type a whole number (at least 1, at most 99).",
            "Type a date, such as 2027-03-01.",
            "Type a whole number (at least 0).",
        ]
    )
    for label, text in typed.items():
        expect(page.get_by_label(label)).to_have_value(text)
    expect(page.get_by_label("parcels")).to_be_focused()
    expect(page.get_by_role("link", name="Workers")).to_be_visible()
    assert jobs.app.runs() == []
    fill_in_a_delivery(page)
    page.get_by_label("floor").fill("3")
    press(page, "Start")
    expect(page.locator("#status")).to_have_text("pending")
    sandbox.assert_started(jobs.ship, value=Decimal("12.345"), extras={"cooling"}, insured=True)
