"""The shop's site: upload a CSV, watch it, cancel it, download an export. Try: make serve"""

import contextlib
import hashlib
import os
import secrets
import shutil
import tempfile
from pathlib import Path
from typing import Annotated
from urllib.parse import parse_qsl, urlencode

from app import app, export_products, import_products
from cards import cards_of, recent_runs
from fastapi import Depends, FastAPI, Form, Query, Request, UploadFile
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse, RedirectResponse
from fastapi.templating import Jinja2Templates
from orders import report_payment
from pydantic import BaseModel
from starlette.exceptions import HTTPException

import tenure
from tenure.web import Principal, create_app

UPLOADS = Path(os.environ.get("SHOP_UPLOADS", "uploads")).resolve()
UPLOAD_LIMIT = 200_000_000
# Without `max_age`, a browser drops a cookie when it quits. Browsers allow 400 days at most.
COOKIE = {"max_age": 400 * 86400, "httponly": True, "samesite": "lax"}
ENCODINGS = {
    "utf-8-sig": 'UTF-8: most shops, and Excel\'s "CSV UTF-8"',
    "cp1252": 'cp1252: Excel\'s "CSV" in Western languages',
    "cp1250": 'cp1250: Excel\'s "CSV" in Central European languages',
    "utf-16": 'UTF-16: Excel\'s "Unicode Text"',
}

site = FastAPI(openapi_url=None)
templates = Jinja2Templates(Path(__file__).parent / "templates")


def shopper(request: Request) -> Principal | None:
    """Each browser is one shopper. A real site would return its signed-in user."""
    if secret := request.cookies.get("shopper"):
        return Principal(f"shopper-{hashlib.sha256(secret.encode()).hexdigest()[:16]}")
    return None


def owner(request: Request) -> str:
    if (principal := shopper(request)) is None:
        raise HTTPException(401, "Open the shop's front page first.")
    return principal.name


Owner = Annotated[str, Depends(owner)]
Header = Annotated[str, Form()]

# No job is exposed: import_products takes a path, which only this site may choose.
site.mount("/jobs", create_app(app, authenticate=shopper))
site.mount("/ops", create_app(app))  # for operators, who sign in with a token


def problem(request: Request, status: int, text: str):
    return templates.TemplateResponse(request, "problem.html", {"text": text}, status)


@site.middleware("http")
async def limit_uploads(request: Request, call_next):
    size = request.headers.get("content-length", "")
    if request.url.path == "/imports" and not (size.isdecimal() and int(size) <= UPLOAD_LIMIT):
        return problem(request, 413, f"An upload must state its size: {UPLOAD_LIMIT:,} at most.")
    return await call_next(request)


@site.middleware("http")
async def remember_settings(request: Request, call_next):
    """Keeps the form's settings for the next try, even if this one was refused."""
    request.state.settings = None
    response = await call_next(request)
    if request.state.settings:
        response.set_cookie("settings", urlencode(request.state.settings), **COOKIE)
    return response


@site.exception_handler(HTTPException)
def refused(request: Request, error: HTTPException):
    return problem(request, error.status_code, error.detail)


@site.exception_handler(RequestValidationError)
def incomplete(request: Request, error: Exception):
    if request.url.path.startswith("/webhooks/"):
        return JSONResponse({"error": "Send order, charge and paid, as JSON."}, 422)
    return problem(request, 422, "Nothing was started. Choose a CSV file first.")


@site.exception_handler(tenure.NotAccepted)
@site.exception_handler(tenure.DatabaseUnavailable)
@site.exception_handler(tenure.Busy)
def unavailable(request: Request, error: Exception):
    return problem(request, 503, "The shop cannot use its database. Please try again in a moment.")


@site.exception_handler(tenure.Unconfirmed)
def unconfirmed(request: Request, error: Exception):
    return problem(request, 503, "It may or may not have started. Look at your list first.")


@site.get("/")
def home(request: Request):
    principal = shopper(request)
    values = {
        "cards": cards_of(principal.name, recent_runs(principal.name)) if principal else [],
        "encodings": ENCODINGS,
        "settings": dict(parse_qsl(request.cookies.get("settings", ""))),
    }
    page = templates.TemplateResponse(request, "shop.html", values)
    page.set_cookie("shopper", request.cookies.get("shopper") or secrets.token_hex(16), **COOKIE)
    return page


@site.get("/cards")
def cards(request: Request, who: Owner, id: Annotated[list[str] | None, Query()] = None):
    """One short request renews every card, so no number of cards or tabs uses up the six
    connections that a browser allows a site, as an event stream for each card would."""
    watched = []  # The page names its unfinished cards, so that it hears how each one ended.
    for run_id in (id or [])[:200]:
        with contextlib.suppress(HTTPException):
            watched.append(own_run(who, run_id))
    values = {"cards": cards_of(who, watched)}
    return templates.TemplateResponse(
        request, "cards.html", values, headers={"Cache-Control": "no-store"}
    )


@site.post("/imports")
def start_import(
    request: Request,
    who: Owner,
    file: UploadFile,
    encoding: Annotated[str, Form()] = "utf-8-sig",
    sku: Header = "",
    name: Header = "",
    price: Header = "",
    stock: Header = "",
):
    given = {"sku": sku, "name": name, "price": price, "stock": stock}
    columns = {field: header.strip()[:200] for field, header in given.items() if header.strip()}
    request.state.settings = columns | {"encoding": encoding[:40]}
    # Named by its content, so that sending a file twice meets the first import's key.
    path = UPLOADS / f"{who}-{hashlib.file_digest(file.file, 'sha256').hexdigest()[:32]}.csv"
    UPLOADS.mkdir(parents=True, exist_ok=True)
    file.file.seek(0)
    with tempfile.NamedTemporaryFile(dir=UPLOADS, delete=False) as copy:
        shutil.copyfileobj(file.file, copy)
    os.replace(copy.name, path)
    job = import_products.using(owner=who, meta={"file": (file.filename or "")[:200]})
    return start(job, path=str(path), encoding=encoding[:40], columns=columns)


@site.post("/exports")
def start_export(who: Owner):
    return start(export_products.using(owner=who, key=f"export:{who}"))


@site.post("/runs/{id}/cancel")
def cancel(who: Owner, id: str):
    run = own_run(who, id)
    try:
        if run.status == "needs_review":
            run.recover("cancel", by=who)
        else:
            run.cancel(by=who)
    except tenure.InvalidTransition:
        raise HTTPException(409, "It was not cancelled: it had already stopped.") from None
    return RedirectResponse(f"/#{id}", 303)


@site.post("/runs/{id}/resume")
def resume(who: Owner, id: str):
    """A shopper may decide this, since neither job has an effect that could happen twice."""
    try:
        own_run(who, id).recover("resume", by=who)
    except tenure.InvalidTransition:
        raise HTTPException(409, "It was not tried again: it no longer needs review.") from None
    return RedirectResponse(f"/#{id}", 303)


class Payment(BaseModel):
    order: int
    charge: int
    paid: bool


@site.post("/webhooks/payment")
def payment(request: Request, news: Payment):
    """The supplier may send the same news twice. Without a secret, nobody is believed."""
    secret, given = os.environ.get("SHOP_WEBHOOK_SECRET"), request.headers.get("authorization", "")
    if not (secret and secrets.compare_digest(given.encode(), f"Bearer {secret}".encode())):
        return JSONResponse({"error": "That is not the webhook's secret."}, 401)
    return {"taken": report_payment(news.order, news.charge, news.paid)}


def own_run(who: str, id: str) -> tenure.Run:
    with contextlib.suppress(tenure.NotFound):
        if (run := app.get(id)).owner == who:
            return run
    raise HTTPException(404, "You have no such run.")


def start(job: tenure.Job, **arguments: object):
    try:
        run = job.start(**arguments)
    except tenure.AlreadyRunning as error:
        run = error.run
        if run is None or run.args() != arguments:
            raise HTTPException(
                409, "That file is being imported with other settings. Cancel that, or let it end."
            ) from None
    return RedirectResponse(f"/#{run.id}", 303)
