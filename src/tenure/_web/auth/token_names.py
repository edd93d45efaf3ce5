"""Tokens for the HTTP API and the panel."""

from __future__ import annotations

from typing import NamedTuple

from tenure._api.app import App
from tenure._runs.runtime import runtime_of
from tenure._web.auth import tokens


class TokenHolder(NamedTuple):
    name: str
    operator: bool


def create(app: App, name: str, *, operator: bool) -> str:
    return runtime_of(app).database.write(tokens.create, name, operator)


def revoke(app: App, name: str) -> int:
    """Returns how many tokens had that name."""
    return runtime_of(app).database.write(tokens.revoke, name)


def holder_of(app: App, token: str) -> TokenHolder | None:
    if not tokens.SHAPE.fullmatch(token):
        return None
    row = runtime_of(app).database.read(tokens.find, token)
    return None if row is None else TokenHolder(row.name, bool(row.operator))
