"""A worker's logging: its default format, writing without waiting, and capturing a job's lines."""

from __future__ import annotations

import contextlib
import contextvars
import logging
import queue
import threading
from collections.abc import Callable, Iterator
from typing import Any

from tenure._attempt import error_reports
from tenure._attempt.error_reports import JOB_LOGGER, current_attempt
from tenure._model.attempts import AttemptRecord
from tenure._model.states import Status
from tenure._util.logs import log
from tenure._util.text import cleaned, masked

_LINE_LIMIT = 8_000
_UNSENT_LINES = 1_000
_UNWRITTEN_RECORDS = 10_000


def configure() -> None:
    """Logs to standard error, unless the application has set up logging by itself."""
    log.disabled = False  # `dictConfig` disables every logger that was there before the app
    error_reports.label_records()
    root = logging.getLogger()
    if not root.handlers:
        handler = logging.StreamHandler()
        handler.setFormatter(_OneLineFormatter())
        root.addHandler(handler)
        root.setLevel(logging.INFO)
        # At INFO, httpx logs every URL, with its query.
        logging.getLogger("httpx").setLevel(logging.WARNING)


def log_death(record: AttemptRecord, status: Status) -> None:
    """For an attempt whose runner was killed or died, and so could not log its own end."""
    error_reports.log_end(*record[:3], record.outcome, again=status == Status.PENDING)


class BackgroundWriter:
    """Calls the handlers of some loggers on a thread of its own.

    A full pipe or a slow handler must not hold up a beat, a kill or the end of a run.
    """

    def __init__(self, *names: str) -> None:
        self._loggers = [logging.getLogger(name) for name in names]
        self._calls: queue.Queue[Callable[[], object] | None] = queue.Queue()
        self._dropped = 0
        self._thread = threading.Thread(target=self._write, name="tenure-log", daemon=True)
        self._thread.start()
        for logger in self._loggers:
            logger.filters.insert(0, self._divert)

    def flush(self, timeout: float) -> None:
        written = threading.Event()
        self._calls.put(written.set)
        written.wait(timeout)

    def close(self, timeout: float = 5.0) -> None:
        self._calls.put(None)
        self._thread.join(timeout)
        for logger in self._loggers:
            logger.removeFilter(self._divert)

    def _divert(self, record: logging.LogRecord) -> bool:
        if threading.current_thread() is self._thread:
            return True
        if self._calls.qsize() < _UNWRITTEN_RECORDS:
            # Handlers and filters read context variables, such as an error tracker's scope.
            context, logger = contextvars.copy_context(), logging.getLogger(record.name)
            self._calls.put(lambda: context.run(logger.handle, record))
        else:
            self._dropped += 1
        return False

    def _write(self) -> None:
        while call := self._calls.get():
            try:
                call()
                if self._dropped and self._calls.empty():
                    dropped, self._dropped = self._dropped, 0
                    log.warning("A slow log handler made %d records go unwritten.", dropped)
            except Exception as error:
                _report_broken_handler(error)


def _report_broken_handler(error: Exception) -> None:
    if logging.lastResort is not None:
        text = f"A log handler or filter raised {type(error).__name__}."
        logging.lastResort.handle(logging.makeLogRecord({"msg": text}))


@contextlib.contextmanager
def in_background() -> Iterator[None]:
    with contextlib.closing(BackgroundWriter(log.name, JOB_LOGGER)):
        yield


def capture() -> None:
    """Copies what is logged during an attempt to its diagnostics."""
    handler, make_record = _Capture(), logging.getLogRecordFactory()

    def make_captured(name: str | None, *args: Any, **kwargs: Any) -> logging.LogRecord:
        if name not in (None, JOB_LOGGER):
            # Add the handler to the last logger that the record will reach, which may not be the
            # root.
            logger = logging.getLogger(name)
            while logger.propagate and logger.parent is not None:
                logger = logger.parent
            if handler not in logger.handlers:
                logger.addHandler(handler)
        return make_record(name, *args, **kwargs)

    logging.setLogRecordFactory(make_captured)


class _OneLineFormatter(logging.Formatter):
    """Shows an exception's type, and never its text."""

    def format(self, record: logging.LogRecord) -> str:
        attempt = current_attempt() if record.name != JOB_LOGGER else None
        text = cleaned(record.getMessage(), _LINE_LIMIT)
        text = f"[run {attempt.run_id}] {attempt.mask_secrets(text)}" if attempt else masked(text)
        if record.exc_info and record.exc_info[0]:
            text += f" ({record.exc_info[0].__name__})"
        # One record is one line, whatever a job's data holds.
        if not text.isprintable():
            text = "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)
        return f"{self.formatTime(record)} {record.levelname} {text}"


class _Capture(logging.Handler):
    def __init__(self) -> None:
        super().__init__()
        self.setFormatter(logging.Formatter("%(asctime)s %(levelname)s %(name)s: %(message)s"))
        self._last: logging.LogRecord | None = None

    def emit(self, record: logging.LogRecord) -> None:
        attempt = current_attempt()
        # A record comes by twice if a logger that has this handler is made to propagate again.
        if attempt is None or record.name == JOB_LOGGER or record is self._last:
            return
        self._last = record
        if len(attempt.log) < _UNSENT_LINES:
            try:
                line = attempt.mask_secrets(cleaned(self.format(record), _LINE_LIMIT))
                attempt.log.append(f"{line}\n")
            except Exception:
                self.handleError(record)
        elif len(attempt.log) == _UNSENT_LINES:
            attempt.log.append("Lines are missing here: the job logged too fast.\n")
