"""A run's spans continue the trace that started it."""

import json
import subprocess
import sys

import pytest

APP = """
    import json
    from opentelemetry import trace
    from opentelemetry.sdk.trace import TracerProvider
    from opentelemetry.sdk.trace.export import ConsoleSpanExporter, SimpleSpanProcessor

    if os.environ.get("TRACED"):
        exporter = ConsoleSpanExporter(
            out=open(HERE / "spans", "a"), formatter=lambda span: span.to_json(None) + "\\n"
        )
        trace.set_tracer_provider(TracerProvider())
        trace.get_tracer_provider().add_span_processor(SimpleSpanProcessor(exporter))
    tracer = trace.get_tracer("shop")

    @app.job(name="work", retries=1, backoff=0)
    {prefix}def work(ctx):
        with ctx.stage("outer"):
            {prefix}for batch in ctx.batches("rows", [1, 2], size=1):
                tracer.start_span("own").end()
                {wait}batch.done()
            if ctx.attempt == 1:
                raise ValueError("hunter2")
        tracer.start_span("after").end()

    if __name__ == "__main__":
        with tracer.start_as_current_span("request"):
            work.start()
"""


@pytest.mark.databases("sqlite", "postgres")
@pytest.mark.parametrize(("prefix", "wait"), [("", ""), ("async ", "await ")])
def test_attempts_and_stages_are_children_of_the_callers_span(site, monkeypatch, prefix, wait):
    site.load(APP.format(prefix=prefix, wait=wait))
    monkeypatch.setenv("TRACED", "1")
    subprocess.run([sys.executable, site.path], check=True)
    site.work()

    spans = [json.loads(line) for line in site.signals("spans")]
    names = {span["context"]["span_id"]: span["name"] for span in spans}
    assert len({span["context"]["trace_id"] for span in spans}) == 1
    assert {(names.get(span["parent_id"]), span["name"]) for span in spans} == {
        (None, "request"),
        ("request", "work"),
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
