"""Reruns that queue on one key keep their order, however many steps the action takes."""

import contextlib
import html
import re

import pytest

from tests.web.support import Served, submit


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


def from_the_failures_page(request, app):
    olga, query = request.getfixturevalue("olga"), "?job=sync&kind=OSError"
    page, totals = olga.get(f"/failures/group{query}").text, None
    while totals is None or "Go on" in page:
        hidden = re.findall(r'name="(since|until|before|done|skipped)" value="([^"]*)"', page)
        fields = {name: [html.unescape(v) for n, v in hidden if n == name] for name, _ in hidden}
        page = submit(olga, f"/failures/rerun{query}", **fields).text
        skipped = re.findall(r'<li><span class="strong">(\d+) runs?</span>', page)
        totals = int(re.search(r"Done for (\d+) run", page)[1]), sum(map(int, skipped))
    return totals


@pytest.mark.parametrize("at_once", [3, 1000])
@pytest.mark.parametrize("rerun", [from_python, through_the_api, from_the_failures_page])
def test_a_line_is_rerun_in_order_and_a_refusing_key_gets_its_latest(
    request, sandbox, monkeypatch, rerun, at_once
):
    for size in ("_api.selection.PAGE", "_api.selection._CHUNK", "_web.bulk.MOST_DONE"):
        monkeypatch.setattr(f"tenure.{size}", at_once)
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
