"""Users' text: its limits, its hashes, and how it is made safe to store and to show."""

from __future__ import annotations

import hashlib
import json
import re
from collections.abc import Iterable, Iterator

from tenure._util.base_errors import InvalidArguments
from tenure._util.units import invalid
from tenure._util.value_parts import fields_of, parts_of

NAME_LIMIT = 200
"""Characters in the name of a job, queue, owner, stage, count or file."""
KEY_LIMIT = 10_000
"""Characters in a key, partition, request id, or the name of a step, effect or loop."""
MESSAGE_LIMIT = 2_000

_UNSTORABLE = re.compile("[\x00\ud800-\udfff]")
_SECRET_NAME = r"(?:pass(?:word|wd|phrase)|pwd|secret|token|(?:api|access|private)[-_]?key)"
_SECRET_KEY = re.compile(rf"{_SECRET_NAME}|authorization|cookie", re.I)
_WORD = re.compile("[A-Za-z][a-z_-]{3,15}")
MASK = "***"
_CREDENTIALS = (
    re.compile(r"(://[^\s/:@]{0,200}:)\S{1,500}(?=@)"),
    re.compile(r"((?:authorization|cookie)['\"]?\s{0,3}[:=]\s{0,3}b?['\"]?)[^'\"\n]+", re.I),
    re.compile(rf"((?:{_SECRET_NAME}|authorization|cookie)['\"],\s?b?['\"])[^'\"\n]+", re.I),
    re.compile(r"(\bbearer\s)[\w.~+/=-]{6,}", re.I),
    re.compile(
        rf"({_SECRET_NAME}[\w-]{{0,30}}\\?['\"]?\s{{0,3}}[:=]\s{{0,3}})"
        r"(?:b?\"[^\"\n]*\"|b?'[^'\n]*'|[^\s&]+)",
        re.I,
    ),
)


def checked(value: str, name: str, limit: int = NAME_LIMIT) -> str:
    """Validates text that is compared exactly, and so must be refused rather than altered."""
    if not isinstance(value, str) or not value:
        raise invalid(name, value, "a string that is not empty")
    if len(value) > limit:
        raise InvalidArguments(f"{name} has {len(value):,} characters; the limit is {limit:,}.")
    if _UNSTORABLE.search(value):
        raise InvalidArguments(f"{name} holds a NUL or a lone surrogate, which cannot be stored.")
    return str.__str__(value)


def cleaned(text: str, limit: int = MESSAGE_LIMIT) -> str:
    """Cuts and escapes text that is only shown, so that every database can store it."""
    text = _UNSTORABLE.sub(lambda match: ascii(match[0])[1:-1], text[: limit + 1])
    return text if len(text) <= limit else text[: limit - 1] + "…"


def ascii_only(text: str) -> str:
    """With escapes, for a database whose encoding lacks some characters."""
    return text.replace("…", "...").encode("ascii", "backslashreplace").decode()


def masked(text: str, secrets: Iterable[str] = ()) -> str:
    """Hides known `secrets`, and whatever has the shape of a credential."""
    from urllib.parse import quote

    for secret in sorted(secrets, key=len, reverse=True):  # One may be a part of another.
        spellings = (
            secret,
            repr(secret)[1:-1],
            json.dumps(secret)[1:-1],
            quote(secret, "", errors="replace"),
        )
        for spelling in dict.fromkeys(spellings) if len(secret) >= 4 else ():
            if spelling in text:
                text = _without(spelling, text)
    for pattern in _CREDENTIALS:
        text = pattern.sub(rf"\1{MASK}", text)
    return text


def _without(secret: str, text: str) -> str:
    """Masks the secret, but not inside paths and names, where `src/***/parsers` would reveal it."""
    public, pattern = r'^[ |]*File ".*", line \d+.*', re.escape(secret)
    if _WORD.fullmatch(secret):
        public += r"(?:\n[ |]*    .*)*"  # the frame's source too
        pattern = rf"(?<![\w/.-]){pattern}(?![\w/-]|\.\w)"
    return re.sub(rf"(?m)({public})|{pattern}", lambda found: found[1] or MASK, text)


def secrets_in(value: object, is_secret: bool = False) -> Iterator[str]:
    """The texts, at any depth, under a key or a field that is named like a secret."""
    if hasattr(value, "get_secret_value"):
        value, is_secret = value.get_secret_value(), True
    if isinstance(value, str | bytes):
        if is_secret:
            yield value if isinstance(value, str) else value.decode(errors="replace")
        return
    named = value._asdict() if hasattr(value, "_asdict") else fields_of(value) or value
    for name, part in named.items() if isinstance(named, dict) else enumerate(parts_of(value)):
        below = is_secret or (isinstance(name, str) and bool(_SECRET_KEY.search(name)))
        yield from secrets_in(part, below)


def digest(*parts: str | None) -> str:
    """128 bits as hex: what is indexed in place of long text, whatever the collation."""
    return hashlib.blake2b(json.dumps(parts).encode(), digest_size=16).hexdigest()


def digest64(*parts: str | None) -> int:
    return int(digest(*parts)[:16], 16) - 2**63
