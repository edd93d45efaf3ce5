"""Signing in to the panel with a token. The cookie is the token, so revoking one signs out."""

import re
from urllib.parse import quote, urlencode

from fastapi import APIRouter, Request, Response

from tenure._web.auth import tokens
from tenure._web.auth.authorizer import TOKEN_COOKIE
from tenure._web.panel.pages import Fields, local_path, redirect, render, set_cookie

SIGNED_IN_FOR = 7 * 86400

router = APIRouter()


def ask(request: Request) -> Response:
    wanted = quote(local_path(request)) if request.method == "GET" else "/"
    if query := request.scope["query_string"].decode("latin-1"):
        wanted += f"?{query}"
    if wanted == "/":
        return redirect(request, "/sign-in")
    return redirect(request, f"/sign-in?{urlencode({'next': wanted})}")


@router.get("/sign-in")
def sign_in_page(request: Request, next: str = "/") -> Response:
    if not request.app.state.authorizer.uses_tokens:
        return redirect(request, "/")
    return render(request, "sign_in", next=next, refused=False)


@router.post("/sign-in")
def sign_in(request: Request, fields: Fields) -> Response:
    authorizer, token = request.app.state.authorizer, fields.get("token", "").strip()
    if not authorizer.uses_tokens:
        return redirect(request, "/")
    wanted = fields.get("next", "/")
    if tokens.holder_of(authorizer.app, token) is None:
        return render(request, "sign_in", code=401, next=wanted, refused=True)
    ours = re.fullmatch(r"/[a-z][\w/-]*(\?[!-~]*)?", wanted, re.ASCII)
    response = redirect(request, wanted if ours else "/")
    set_cookie(request, response, TOKEN_COOKIE, token, SIGNED_IN_FOR)
    return response


@router.post("/sign-out")
def sign_out(request: Request, fields: Fields) -> Response:
    response = redirect(request, "/sign-in")
    set_cookie(request, response, TOKEN_COOKIE, "", 0)
    return response
