"""Puts the routes together, and answers errors in the form that each caller reads."""

from __future__ import annotations

from importlib.metadata import version

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from starlette.datastructures import MutableHeaders
from starlette.exceptions import HTTPException
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from tenure._web.api import routes, streams
from tenure._web.auth.authorizer import Authorizer
from tenure._web.panel import (
    bulk_pages,
    failure_pages,
    monitor,
    pages,
    run_forms,
    run_list,
    run_page,
    schedule_pages,
    signin,
    start_page,
)
from tenure._web.problems import Problem, problem_of
from tenure.errors import TenureError

_FOR_PROGRAMS = ("/api/", "/metrics", "/healthz", "/openapi.json")

HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; "
        "connect-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
    ),
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",
    "Cache-Control": "no-store",
}


PANEL = [
    module.router
    for module in (
        pages,
        signin,
        monitor,
        run_list,
        run_page,
        run_forms,
        start_page,
        bulk_pages,
        failure_pages,
        schedule_pages,
    )
]


def build(authorizer: Authorizer) -> FastAPI:
    web = FastAPI(
        title="Tenure",
        version=version("tenure"),
        # Both of FastAPI's own pages load their scripts from a CDN.
        docs_url=None,
        redoc_url=None,
        redirect_slashes=False,
        generate_unique_id_function=lambda route: route.name,
    )
    web.state.authorizer = authorizer
    web.state.poller = streams.Poller(authorizer.app)
    web.state.feed = streams.Feed(authorizer.app)
    web.include_router(routes.router)
    web.include_router(routes.public)
    for router in PANEL:
        web.include_router(router, include_in_schema=False)
    for kind in (Problem, TenureError, HTTPException, RequestValidationError, Exception):
        web.add_exception_handler(kind, _answer_error)
    web.add_middleware(SafeHeaders)
    return web


class SafeHeaders:
    """Middleware that adds `HEADERS` to every response that has not set its own."""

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


async def _answer_error(request: Request, error: Exception) -> Response:
    problem = problem_of(error)
    path = pages.local_path(request)
    unknown = isinstance(error, HTTPException) and "html" not in request.headers.get("accept", "")
    if path.startswith(_FOR_PROGRAMS) or unknown:
        response = streams.try_again(request, problem) or problem.response()
    else:
        await pages.keep_sent_form(request, problem)
        response = await _page_for(request, problem)
    # Starlette answers an unexpected error outside the middleware, so `SafeHeaders` misses it.
    response.headers.update(HEADERS)
    return response


async def _page_for(request: Request, problem: Problem) -> Response:
    # A redirect to the sign-in page would lose what the person has typed.
    typed = pages.refusal_in(request).undrawn
    if problem.status == 401 and request.app.state.authorizer.uses_tokens and not typed:
        return signin.ask(request)
    # After an unexpected error, the host's rule is not asked again: it may be the cause.
    if problem.status < 500 and (context := getattr(request.state, "tenure_context", None)):
        await pages.prepare_menu(context)
    return pages.problem_page(request, problem)
