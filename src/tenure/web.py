"""The HTTP API, the panel and the webhook. Needs the `web` extra."""

from __future__ import annotations

from collections.abc import Awaitable, Callable, Iterable
from typing import TYPE_CHECKING, Any

from tenure._web.auth.access import Access, Principal
from tenure._web.webhook import webhook

if TYPE_CHECKING:
    from fastapi import FastAPI, Request

    from tenure._api.app import App
    from tenure._api.job import Job

__all__ = ["Access", "Principal", "create_app", "webhook"]


def create_app(
    app: App,
    *,
    authenticate: Callable[[Request], Awaitable[Principal | None] | Principal | None] | None = None,
    authorize: Callable[[Access], Awaitable[bool] | bool] | None = None,
    expose: Iterable[str | Job[..., Any]] = (),
    rate: str | None = "600/minute",
) -> FastAPI:
    """An ASGI app with the API and the panel, to mount anywhere. Creating it does no I/O.

    `authenticate` says who is asking; by default, a token from `tenure token create` does.
    `authorize` replaces the rule that an operator may do everything, and anyone else may start the
    jobs in `expose`, and read and cancel their own runs. `rate` limits each principal's requests.
    """
    # Imported here, so that a worker whose app only uses `webhook` never loads FastAPI.
    try:
        from tenure._web.application import build
        from tenure._web.auth.authorizer import Authorizer
    except ModuleNotFoundError as error:
        raise ImportError(
            f"{error.name} is missing. Install Tenure with its `web` extra."
        ) from error

    return build(Authorizer(app, authenticate, authorize, expose, rate))
