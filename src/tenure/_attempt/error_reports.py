"""Labelling log records with the attempt that made them, and logging an attempt's failure."""

from __future__ import annotations

import contextvars
import functools
import logging
import sys
import traceback
from importlib import import_module
from typing import Any

from tenure._attempt.attempt import Attempt, current
from tenure._attempt.stops import LOST
from tenure._model.hidden_runs import describe_job
from tenure._model.outcome import AttemptOutcome, Facts, decide
from tenure._model.states import Status
from tenure._util.text import masked

JOB_LOGGER = "tenure.job"

sole_attempt: Attempt | None = None
"""In an isolated runner, its one attempt. Threads without its context belong to it too."""


class _ToSentry(logging.Handler):
    """Reports failed attempts to Sentry, whose SDK by default ignores the log since version 3."""

    def emit(self, record: logging.LogRecord) -> None:
        client = sys.modules["sentry_sdk"].get_client()
        # With that integration, the application has chosen which records become events.
        if client.is_active() and client.get_integration("logging") is None:
            import_module("sentry_sdk.integrations.logging").EventHandler().handle(record)


_TO_SENTRY = _ToSentry(logging.ERROR)


def current_attempt() -> Attempt | None:
    return current.get() or sole_attempt


@functools.cache
def label_records() -> None:
    """From now on, a record names the attempt that made it, and its traceback is masked."""
    make_record = logging.getLogRecordFactory()

    def make_labelled(*args: Any, **kwargs: Any) -> logging.LogRecord:
        record = make_record(*args, **kwargs)
        attempt = current_attempt()
        if attempt is not None:
            _label(record, attempt.run_id, attempt.claim.job, attempt.claim.attempt)
        if record.exc_info and record.exc_info[1] and (attempt or record.name == "tenure"):
            text = _format(record.exc_info[1])
            safe = attempt.mask_secrets(text) if attempt else masked(text)
            # If nothing was masked, leave the traceback to the application's formatter.
            if safe != text:
                record.exc_text = safe
        return record

    logging.setLogRecordFactory(make_labelled)


def is_failure(outcome: AttemptOutcome) -> bool:
    """Whether to log the outcome as a failure. A lost run is logged by the worker that took it."""
    kinds = ("error", "failed", "timed_out", "review", "interrupted")
    return outcome.kind in kinds and outcome != LOST


def log_failure(attempt: Attempt, outcome: AttemptOutcome) -> None:
    """Logs the failure of an attempt that ended in this process, which alone has the exception."""
    if is_failure(outcome):
        cancelled = attempt.stop_request in ("cancel", "force")
        facts = Facts(on_interrupt=attempt.job.on_interrupt, cancel_asked=cancelled)
        again = decide(outcome, facts).status == Status.PENDING
        # Filters and error trackers must see what middleware has set, such as a request's id.
        variables = attempt.variables_at_error or contextvars.copy_context()
        variables.run(current.set, None)
        job = attempt.claim.job
        variables.run(log_end, *attempt.id, job, outcome, again=again, error=attempt.error)


def log_end(
    run_id: str,
    number: int,
    job: str,
    outcome: AttemptOutcome,
    *,
    again: bool,
    error: BaseException | None = None,
) -> None:
    """Makes the one record of an attempt that ended in an exception, a kill or a death."""
    # Looked up late, since `dictConfig` disables the loggers that exist when it is called.
    logger = logging.getLogger(JOB_LOGGER)
    level = logging.WARNING if again else logging.ERROR
    if not logger.isEnabledFor(level):
        return
    # Error trackers group by the template, so it holds the job and the reason, but not the run.
    what = f"{describe_job(job)} ({outcome.reason or outcome.kind})".replace("%", "%%")
    template = f"Attempt %d of run %s did not end well: {what}."
    if again:
        template += " It will be tried again."
    exc_info = None if error is None else (type(error), error, error.__traceback__)
    record = logger.makeRecord(JOB_LOGGER, level, __file__, 0, template, (number, run_id), exc_info)
    record.exc_text = outcome.trace.rstrip() or (error and masked(_format(error))) or None
    _label(record, run_id, job, number)
    if hasattr(sys.modules.get("sentry_sdk"), "get_client"):  # The application has imported it.
        logger.addHandler(_TO_SENTRY)
    logger.handle(record)


def _label(record: logging.LogRecord, run_id: str, job: str, number: int) -> None:
    vars(record).update(tenure_run_id=run_id, tenure_job=job, tenure_attempt=number)


def _format(error: BaseException) -> str:
    return "".join(traceback.format_exception(error)).rstrip("\n")
