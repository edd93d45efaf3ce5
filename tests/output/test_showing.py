"""Output stays text in the terminal and on the panel."""

import contextlib
import json

import pytest

from tenure._cli import main
from tests.web.conftest import browser, page  # noqa: F401
from tests.web.support import Served

HOSTILE = "<img src=x onerror=alert(1)>\x1b[2J\u202e"


@pytest.fixture
def run(sandbox):
    @sandbox.app.job(on_interrupt="resume", retries=1)
    def talk(ctx):
        def answer():
            ctx.emit(f"try {ctx.attempt}")
            if ctx.attempt == 2:
                raise OSError

        ctx.step(HOSTILE.partition("\x1b")[0], lambda: ctx.emit(f"{HOSTILE}\nsecond line"))
        ctx.emit({"text": HOSTILE})
        ctx.wait_for("go")
        ctx.step("answer", answer)

    return sandbox.run(talk.using(owner="ana"))


@pytest.fixture
def web(sandbox):
    with contextlib.ExitStack() as stack:
        yield Served(stack, sandbox.app, rate=None)


def go_on(sandbox, run):
    run.signal("go")
    sandbox.work()
    sandbox.advance(600)
    sandbox.work()


def test_the_commands_print_text_that_cannot_steer_a_terminal(sandbox, run, monkeypatch, capsys):
    monkeypatch.setattr("tenure._cli.common.App", lambda: sandbox.app)
    monkeypatch.delenv("TENURE_APP", raising=False)
    go_on(sandbox, run)
    lines = [
        r"<img src=x onerror=alert(1)>\x1b[2J\u202e",
        "second line",
        r'{"text": "<img src=x onerror=alert(1)>\u001b[2J\u202e"}',
        "try 3",
    ]
    for words in (["output", run.id], ["output", run.id, "--follow"]):
        main(words)
        assert capsys.readouterr() == ("\n".join([*lines, ""]), "")
    main(["watch", run.id])
    out, err = capsys.readouterr()
    assert (out, err.splitlines()[:4]) == ("", [f"    {line}" for line in lines])
    main(["output", run.id, "--follow", "--json"])
    items = [json.loads(line) for line in capsys.readouterr().out.splitlines()]
    assert [(item["value"], item["withdraws"]) for item in items[1:]] == [
        ({"text": HOSTILE}, []),
        (None, [3]),
        ("try 3", []),
    ]


def test_the_runs_page_shows_it_to_the_owner_as_text(sandbox, web, run):
    go_on(sandbox, run)
    html = web.ana.get(f"/runs/{run.id}").text
    section = html.partition('<section id="output"')[2].partition("</section>")[0]
    assert section.count("&lt;img src=x") == 3 and "<img src=x" not in html
    assert "try 3" in section and "try 2" not in section
    sandbox.advance(8 * 86400)
    assert 'id="output"' not in web.ana.get(f"/runs/{run.id}").text


@pytest.mark.slow
def test_a_browser_follows_it_on_the_page_and_by_event_source(sandbox, web, run, page):  # noqa: F811
    from playwright.sync_api import expect

    page.set_extra_http_headers({"Authorization": f"Bearer {web.tokens['ana']}"})
    page.goto(f"{web.url}/runs/{run.id}")
    expect(page.locator("#output")).to_contain_text("<img src=x")
    page.evaluate(
        """url => { window.heard = new Promise((done) => {
            const items = new Map(), source = new EventSource(url);
            source.onmessage = ({ data }) => {
                const item = JSON.parse(data);
                item.withdraws.forEach((seq) => items.delete(seq));
                if (!item.withdraws.length) items.set(item.seq, item.value);
            };
            source.addEventListener("end", () => { source.close(); done([...items.values()]); });
        }); }""",
        f"{web.url}/api/runs/{run.id}/output",
    )
    go_on(sandbox, run)
    assert page.evaluate("window.heard") == [item.value for item in run.output()]
    expect(page.locator("#output")).to_contain_text("try 3")
    assert page.locator("#output img").count() == 0
