"""The worker's own log, and capturing what a job logs. Neither shows an exception's text."""

from __future__ import annotations

import logging

from tenure._context.attempt import current
from tenure._context.execution import hide
from tenure._text import cleaned, masked

log = logging.getLogger("tenure")

_LINE_LIMIT = 8_000
_UNSENT_LINES = 1_000


def configure() -> None:
    """Logs to standard error, unless the application has set up logging by itself."""
    root = logging.getLogger()
    if not root.handlers:
        handler = logging.StreamHandler()
        handler.setFormatter(_Discreet())
        root.addHandler(handler)
        root.setLevel(logging.INFO)
        # These would log every migration's internals and every URL, its query included.
        for name in ("alembic", "httpx"):
            logging.getLogger(name).setLevel(logging.WARNING)


def capture() -> None:
    logging.getLogger().addHandler(_Capture())


class _Discreet(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        attempt = current.get()
        text = cleaned(record.getMessage(), _LINE_LIMIT)
        text = f"[run {attempt.hold[0]}] {hide(attempt, text)}" if attempt else masked(text)
        if record.exc_info and record.exc_info[0]:
            text += f" ({record.exc_info[0].__name__})"
        # One record is one line, whatever a job's data holds.
        text = "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)
        return f"{self.formatTime(record)} {record.levelname} {text}"


class _Capture(logging.Handler):
    def __init__(self) -> None:
        super().__init__()
        self.setFormatter(logging.Formatter("%(asctime)s %(levelname)s %(name)s: %(message)s"))

    def emit(self, record: logging.LogRecord) -> None:
        attempt = current.get()
        if attempt is not None and len(attempt.log) < _UNSENT_LINES:
            try:
                attempt.log.append(hide(attempt, cleaned(self.format(record), _LINE_LIMIT)) + "\n")
            except Exception:
                self.handleError(record)
