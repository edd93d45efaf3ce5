"""A run's records in Python, on the command line, over HTTP and on the run's page."""

import contextlib
import html
import json
import re
from datetime import timedelta
from decimal import Decimal

import pytest
import sqlalchemy as sa

import tenure
from tenure._db import schema
from tenure._web.panel import formats, run_page


def declined():
    raise PermissionError("https://ana:hunter22@bank.example/ said no")


@pytest.fixture
def checkout(sandbox, jobs):
    """A run that has made a record of each kind, and waits for a signal."""
    pack = jobs.app.job(lambda ctx, box: box, name="pack")

    @jobs.app.job(on_interrupt="resume")
    def order(ctx):
        ctx.step("price", lambda: Decimal("9.90"))
        with contextlib.suppress(PermissionError):
            ctx.step("card", declined)
        ctx.effect("pay", lambda key: {"id": 7})
        for batch in ctx.batches("lines", [1, 2, 3], size=2):
            with batch.transaction():
                pass
        ctx.patched("gift wrap")
        ctx.call("first box", pack, 1)
        ctx.map("boxes", pack, [{"box": 2}, {"box": 3}])
        ctx.wait_until("cool", timedelta(seconds=0))
        ctx.wait_for("shipped")

    run = order.using(owner="ana").start()
    sandbox.work()
    return run.refresh()


def stepping(sandbox, jobs, steps):
    job = jobs.app.job(lambda ctx: [ctx.step(f"s{n}", int) for n in range(steps)], name="steps")
    return sandbox.run(job)


def names_on(page):
    return re.findall(r'<bdi class="strong text">(s\d+)</bdi>', page.text)


def follow(client, page, label):
    (link,) = re.findall(rf'href="([^"]+)">{label}</a>', page.text)
    return client.get(str(page.url.join(html.unescape(link))))


def test_each_kind_of_record_has_its_state_and_its_value_or_error(checkout):
    found = [record for record in checkout.records() if record.kind != "join"]
    assert [(r.kind, r.name, r.state, r.error or r.value) for r in found] == [
        ("step", "price", "done", "9.90"),
        ("step", "card", "raised", "PermissionError: https://ana:***@bank.example/ said no"),
        ("effect", "pay", "applied", {"id": 7}),
        ("loop", "lines", "done", {"done": 3}),
        ("patch", "gift wrap", "done", True),
        ("child", "first box", "completed", 1),
        ("map", "boxes", "done", {"job": "pack", "children": 2}),
        ("time", "cool", "done", None),
        ("signal", "shipped", "open", None),
    ]
    assert found[2].key == checkout.effects()[0].key
    assert found[5].child == checkout.children()[-1].id


@pytest.mark.contract
def test_pages_follow_one_another_also_through_records_of_an_older_format(sandbox, jobs):
    run, table = stepping(sandbox, jobs, 7), schema.records
    # Older records have only a time, which several may share.
    older = sa.update(table).where(table.c.name.in_(["s0", "s1", "s2"])).values(ordinal=None, at=0)
    jobs.app._runtime.database.write(lambda db: db.change(older))
    pages = [run.records(limit=2)]
    while pages[-1]:
        pages.append(run.records(limit=2, after=pages[-1][-1]))
    names = [record.name for page in pages for record in page]
    assert (sorted(names[:3]), names[3:]) == (["s0", "s1", "s2"], ["s3", "s4", "s5", "s6"])
    with pytest.raises(tenure.InvalidArguments, match="a record's `cursor`"):
        run.records(after="s3")


def test_records_expire_with_the_result(sandbox, jobs, web):
    run = stepping(sandbox, jobs, 1)
    sandbox.advance(8 * 86400)
    assert web.olga.get(f"/api/runs/{run.id}/records").status_code == 410
    page = web.olga.get(f"/runs/{run.id}")
    assert "have expired" in page.text and names_on(page) == []


def test_only_operators_get_records_over_http_and_link_names_the_next_page(checkout, web):
    path = f"/api/runs/{checkout.id}/records"
    assert [client.get(path).status_code for client in (web.ana, web.bob)] == [403, 404]
    assert "9.90" not in web.ana.get(f"/runs/{checkout.id}").text
    assert "9.90" in web.olga.get(f"/runs/{checkout.id}").text
    first = web.olga.get(path, params={"limit": 6})
    rest = web.olga.get(web.origin + first.links["next"]["url"])
    assert [r["name"] for r in first.json() + rest.json()] == [r.name for r in checkout.records()]
    assert "next" not in rest.links


@pytest.mark.contract
def test_the_page_shows_the_latest_and_leads_to_the_rest(sandbox, jobs, web, monkeypatch):
    monkeypatch.setattr(run_page, "RECORDS", 2)
    page = web.olga.get(f"/runs/{stepping(sandbox, jobs, 5).id}")
    assert names_on(page) == ["s3", "s4"]
    for label, names in (("Earlier", "s1 s2"), ("First", "s0 s1"), ("Later", "s2 s3")):
        page = follow(web.olga, page, label)
        assert names_on(page) == names.split()
    assert ">Later<" not in follow(web.olga, page, "Later").text


def test_a_long_value_stays_off_the_page_and_is_whole_elsewhere(sandbox, jobs, web):
    text = "x" * (formats.SHOWN + 1)
    run = sandbox.run(jobs.app.job(lambda ctx: len(ctx.step("long", lambda: text)), name="long"))
    assert "Too long for this page" in web.olga.get(f"/runs/{run.id}").text
    assert run.records()[0].value == text


def test_show_lists_the_records(site):
    jobs = site.load("incident.py")
    run = jobs.charge.start()
    site.worker()
    run.wait(60)
    assert re.search(r"effect +pay +in_doubt", site.cli("show", run.id, "--records").stdout)
    shown = json.loads(site.cli("show", run.id, "--records", "--json").stdout)
    assert [(r["name"], r["state"]) for r in shown["records"]] == [("pay", "in_doubt")]


@pytest.mark.contract
def test_a_run_in_line_has_its_position_and_its_holder_shows_the_line(jobs, web):
    keyed = jobs.sync.using(key="a", if_running="queue")
    holder, first, second = (keyed.using(owner=o).start(1) for o in ("ana", "bob", "ana"))
    assert "It is next in line." in web.bob.get(f"/runs/{first.id}").text
    assert "It is number 2 in line." in web.ana.get(f"/runs/{second.id}").text
    for client, runs in ((web.olga, [first, second]), (web.ana, [second])):
        page = client.get(f"/runs/{holder.id}").text
        assert "2 waiting" in page
        assert re.findall(r'id="run-(\w+)"', page) == [run.id for run in runs]
    holder.cancel()
    assert "It is next in line." in web.ana.get(f"/runs/{second.id}").text


def test_a_childs_row_has_its_arguments_for_those_who_may_see_them(checkout, web):
    for path in (f"/runs/{checkout.id}", f"/runs?parent={checkout.id}"):
        assert sorted(re.findall(r"box=\d", web.olga.get(path).text)) == ["box=1", "box=2", "box=3"]
        assert "box=" not in web.ana.get(path).text
