"""Which attempt, and which of its transactions, the calling thread or task belongs to."""

from __future__ import annotations

from contextvars import ContextVar
from typing import TYPE_CHECKING

from tenure._model.attempts import current_attempt

if TYPE_CHECKING:
    from tenure._attempt.attempt import Attempt


# Which attempt the calling thread or task belongs to, if any.


current: ContextVar[Attempt | None] = current_attempt


current_transaction: ContextVar[object] = ContextVar("tenure_transaction", default=None)
"""The transaction that the caller entered last, or that its task was created in."""
inside: ContextVar[str | None] = ContextVar("tenure_inside", default=None)
"""Names the function of the user's that the caller is in, if a wait must not break that off."""
MAP_SOURCE = "the arguments of a map"
