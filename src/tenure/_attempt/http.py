"""An HTTP client whose every request, body included, ends when the attempt must stop.

httpx's timeouts are per read, so a server that drips bytes never trips them. This client shuts
its sockets down instead.
"""

from __future__ import annotations

import contextlib
import functools
import socket
import ssl
import weakref
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager
from typing import Any

import httpx

from tenure._attempt.attempt import Attempt
from tenure._util.awaiting import shield
from tenure._util.greenlets import await_only

TIMEOUT = 30.0
"""For each connect, read and write, unless a request names its own."""


@functools.cache
def tls() -> ssl.SSLContext:
    return httpx.create_ssl_context()


def prepare_request(attempt: Attempt, request: httpx.Request) -> None:
    """Caps the time to connect, since until then there is no socket to shut down."""
    attempt.refuse_in_transaction("ctx.http")
    attempt.raise_if_due(soft=False)
    timeouts = dict(request.extensions.get("timeout", {}))
    for phase in ("connect", "pool"):
        timeouts[phase] = min(timeouts.get(phase) or TIMEOUT, attempt.remaining + 0.01)
    request.extensions["timeout"] = timeouts


class BoundedClient(httpx.Client):
    def __init__(self, attempt: Attempt) -> None:
        attempt.observer.before_outside("ctx.http")
        # The hook runs again for each redirect, which has less time left than the first request.
        hooks: dict[str, Any] = {"request": [functools.partial(prepare_request, attempt)]}
        super().__init__(timeout=TIMEOUT, verify=tls(), event_hooks=hooks)
        self._attempt = attempt
        attempt.close_at_end(self.close)
        self._sockets: weakref.WeakSet[socket.socket] = weakref.WeakSet()

    def send(
        self, request: httpx.Request, *, stream: bool = False, **kwargs: Any
    ) -> httpx.Response:
        prepare_request(self._attempt, request)
        request.extensions["trace"] = sockets = _SocketWatch(self._sockets)
        with contextlib.closing(sockets), self._bounded():
            response = super().send(request, stream=stream, **kwargs)
        if stream:
            response.stream = _BoundedBody(self._bounded, response.stream)
        return response

    @contextlib.contextmanager
    def _bounded(self) -> Iterator[None]:
        cut = False

        def shut_down() -> None:
            nonlocal cut
            cut = True
            for connection in list(self._sockets):
                with contextlib.suppress(OSError):
                    # The plain socket's method: TLS's own would tear down state that is in use.
                    socket.socket.shutdown(connection, socket.SHUT_RDWR)

        try:
            with self._attempt.interruptible(shut_down):
                yield
        except httpx.HTTPError:
            self._attempt.raise_if_due(soft=False)
            raise
        if cut:
            # A body without a declared length looks complete when its socket is shut down.
            self._attempt.raise_if_due(soft=False)
            raise httpx.ReadError("The response was broken off.")


class _SocketWatch:
    """httpcore's trace callback for one request. It collects the sockets that a stop shuts down."""

    def __init__(self, sockets: weakref.WeakSet[socket.socket]) -> None:
        self._sockets = sockets
        self._latest: socket.socket | None = None
        self._handshaking: socket.socket | None = None

    def __call__(self, event: str, info: dict[str, Any]) -> None:
        if event.endswith(("connect_tcp.complete", "start_tls.complete")):
            self._latest = connected = info["return_value"].get_extra_info("socket")
            self._sockets.add(connected)
            self.close()
        elif event.endswith("start_tls.started") and (plain := self._latest) is not None:
            # TLS takes the descriptor away from the plain socket before it shakes hands.
            self._handshaking = socket.fromfd(plain.fileno(), plain.family, plain.type)
            self._sockets.add(self._handshaking)

    def close(self) -> None:
        if self._handshaking is not None:
            self._handshaking.close()


class _BoundedBody(httpx.SyncByteStream):
    def __init__(self, bounded: Callable[[], AbstractContextManager[None]], body: Any) -> None:
        self._bounded = bounded
        self._body = body

    def __iter__(self) -> Iterator[bytes]:
        with self._bounded():
            yield from self._body

    def close(self) -> None:
        self._body.close()


class BoundedAsyncClient(httpx.AsyncClient):
    """An async job's client. A stop cancels the job's task, and with it any request."""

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
