"""An `on_finish` hook that tells another service, signed by Standard Webhooks."""

from __future__ import annotations

import base64
import functools
import logging
import time
import warnings
from collections.abc import Callable
from datetime import UTC, datetime
from typing import TYPE_CHECKING, Any
from urllib.parse import urlsplit

from tenure._api.run import Run
from tenure._api.run_json import as_json
from tenure._model.values.stored_json import compact
from tenure._util.text import digest
from tenure.errors import InvalidArguments, TenureError

if TYPE_CHECKING:
    import httpx

log = logging.getLogger("tenure")

TIMEOUT = 15
SHORTEST_SECRET = 24
LONGEST_PAUSE = 30
"""The most seconds to wait for a `Retry-After`, to fit a hook's budget. Its backoff follows."""


class NotDelivered(TenureError):
    """A delivery failed. The message leaves out the URL, which may hold a secret."""


def webhook(url: str, secret: str) -> Callable[[Run[Any]], None]:
    """For `app.on_finish`: posts the run's status, and never its arguments, result or trace."""
    _check(url)
    key = _key(secret)
    if len(key) < SHORTEST_SECRET:
        warnings.warn(
            f"The webhook's secret has {len(key)} bytes, and Standard Webhooks asks for at least "
            f"{SHORTEST_SECRET}. Make one with `openssl rand -base64 32`.",
            stacklevel=2,
        )

    def deliver(run: Run[Any]) -> None:
        import httpx

        happened = run.finished_at or run.heartbeat_at or run.started_at or run.created_at
        event = {"type": f"run.{run.status}", "timestamp": as_json(happened), "data": as_json(run)}
        body = compact(event)
        # The same at every try, so that the receiver can drop repeats.
        message_id = f"msg_{digest(run.id, str(run.attempt), run.status, run.reason)}"
        headers = signed(key, message_id, datetime.now(UTC), body)
        try:
            # As a stream, so that an endless answer is never read.
            with _client().stream("POST", url, content=body, headers=headers) as response:
                pass
        except httpx.HTTPError as error:
            raise NotDelivered(f"The webhook was not reached ({type(error).__name__}).") from None
        if response.status_code == 410:
            log.warning("The webhook answered 410 Gone for run %s. It is not tried again.", run.id)
        elif not response.is_success:
            if (pause := response.headers.get("retry-after", "")).isdecimal():
                time.sleep(min(int(pause[:9]), LONGEST_PAUSE))
            raise NotDelivered(f"The webhook answered {response.status_code}.")

    return deliver


def signed(key: bytes, message_id: str, at: datetime, body: str) -> dict[str, str]:
    from standardwebhooks import Webhook

    return {
        "content-type": "application/json",
        "webhook-id": message_id,
        "webhook-timestamp": str(int(at.timestamp())),
        "webhook-signature": Webhook(key).sign(message_id, at, body),
    }


@functools.cache
def _client() -> httpx.Client:
    import httpx

    return httpx.Client(timeout=TIMEOUT)


def _check(url: str) -> None:
    try:
        parts = urlsplit(url)
        fits = parts.scheme in ("http", "https") and bool(parts.hostname) and parts.port != 0
    except (ValueError, AttributeError):
        fits = False
    if not fits:
        raise InvalidArguments("A webhook needs a URL such as https://example.com/hooks.")


def _key(secret: str) -> bytes:
    try:
        text = secret.removeprefix("whsec_")
        if key := base64.b64decode(text + "=" * (-len(text) % 4), validate=True):
            return key
    except (ValueError, TypeError, AttributeError):
        pass
    raise InvalidArguments(
        "A webhook's secret is `whsec_` and then base64, as from `openssl rand -base64 32`."
    )
