"""The authorizer: who a request is from, how often they may ask, and whether they may."""

from __future__ import annotations

import inspect
import math
import time
from collections.abc import Callable, Iterable, Sequence
from typing import Any, TypeVar

from fastapi import Request
from limits import RateLimitItemPerSecond
from limits.storage import MemoryStorage
from limits.strategies import MovingWindowRateLimiter
from starlette.concurrency import run_in_threadpool

from tenure._api import loading
from tenure._api.app import App
from tenure._api.job import Job
from tenure._util import units
from tenure._web.auth import tokens
from tenure._web.auth.access import Access, Principal
from tenure._web.problems import Problem
from tenure.errors import InvalidArguments

TOKEN_COOKIE = "tenure_token"

T = TypeVar("T")


class Authorizer:
    def __init__(
        self,
        app: App,
        authenticate: Callable[[Request], Any] | None,
        authorize: Callable[[Access], Any] | None,
        expose: Iterable[str | Job[..., Any]],
        rate: str | None,
    ) -> None:
        self.app = app
        self.uses_tokens = authenticate is None
        self.has_rule = authorize is not None
        self.exposed = {
            self._job_name(job) for job in ([expose] if isinstance(expose, str | Job) else expose)
        }
        self._authenticate = authenticate or self._from_token
        self._authorize = authorize
        self._rate = rate
        self._allowance = None
        if rate is not None:
            requests, period = units.rate(rate)
            self._allowance = RateLimitItemPerSecond(requests, int(period))
        self._limiter = MovingWindowRateLimiter(MemoryStorage())

    async def identify(self, request: Request) -> Principal | None:
        (found,) = await _call(self._authenticate, [request])
        if found is not None and not isinstance(found, Principal):
            raise TypeError(
                f"authenticate must return a Principal or None, not a {type(found).__name__}."
            )
        return found

    def count_request(self, principal: Principal) -> None:
        if self._allowance and not self._limiter.hit(self._allowance, principal.name):
            free_at = self._limiter.get_window_stats(self._allowance, principal.name).reset_time
            wait = max(1, math.ceil(free_at - time.time()))
            detail = f"Too many requests: the limit is {self._rate}. Try again in {wait} s."
            raise Problem(429, "rate_limited", detail, headers={"Retry-After": str(wait)})

    async def answers(self, questions: Sequence[Access]) -> list[bool]:
        if self._authorize is None:
            return [question.default for question in questions]
        return [bool(answer) for answer in await _call(self._authorize, questions)]

    async def filter(self, items: Sequence[T], question: Callable[[T], Access]) -> list[T]:
        """The items for which the answer to `question(item)` is yes."""
        answers = await self.answers([question(item) for item in items])
        return [item for item, yes in zip(items, answers, strict=True) if yes]

    async def allows(self, question: Access) -> bool:
        return all(await self.answers([question]))

    def _from_token(self, request: Request) -> Principal | None:
        return tokens.holder_of(self.app, token_in(request))

    def _job_name(self, job: str | Job[..., Any]) -> str:
        name = job.name if isinstance(job, Job) else job
        if (found := loading.find(self.app, name)) is None:
            known = ", ".join(each.name for each in loading.all_jobs(self.app)) or "none"
            raise InvalidArguments(f"There is no job {name!r} to expose. The app's jobs: {known}.")
        return found.name


def token_in(request: Request) -> str:
    token = _bearer(request)
    return request.cookies.get(TOKEN_COOKIE, "") if token is None else token


def _bearer(request: Request) -> str | None:
    scheme, _, token = request.headers.get("authorization", "").partition(" ")
    return token.strip() if scheme.lower() == "bearer" else None


def refuse_cross_site(request: Request) -> None:
    """Refuses a write that another site has made a browser send.

    A request with a bearer token is safe: a browser adds cookies by itself, but never a token.
    """
    if request.method in ("GET", "HEAD") or _bearer(request):
        return
    headers = request.headers
    if (site := headers.get("sec-fetch-site")) is not None:
        ours = site in ("same-origin", "none")
    else:
        origin = headers.get("origin")
        ours = origin is None or origin.partition("://")[2] == headers.get("host")
    if not ours:
        raise Problem(403, "cross_site", "This request came from another site.")


async def _call(function: Callable[[Any], Any], values: Sequence[Any]) -> list[Any]:
    """Calls a host's function with each value. If it may block, one thread makes all the calls."""
    if inspect.iscoroutinefunction(function):
        return [await function(value) for value in values]
    outcomes = await run_in_threadpool(lambda: [function(value) for value in values])
    return [await outcome if inspect.isawaitable(outcome) else outcome for outcome in outcomes]
