"""Access tokens. Only a hash is stored, so a copy of the database lets nobody in."""

from __future__ import annotations

import hashlib
import re
import secrets
from collections.abc import Collection

import sqlalchemy as sa

from tenure._api.app import App
from tenure._db.connection import StoreConnection, built_once, text_param
from tenure._db.dialects.base import Dialect
from tenure._db.schema import tokens
from tenure._runs.runtime import runtime_of
from tenure._web.auth.access import Principal
from tenure.errors import NotFound

SHAPE = re.compile(r"tenure_[0-9a-f]{64}")


def _hashed(token: str) -> str:
    # With 256 random bits there is nothing to guess, so a slow hash would buy nothing.
    return hashlib.sha256(token.encode()).hexdigest()


@built_once
def _find(dialect: Dialect) -> sa.Executable:
    return sa.select(tokens).where(tokens.c.token_hash == text_param("hash"))


@built_once
def _find_many(dialect: Dialect) -> sa.Executable:
    return sa.select(tokens.c.token_hash).where(dialect.among(tokens.c.token_hash, "hashes"))


def create(app: App, name: str, *, operator: bool) -> str:
    def insert(db: StoreConnection) -> str:
        token = f"tenure_{secrets.token_hex(32)}"
        row = {"token_hash": _hashed(token), "name": name, "operator": int(operator)}
        db.change(sa.insert(tokens), **row, created_at=db.now())
        return token

    return runtime_of(app).database.write(insert)


def revoke(app: App, name: str) -> int:
    """Removes every token of that name, and returns how many there were."""
    delete = sa.delete(tokens).where(tokens.c.name == name)
    if removed := runtime_of(app).database.write(lambda db: db.change(delete)):
        return removed
    raise NotFound(f"There is no token named {name!r}.")


def revoked(app: App, given: Collection[str]) -> set[str]:
    """Those of these tokens that no longer let anyone in."""
    by_hash = {_hashed(token): token for token in given}

    def kept(db: StoreConnection) -> set[str]:
        found = db.rows(_find_many(db.dialect), hashes=db.dialect.pack(list(by_hash)))
        return {by_hash[row.token_hash] for row in found}

    return set(given) - runtime_of(app).database.read(kept) if given else set()


def holder_of(app: App, token: str) -> Principal | None:
    if not SHAPE.fullmatch(token):
        return None
    row = runtime_of(app).database.read(lambda db: db.row(_find(db.dialect), hash=_hashed(token)))
    return None if row is None else Principal(row.name, bool(row.operator))
