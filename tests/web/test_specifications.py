"""What other people's specifications ask of the server: EventSource, OpenAPI, Standard Webhooks."""

import base64
import warnings

import pytest

import tenure
from tenure.web import create_app, webhook
from tests.support.proxy import Proxy
from tests.support.site import until
from tests.web.support import submit


@pytest.mark.databases("postgres")
@pytest.mark.slow
def test_a_browser_that_connects_during_an_outage_gets_its_events_afterwards(site, serve, page):
    with Proxy(site.url) as proxy:
        run = site.load("access.py", url=proxy.url).private.start()
        web = serve()
        token = submit(web.client(), "/sign-in", token=web.tokens["olga"]).cookies["tenure_token"]
        page.context.add_cookies([{"name": "tenure_token", "value": token, "url": web.url + "/"}])
        page.goto(f"{web.url}/sign-in")
        proxy.refuse()
        proxy.cut()
        page.evaluate(
            """url => {
                window.source = new EventSource(url);
                source.onerror = () => { window.failed = true };
                source.onmessage = (event) => { window.seen = JSON.parse(event.data).id };
            }""",
            f"{web.url}/api/runs/{run.id}/events",
        )
        until(lambda: page.evaluate("window.failed"))
        assert page.evaluate("source.readyState !== EventSource.CLOSED")
        proxy.resume()
        assert until(lambda: page.evaluate("window.seen")) == run.id


@pytest.mark.databases("sqlite")
def test_a_browser_over_its_rate_is_told_when_to_reconnect(site, serve):
    run = site.load("access.py").private.start()
    olga = serve(rate="1/hour").olga
    olga.get("/api/runs")
    answer = olga.get(f"/api/runs/{run.id}/events", headers={"Accept": "text/event-stream"})
    assert answer.headers["content-type"].startswith("text/event-stream")
    assert int(answer.text.split("retry: ")[1]) > 3_000_000
    assert olga.get(f"/api/runs/{run.id}/events").status_code == 429


@pytest.mark.parametrize(("size", "warned"), [(23, 1), (24, 0)])
def test_a_short_webhook_secret_gets_a_warning(size, warned):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        webhook("https://example.invalid/", "whsec_" + base64.b64encode(b"k" * size).decode())
    assert [(w.filename, "24" in str(w.message)) for w in caught] == [(__file__, True)] * warned


@pytest.mark.databases("sqlite")
def test_openapi_gives_a_least_length_wherever_an_empty_value_is_refused(site, serve):
    site.load("access.py")
    olga = serve().olga
    paths = olga.get("/openapi.json").json()["paths"]
    for parameter in paths["/api/runs"]["get"]["parameters"]:
        assert olga.get("/api/runs", params={parameter["name"]: ""}).status_code == 422
        if parameter["name"] not in ("status", "limit", "was_rerun"):
            assert "'minLength': 1" in str(parameter["schema"]), parameter["name"]
    assert "'minLength': 1" in str(paths["/api/jobs/{job}/runs"]["post"]["parameters"])
    assert "'minLength': 1" in str(paths["/api/runs/{id}/resolve"]["post"]["requestBody"])
    assert "#/$defs" not in str(paths)


def test_openapi_describes_the_event_stream():
    paths = create_app(tenure.App()).openapi()["paths"]
    answers = paths["/api/runs/{id}/events"]["get"]["responses"]
    assert (list(answers["200"]["content"]), "204" in answers) == (["text/event-stream"], True)
