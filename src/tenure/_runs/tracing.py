"""OpenTelemetry spans. Tenure imports that library only if the application has done so already."""

from __future__ import annotations

import contextlib
import json
import sys
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager
from typing import Any

from tenure._model.attempts import current_attempt
from tenure.errors import Stop

_FAULTS = ("error", "failed", "timed_out", "review", "interrupted")


def is_on() -> bool:
    trace = sys.modules.get("opentelemetry.trace")
    return bool(trace and not isinstance(trace.get_tracer_provider(), trace.ProxyTracerProvider))


def carried() -> str | None:
    """The current span, to store with a run. Baggage is left out, as it may be private."""
    if not is_on():
        return None
    carrier: dict[str, str] = {}
    _propagator().inject(carrier)
    return json.dumps(carrier) if carrier else None


def sending(job: str, queue: str, count: int, start: Callable[[], list[Any]]) -> list[Any]:
    """Calls `start` in a producer's span, which becomes the parent of the runs' attempts."""
    from opentelemetry import trace

    facts = _messaging("send", job, queue)
    if count > 1:
        facts["messaging.batch.message_count"] = count
    with _span(f"send {queue}", kind=trace.SpanKind.PRODUCER, attributes=facts) as span:
        runs = start()
        if count == 1:
            span.set_attribute("messaging.message.id", runs[0].id)
        return runs


def around_attempt(ctx: object) -> Iterator[None]:
    from opentelemetry import trace

    attempt = current_attempt.get()
    claim = attempt.claim
    parent = _propagator().extract(json.loads(claim.context or "{}"))
    sender = trace.get_current_span(parent).get_span_context()
    facts = _messaging("process", claim.job, claim.queue)
    facts |= {"messaging.message.id": claim.id, "tenure.run_id": claim.id}
    facts["tenure.attempt"] = claim.attempt
    options = {"kind": trace.SpanKind.CONSUMER, "attributes": facts, "context": parent}
    links = [trace.Link(sender)] if sender.is_valid else []
    raised = None
    with _span(claim.job, links=links, **options) as span:
        try:
            yield
        except BaseException as error:
            raised = error
        if outcome := attempt.outcome:
            span.set_attribute("tenure.outcome", outcome.kind)
            if outcome.kind in _FAULTS:
                span.set_status(trace.StatusCode.ERROR, outcome.reason)
                own = isinstance(raised, Exception)
                span.set_attribute("error.type", _type_of(raised) if own else outcome.reason)
    # Raised outside the span, which would take a cancel or a `Later` for an error.
    if raised is not None:
        raise raised


def _messaging(operation: str, job: str, queue: str) -> dict[str, Any]:
    """The attributes of OpenTelemetry's conventions for messaging."""
    return {
        "messaging.system": "tenure",
        "messaging.operation.name": operation,
        "messaging.operation.type": operation,
        "messaging.destination.name": queue,
        "tenure.job": job,
    }


def _type_of(error: object) -> str:
    return f"{type(error).__module__}.{type(error).__qualname__}".removeprefix("builtins.")


def stage(name: str) -> AbstractContextManager[object]:
    return _span(name) if is_on() else contextlib.nullcontext()


@contextlib.contextmanager
def _span(name: str, **options: Any) -> Iterator[Any]:
    from opentelemetry import context, trace

    before = context.get_current()
    span = trace.get_tracer("tenure").start_span(name, **options)
    context.attach(trace.set_span_in_context(span))
    try:
        yield span
    except (Exception, Stop) as error:
        if getattr(getattr(error, "outcome", None), "kind", None) in ("waiting", "restarted"):
            raise  # A stage in which the run begins to wait, or restarts, has not failed.
        span.set_status(trace.StatusCode.ERROR, type(error).__name__)  # its text may be secret
        span.set_attribute("error.type", _type_of(error))
        raise
    finally:
        span.end()
        # Not `detach`: an abandoned loop of batches is closed late, and from anywhere.
        if trace.get_current_span() is span:
            context.attach(before)


def _propagator() -> Any:
    from opentelemetry.trace.propagation.tracecontext import TraceContextTextMapPropagator

    return TraceContextTextMapPropagator()
