"""What a fenced transaction needs from the connection that it runs on."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, Protocol

from tenure._util.logs import warn_sparingly

if TYPE_CHECKING:
    from tenure._db.connection import StoreConnection


ALREADY_ENDED = (
    "The transaction had already ended: the job rolled it back, or caught a database error that "
    "did. Let that error leave the block, or use a savepoint."
)


class TransactionAdapter(Protocol):
    """One transaction on one kind of connection."""

    db: StoreConnection
    after_commit: list[Callable[[], None]]
    """The application's listeners, to call once the transaction has committed and been closed."""

    def open(self) -> Any:
        """Begins, and returns what the job is given. `Busy` or `DatabaseUnavailable` is retried."""

    def interrupt(self) -> None:
        """Ends the running statement, from another thread."""

    def intact(self) -> bool:
        """False if the transaction was rolled back or committed without Tenure's knowledge."""

    def commit(self) -> None: ...

    def caused(self, error: Exception) -> bool:
        """Whether a database's error came from this connection, and not from another database."""

    def broken(self) -> bool:
        """Whether the connection was lost."""

    def abandon(self) -> None:
        """Drops every pooled connection, since the server takes no more writes."""

    def close(self) -> None:
        """Rolls back what was not committed. Never raises, and may follow a failed `open`."""


def warn_untidy(error: Exception) -> None:
    warn_sparingly("Tidying a job's connection failed (%s), so it is closed.", type(error).__name__)


def answers(db: StoreConnection) -> bool:
    """Finds a failure in a statement that the job ran straight on the driver."""
    try:
        db.sql("SELECT 1")
    except Exception:
        return False
    return True
