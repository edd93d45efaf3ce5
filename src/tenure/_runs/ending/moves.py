"""A change of status that has been decided, and is still to be applied."""

from __future__ import annotations

from collections.abc import Mapping
from types import MappingProxyType
from typing import Any, NamedTuple

from tenure._model.outcome import Decision
from tenure._runs.rows import RunRow


class Move(NamedTuple):
    run: RunRow
    """As it was read under its lock."""
    decision: Decision
    by: str | None = None
    note: str | None = None
    """For the history, in place of the decision's message."""
    columns: Mapping[str, Any] = MappingProxyType({})
    """What else to change in the row."""
