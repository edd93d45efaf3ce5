"""A run's spans continue the trace that started it."""

import json
import sys

import pytest

from tests.support import warm


@pytest.mark.databases("sqlite", "postgres")
@pytest.mark.parametrize("flavour", ["sync", "async"])
def test_attempts_and_stages_are_children_of_the_callers_span(site, monkeypatch, flavour):
    site.load("traced.py", flavour=flavour)
    monkeypatch.setenv("TRACED", "1")
    warm.run([sys.executable, site.path], check=True)
    site.work()

    spans = [json.loads(line) for line in site.signals("spans")]
    names = {span["context"]["span_id"]: span["name"] for span in spans}
    assert len({span["context"]["trace_id"] for span in spans}) == 1
    assert {(names.get(span["parent_id"]), span["name"]) for span in spans} == {
        (None, "request"),
        ("request", "send default"),
        ("send default", "work"),
        ("work", "outer"),
        ("outer", "rows"),
        ("rows", "own"),
        ("work", "after"),
    }
    attempts = [span for span in spans if span["name"] == "work"]
    assert [(s["attributes"]["tenure.attempt"], s["status"]["status_code"]) for s in attempts] == [
        (1, "ERROR"),
        (2, "UNSET"),
    ]
    assert attempts[0]["attributes"]["tenure.run_id"] == site.app.runs()[0].id
    assert "hunter2" not in json.dumps(spans)
