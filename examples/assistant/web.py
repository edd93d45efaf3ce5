"""The chat's page, and the two things that a user can do on it."""

import secrets
from pathlib import Path
from typing import Annotated

from fastapi import Body, Cookie, FastAPI, HTTPException, Request
from fastapi.responses import FileResponse
from jobs import app, chat

import tenure
from tenure.web import Principal, create_app

site = FastAPI()
User = Annotated[str, Cookie(alias="user")]


def authenticate(request: Request) -> Principal | None:
    """A random cookie stands in for your own sign-in."""
    user = request.cookies.get("user")
    return Principal(user) if user else None


# The page reads the run and its output from here. Only the run's owner may do so.
site.mount("/jobs", create_app(app, authenticate=authenticate))


@site.get("/")
def page(request: Request) -> FileResponse:
    response = FileResponse(Path(__file__).with_name("chat.html"))
    if authenticate(request) is None:
        response.set_cookie("user", secrets.token_hex(16), httponly=True, samesite="strict")
    return response


@site.post("/say")
def say(user: User, text: Annotated[str, Body(embed=True, min_length=1, max_length=4000)]) -> str:
    return chat.using(owner=user).send(text, user=user).id


@site.post("/decide")
def decide(
    user: User, token: Annotated[str, Body()], approvals: Annotated[dict[str, bool], Body()]
) -> None:
    for run in app.runs(job=chat, owner=user, limit=1):
        try:
            run.signal(token, {"approvals": approvals}, by=user)
        except tenure.InvalidTransition:
            raise HTTPException(409, "It is too late to decide that.") from None
