"""Access tokens. Only a hash is stored, so a copy of the database lets nobody in."""

from __future__ import annotations

import hashlib
import re
import secrets
from typing import Any

import sqlalchemy as sa

from tenure._db.connection import StoreConnection, built_once, text_param
from tenure._db.dialects.base import Dialect
from tenure._db.schema import tokens
from tenure.errors import NotFound

SHAPE = re.compile(r"tenure_[0-9a-f]{64}")


def create(db: StoreConnection, name: str, operator: bool) -> str:
    token = f"tenure_{secrets.token_hex(32)}"
    row = {"token_hash": _hashed(token), "name": name, "operator": int(operator)}
    db.change(sa.insert(tokens), **row, created_at=db.now())
    return token


def revoke(db: StoreConnection, name: str) -> int:
    """Removes every token of that name, and returns how many there were."""
    if removed := db.change(sa.delete(tokens).where(tokens.c.name == name)):
        return removed
    raise NotFound(f"There is no token named {name!r}.")


def find(db: StoreConnection, token: str) -> Any:
    """The token's `name` and `operator`, or `None`."""
    return db.row(_find(db.dialect), hash=_hashed(token))


def _hashed(token: str) -> str:
    # With 256 random bits there is nothing to guess, so a slow hash would buy nothing.
    return hashlib.sha256(token.encode()).hexdigest()


@built_once
def _find(dialect: Dialect) -> sa.Executable:
    return sa.select(tokens).where(tokens.c.token_hash == text_param("hash"))
