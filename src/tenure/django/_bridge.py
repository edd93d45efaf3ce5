"""Answers a Django request with an ASGI app, streams included, under WSGI and ASGI alike."""

from __future__ import annotations

import asyncio
import contextvars
import functools
import logging
import os
import threading
from collections.abc import AsyncIterator, Iterator
from concurrent.futures import Future
from typing import Any

from django.core.handlers.asgi import ASGIRequest
from django.http import HttpResponse, StreamingHttpResponse
from starlette.types import ASGIApp, Message, Scope

log = logging.getLogger("tenure")


def respond(web: ASGIApp, request: Any, below: str, extra: dict[str, Any]) -> Any:
    """`below` is the end of the request's path: the part that is the app's to route."""
    exchange = _Exchange(web, _scope(request, below) | extra, request.body)
    start = exchange.next().result()
    headers = [(key.decode("latin-1"), value.decode("latin-1")) for key, value in start["headers"]]
    first = exchange.next().result()
    if first.get("more_body"):
        kind = _AsyncBody if isinstance(request, ASGIRequest) else _Body
        response = StreamingHttpResponse(kind(exchange, first), status=start["status"])
    else:
        response = HttpResponse(first.get("body", b""), status=start["status"])
    for name, value in headers:
        if name == "set-cookie":
            response.cookies.load(value)
        else:
            response[name] = value
    return response


def _scope(request: Any, below: str) -> dict[str, Any]:
    headers = {name.lower(): value for name, value in request.headers.items()}
    headers["host"] = request.get_host()
    # The login is a cookie, so a bearer token must not exempt a request from the cross-site guard.
    headers.pop("authorization", None)
    root = request.path.removesuffix(below).rstrip("/")
    return {
        "type": "http",
        "asgi": {"version": "3.0", "spec_version": "2.4"},
        "http_version": "1.1",
        "method": request.method,
        "scheme": request.scheme,
        "root_path": root,
        "path": f"{root}/{below}",
        "query_string": request.META.get("QUERY_STRING", "").encode("latin-1", "replace"),
        "headers": [(k.encode(), v.encode("latin-1", "replace")) for k, v in headers.items()],
    }


@functools.cache
def _loop(pid: int) -> asyncio.AbstractEventLoop:
    """The process's one event loop. Under WSGI, a stream outlives any loop of its own request."""
    loop = asyncio.new_event_loop()
    threading.Thread(target=loop.run_forever, name="tenure-panel", daemon=True).start()
    return loop


class _Exchange:
    """One call of the ASGI app, which sends no faster than Django reads."""

    def __init__(self, web: ASGIApp, scope: Scope, body: bytes) -> None:
        self._loop = _loop(os.getpid())
        self._sent: asyncio.Queue[Message | None] = asyncio.Queue(1)
        self._received: asyncio.Queue[Message] = asyncio.Queue()
        self._received.put_nowait({"type": "http.request", "body": body})
        # An empty context, or asgiref would treat the app's threads as the Django request's.
        self._call = contextvars.Context().run(
            asyncio.run_coroutine_threadsafe, self._run(web, scope), self._loop
        )

    async def _run(self, web: ASGIApp, scope: Scope) -> None:
        complete = False

        async def send(message: Message) -> None:
            nonlocal complete
            complete = message["type"] == "http.response.body" and not message.get("more_body")
            await self._sent.put(message)

        try:
            await web(scope, self._received.get, send)
        except Exception:
            log.exception("The panel failed to answer a request.")
        if not complete:
            await self._sent.put(None)

    async def _take(self) -> Message:
        if (message := await self._sent.get()) is None:
            raise RuntimeError("The panel's answer was cut short.")
        return message

    def next(self) -> Future[Message]:
        return asyncio.run_coroutine_threadsafe(self._take(), self._loop)

    def close(self) -> None:
        self._call.cancel()


class _Stream:
    """Django calls `close` when the response has been sent, or its reader has gone."""

    def __init__(self, exchange: _Exchange, first: Message) -> None:
        self._exchange = exchange
        self._first = first
        self.close = exchange.close


class _Body(_Stream):
    def __iter__(self) -> Iterator[bytes]:
        yield (message := self._first).get("body", b"")
        while message.get("more_body"):
            yield (message := self._exchange.next().result()).get("body", b"")


class _AsyncBody(_Stream):
    async def __aiter__(self) -> AsyncIterator[bytes]:
        try:
            yield (message := self._first).get("body", b"")
            while message.get("more_body"):
                yield (message := await asyncio.wrap_future(self._exchange.next())).get("body", b"")
        finally:
            self.close()
