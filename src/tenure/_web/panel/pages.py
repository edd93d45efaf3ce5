"""Rendering the panel's pages, and reading their forms."""

from __future__ import annotations

import contextlib
import functools
import hashlib
import hmac
import re
import secrets
from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import UTC, datetime
from importlib.resources import files
from typing import Annotated, Any
from urllib.parse import parse_qsl, quote

import jinja2
from fastapi import APIRouter, Depends, Request, Response
from starlette.concurrency import run_in_threadpool
from starlette.datastructures import ImmutableMultiDict

from tenure._features.monitoring.run_records import TOO_LONG
from tenure._model.replay import UNDO_PREFIX
from tenure._model.states import Status
from tenure._web.auth.authorizer import refuse_cross_site
from tenure._web.panel.controls import BLANK
from tenure._web.panel.formats import FILTERS
from tenure._web.problems import Problem, problem_of
from tenure._web.request_context import RequestContext, prefix, read_body
from tenure.errors import TenureError

FormValues = ImmutableMultiDict[str, str]

_WORTH_ANOTHER_TRY = (409, 422, 429, 503)
_TYPED = ("note", "result", "value", "cron", "timezone")
"""The fields in which people type, beside a job's arguments. A token is never shown again."""


class WrongFields(Problem):
    """`errors` says, for each field by its name, what to type there."""

    def __init__(self, errors: Mapping[str, str]) -> None:
        fields = "the marked field" if len(errors) == 1 else f"the {len(errors)} marked fields"
        super().__init__(422, "invalid", f"Nothing was done. Correct {fields}.")
        self.errors = errors


@dataclass
class Refusal:
    """A refused form, which its page shows again with what was typed and what is wrong.

    Without a `problem`, nothing was refused, and the form shows just the `values`.
    """

    problem: Problem | None = None
    values: FormValues = field(default_factory=FormValues)
    drawn: set[str] = field(default_factory=set)
    """The fields that the page has drawn. A run that has moved on may have lost a form."""

    @property
    def errors(self) -> Mapping[str, str]:
        return self.problem.errors if isinstance(self.problem, WrongFields) else {}

    def of(self, form: str) -> Refusal:
        """This refusal if it is of the named form, or else an empty one. A page may have many."""
        return self if self.values.get("form") == form else Refusal()

    def draw(self, name: str, otherwise: str = "") -> str:
        """The text for a field that the page is about to draw."""
        self.drawn.add(name)
        return self.values.get(name, "") if self.values else otherwise

    @property
    def undrawn(self) -> list[tuple[str, str]]:
        """What was typed in fields that the page does not have, each with its label."""
        return [
            (name.removeprefix("arg."), text)
            for name, text in self.values.multi_items()
            if (name in _TYPED or name.startswith("arg.")) and name not in self.drawn
        ]


def refusal_in(request: Request) -> Refusal:
    return getattr(request.state, "tenure_refusal", None) or Refusal()


@dataclass
class CatchRefusal:
    """Suppresses an error after which the person may correct the form, or send it again.

    The route then draws the form's page, which finds the error and the `values` with `refusal_in`.
    """

    request: Request
    values: FormValues

    def __enter__(self) -> None:
        pass

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> bool:
        if not isinstance(error, Problem | TenureError):
            return False
        if refused := (problem := problem_of(error)).status in _WORTH_ANOTHER_TRY:
            self.request.state.tenure_refusal = Refusal(problem, self.values)
        return refused


def keep_typed(request: Request, values: FormValues) -> None:
    """Makes the page show what was typed, though nothing was refused."""
    request.state.tenure_refusal = Refusal(None, values)


FORM_COOKIE = "tenure_form"

_STATIC = {"panel.css": "text/css", "panel.js": "text/javascript", "icon.svg": "image/svg+xml"}
_templates = jinja2.Environment(
    loader=jinja2.PackageLoader("tenure._web"),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
    auto_reload=False,
    trim_blocks=True,
    lstrip_blocks=True,
)
_templates.filters |= FILTERS | {"segment": functools.partial(quote, safe="")}
_templates.globals.update(BLANK=BLANK, STATUSES=list(Status), TOO_LONG=TOO_LONG, UNDO=UNDO_PREFIX)

router = APIRouter()


@router.get("/static/{name}")
async def static(name: str) -> Response:
    if name not in _STATIC:
        raise Problem(404, "not_found", "There is no such file.")
    return Response(_asset(name), 200, {"Cache-Control": "max-age=86400"}, _STATIC[name])


@functools.cache
def _asset(name: str) -> bytes:
    return (files("tenure._web") / "static" / name).read_bytes()


@functools.cache
def _assets_version() -> str:
    return hashlib.sha256(b"".join(map(_asset, _STATIC))).hexdigest()[:10]


async def page(context: RequestContext, template: str, /, **values: Any) -> Response:
    await prepare_menu(context)
    return await run_in_threadpool(render, context.request, template, **values)


async def prepare_menu(context: RequestContext) -> None:
    context.request.state.tenure_monitors = bool(await context.allowed(None, "monitor"))


def render(request: Request, template: str, /, code: int = 200, **values: Any) -> Response:
    context: RequestContext | None = getattr(request.state, "tenure_context", None)
    held = _form_key(request)
    form_key = held or secrets.token_hex(16)
    common = {
        "root": prefix(request),
        "path": local_path(request),
        "assets": _assets_version(),
        "request_context": context,
        "monitors": getattr(request.state, "tenure_monitors", False),
        "form_key": form_key,
        # Forms send this id, so that a form that is sent twice starts only one run.
        "request_id": secrets.token_hex(16),
        "refusal": (refusal := refusal_in(request)),
        # A page that answers a form cannot refresh itself: no address gives it again.
        "live": request.method == "GET" and refusal.problem is None,
        "now": datetime.now(UTC),
    }
    code = refusal.problem.status if refusal.problem and template != "problem" else code
    html = _templates.get_template(f"{template}.html").render(common | values)
    # A stored argument or result may hold a lone surrogate.
    response = Response(html.encode(errors="backslashreplace"), code, media_type="text/html")
    if not held:
        set_cookie(request, response, FORM_COOKIE, form_key)
    return response


async def keep_sent_form(request: Request, problem: Problem) -> None:
    """Makes an error's page show what was typed, even if no route got as far as reading it."""
    if request.method != "POST" or local_path(request) == "/sign-in":
        return
    # Starlette raises a RuntimeError for a body that can no longer be read.
    with contextlib.suppress(Problem, RuntimeError):
        fields = getattr(request.state, "tenure_fields", None) or await _fields(request)
        request.state.tenure_refusal = Refusal(problem, fields)


def problem_page(request: Request, problem: Problem) -> Response:
    # After an outage, or once the person has signed in again, the same form may well succeed.
    passing = problem.status in (401, 429, 503)
    again = refusal_in(request).values.multi_items() if passing and request.method == "POST" else []
    address = f"{quote(local_path(request))}?{request.scope['query_string'].decode('latin-1')}"
    response = render(
        request,
        "problem",
        code=problem.status,
        problem=problem,
        again=[pair for pair in again if pair[0] != "form_key"],
        address=address.removesuffix("?"),
    )
    response.headers.update(problem.headers)
    return response


def redirect(request: Request, path: str) -> Response:
    return Response(status_code=303, headers={"Location": prefix(request) + path})


def local_path(request: Request) -> str:
    """The request's path below the prefix."""
    return str(request.scope["path"].removeprefix(request.scope.get("root_path", "")))


def set_cookie(
    request: Request, response: Response, name: str, value: str, max_age: int | None = None
) -> None:
    secure, path = request.scope.get("scheme") == "https", prefix(request) or "/"
    response.set_cookie(name, value, max_age, path=path, secure=secure, httponly=True)


def _form_key(request: Request) -> str | None:
    key = request.cookies.get(FORM_COOKIE, "")
    return key if re.fullmatch("[0-9a-f]{32}", key) else None


async def _fields(request: Request) -> FormValues:
    """Reads a form. Against forgery, it must repeat a cookie that only our own pages know."""
    refuse_cross_site(request)
    try:
        fields = FormValues(parse_qsl((await read_body(request)).decode(), max_num_fields=2000))
    except ValueError:
        raise Problem(422, "invalid", "The form could not be read.") from None
    key = _form_key(request)
    if not key or not hmac.compare_digest(key.encode(), fields.get("form_key", "").encode()):
        raise Problem(403, "cross_site", "This form is not from here. Reload its page, and retry.")
    request.state.tenure_fields = fields
    return fields


Fields = Annotated[FormValues, Depends(_fields)]
