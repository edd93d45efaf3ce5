"""Reruns that queue on one key keep their order, however many steps the action takes."""

import contextlib
import html
import re

import pytest

from tests.web.support import PREFIX, Served, submit


@pytest.fixture
def olga(sandbox):
    with contextlib.ExitStack() as stack:
        yield Served(stack, sandbox.app, rate=None).olga


def from_python(request, app):
    result = app.select(status="failed").rerun()
    return result.done, result.skipped


def through_the_api(request, app):
    olga, filters, answers = request.getfixturevalue("olga"), {"status": "failed"}, []
    while not answers or answers[-1]["more"]:
        answers.append(olga.post("/api/bulk/rerun", json={"filters": filters}).json())
        filters["before"] = answers[-1]["before"]
    return tuple(sum(answer[name] for answer in answers) for name in ("done", "skipped"))


def through_the_panel(olga, path):
    """Presses each page's main button, until one has none."""
    page, done, skipped = olga.get(path).text, 0, 0
    while True:
        main = page.partition("<main")[2]
        if '<form method="post"' in main:
            fields = {"do": ["rerun"]} if 'name="do" value="continue"' in main else {}
            for name, value in re.findall(r'type="hidden" name="(\w+)" value="([^"]*)"', main):
                fields.setdefault(name, []).append(html.unescape(value))
            page = submit(olga, "/bulk", **fields).text
            continue
        done += sum(map(int, re.findall(r"Done for (\d+) run", main)))
        skipped += sum(map(int, re.findall(r'<li><span class="strong">(\d+) runs?</span>', main)))
        if not (link := re.search(r'class="button primary" href="([^"]*)"', main)):
            return done, skipped
        page = olga.get(html.unescape(link[1]).removeprefix(PREFIX)).text


def from_the_failures_page(request, app):
    path = "/failures/group?job=sync&kind=OSError"
    return through_the_panel(request.getfixturevalue("olga"), path)


def from_the_list(request, app):
    path = "/bulk?do=rerun&scope=all&status=failed"
    return through_the_panel(request.getfixturevalue("olga"), path)


@pytest.mark.parametrize("at_once", [3, 1000])
@pytest.mark.parametrize(
    "rerun", [from_python, through_the_api, from_the_failures_page, from_the_list]
)
def test_a_line_is_rerun_in_order_and_a_refusing_key_gets_its_latest(
    request, sandbox, monkeypatch, rerun, at_once
):
    for size in ("_api.selection.PAGE", "_api.selection._CHUNK", "_web.bulk.MOST_DONE"):
        monkeypatch.setattr(f"tenure.{size}", at_once)
    for counts in ("overview", "failures"):
        monkeypatch.setattr(f"tenure._features.monitoring.{counts}.COUNT_CAP", at_once + 1)
    ran = []

    @sandbox.app.job
    def sync(ctx, line: str, n: int):
        if ctx.run.rerun_of is None:
            raise OSError
        ran.append((line, n))

    for n in range(5):
        for line, mode in (("a", "queue"), ("b", "queue"), ("c", "refuse")):
            sandbox.run(sync.using(key=line, if_running=mode), line, n)
    assert rerun(request, sandbox.app) == (11, 4)
    sandbox.work()
    order = {name: [n for line, n in ran if line == name] for name in "abc"}
    assert order == {"a": [0, 1, 2, 3, 4], "b": [0, 1, 2, 3, 4], "c": [4]}
