"""An async job's HTTP client. A stop cancels the job's task, and with it any request."""

from __future__ import annotations

from typing import Any

import httpx
from sqlalchemy.util.concurrency import await_only

from tenure._execution.attempt import Attempt
from tenure._execution.http import TIMEOUT, prepare_request, tls
from tenure._util.awaiting import shield


class BoundedAsyncClient(httpx.AsyncClient):
    def __init__(self, attempt: Attempt) -> None:
        attempt.observer.before_outside("ctx.http")
        super().__init__(timeout=TIMEOUT, verify=tls())
        self._attempt = attempt
        attempt.close_at_end(lambda: await_only(shield(self.aclose())))

    async def send(self, request: httpx.Request, **options: Any) -> httpx.Response:
        prepare_request(self._attempt, request)
        try:
            return await super().send(request, **options)
        except httpx.HTTPError:
            self._attempt.raise_if_due(soft=False)
            raise
