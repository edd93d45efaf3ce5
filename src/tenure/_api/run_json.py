"""Runs and times in the form that the command line and the HTTP API use."""

from __future__ import annotations

import dataclasses
from datetime import UTC, datetime
from typing import Any

from tenure._model.reports import Eta
from tenure._util.units import invalid


def as_json(value: Any) -> Any:
    if dataclasses.is_dataclass(value):
        return {f.name: as_json(getattr(value, f.name)) for f in dataclasses.fields(value)}
    if isinstance(value, Eta):
        return value._asdict()
    if isinstance(value, list | tuple):
        return [as_json(item) for item in value]
    return value.isoformat() if isinstance(value, datetime) else value


def parse_time(text: str, name: str) -> datetime:
    """Reads ISO 8601. A time without a zone is UTC, like every time that Tenure prints."""
    try:
        found = datetime.fromisoformat(text)
    except ValueError:
        raise invalid(name, text, "a time such as 2027-03-01 or 2027-03-01T09:30:00Z") from None
    return found if found.tzinfo else found.replace(tzinfo=UTC)


def parse_before(text: str, name: str) -> datetime | str:
    """A run's id, or a time."""
    return parse_time(text, name) if "-" in text or ":" in text else text


def format_before(before: datetime | str) -> str:
    """Writes UTC as `Z`, because the plus of `+00:00` would turn into a space in a URL."""
    return before if isinstance(before, str) else before.isoformat().replace("+00:00", "Z")
