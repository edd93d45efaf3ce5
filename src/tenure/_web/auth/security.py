"""What holds for every request: its size, where it may come from, and the answer's headers."""

from __future__ import annotations

from urllib.parse import quote

from fastapi import Request
from starlette.convertors import PathConvertor, register_url_convertor
from starlette.datastructures import MutableHeaders
from starlette.requests import ClientDisconnect
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from tenure._web.problems import Problem

BODY_LIMIT = 2_000_000
"""Twice the limit on arguments, which leaves room for a client's spaces and escapes."""

HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; "
        "connect-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
    ),
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",
    "Cache-Control": "no-store",
}


class _AnyText(PathConvertor):
    """The name of a job or a file may hold a slash, or a line break."""

    regex = r"[\s\S]+"


register_url_convertor("tenure_text", _AnyText())


class SafeHeaders:
    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def sending(message: Message) -> None:
            if message["type"] == "http.response.start":
                headers = MutableHeaders(scope=message)
                for name, value in HEADERS.items():
                    headers.setdefault(name, value)
            await send(message)

        await self._app(scope, receive, sending)


def prefix(request: Request) -> str:
    """Where the app is mounted, with no slash at the end."""
    return quote(request.scope.get("root_path", "").rstrip("/"))


def bearer(request: Request) -> str | None:
    scheme, _, token = request.headers.get("authorization", "").partition(" ")
    return token.strip() if scheme.lower() == "bearer" else None


def refuse_cross_site(request: Request) -> None:
    """A browser sends its cookies with any site's request, but never a bearer token."""
    if request.method in ("GET", "HEAD") or bearer(request):
        return
    headers = request.headers
    if (site := headers.get("sec-fetch-site")) is not None:
        ours = site in ("same-origin", "none")
    else:
        origin = headers.get("origin")
        ours = origin is None or origin.partition("://")[2] == headers.get("host")
    if not ours:
        raise Problem(403, "cross_site", "This request came from another site.")


async def read_body(request: Request) -> bytes:
    too_large = Problem(413, "too_large", f"The body is over the limit of {BODY_LIMIT:,} bytes.")
    declared = request.headers.get("content-length", "")
    if declared.isdecimal() and int(declared[:20]) > BODY_LIMIT:
        raise too_large
    body = bytearray()
    try:
        async for chunk in request.stream():
            body += chunk
            if len(body) > BODY_LIMIT:
                raise too_large
    except ClientDisconnect:
        raise Problem(400, "incomplete", "The body was cut short.") from None
    return bytes(body)
