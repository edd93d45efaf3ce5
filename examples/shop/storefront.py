"""The shop's site: upload a CSV, watch it, cancel it, download an export. Try: make serve"""

import hashlib
import os
import secrets
import shutil
import tempfile
from pathlib import Path
from typing import Annotated

from app import app, export_products, import_products
from fastapi import Depends, FastAPI, HTTPException, Request, UploadFile
from fastapi.responses import PlainTextResponse, RedirectResponse
from fastapi.templating import Jinja2Templates

import tenure
from tenure.web import Principal, create_app

UPLOADS = Path(os.environ.get("SHOP_UPLOADS", "uploads")).resolve()
UPLOAD_LIMIT = 200_000_000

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

# No job is exposed: import_products takes a path, which only this site may choose.
site.mount("/jobs", create_app(app, authenticate=shopper))
site.mount("/ops", create_app(app))  # for operators, who sign in with a token


@site.middleware("http")
async def limit_uploads(request: Request, call_next):
    size = request.headers.get("content-length", "")
    if request.url.path == "/imports" and not (size.isdecimal() and int(size) <= UPLOAD_LIMIT):
        return PlainTextResponse(f"An upload must state its size: {UPLOAD_LIMIT:,} at most.", 413)
    return await call_next(request)


@site.exception_handler(tenure.NotAccepted)
@site.exception_handler(tenure.DatabaseUnavailable)
@site.exception_handler(tenure.Busy)
def unavailable(request: Request, error: Exception):
    return PlainTextResponse("Nothing was started. Please try again in a moment.", 503)


@site.get("/")
def home(request: Request):
    principal = shopper(request)
    runs = app.runs(owner=principal.name, limit=5) if principal else []
    page = templates.TemplateResponse(request, "shop.html", {"runs": runs})
    if principal is None:
        page.set_cookie("shopper", secrets.token_hex(16), httponly=True, samesite="lax")
    return page


@site.post("/imports")
def start_import(who: Owner, file: UploadFile):
    # Named by its content, so that sending a file twice meets the first import's key.
    path = UPLOADS / f"{who}-{hashlib.file_digest(file.file, 'sha256').hexdigest()[:32]}.csv"
    UPLOADS.mkdir(parents=True, exist_ok=True)
    file.file.seek(0)
    with tempfile.NamedTemporaryFile(dir=UPLOADS, delete=False) as copy:
        shutil.copyfileobj(file.file, copy)
    os.replace(copy.name, path)
    return start(import_products.using(owner=who), path=str(path))


@site.post("/exports")
def start_export(who: Owner):
    return start(export_products.using(owner=who, key=f"export:{who}"))


def start(job: tenure.Job, **arguments: str):
    try:
        run = job.start(**arguments)
    except tenure.AlreadyRunning as error:
        run = error.run
    return RedirectResponse(f"/#{run.id}", 303)
