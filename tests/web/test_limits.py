"""The page of limits."""

from tests.limits.test_shared import Claims, declare, start


def test_the_page_shows_each_limit_s_use_and_the_runs_that_it_holds_back(jobs, web):
    account = jobs.app.limit("<b>account</b>", rate="1/hour", per="{account}")
    begun, held = start(declare(jobs.app, "summarise", account), a=2)
    claims = Claims(jobs.app)
    claims.take()
    page = web.olga.get("/limits").text
    assert "&lt;b&gt;account&lt;/b&gt;" in page
    assert "<b>account" not in page
    assert "1 of 1 in 60 min" in page
    assert f"/runs/{held.id}" in page
    assert begun.id not in page
