"""What the shop's page says of a shopper's runs."""

import contextlib
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from functools import cache

from app import app

import tenure

UNFINISHED = ["pending", "running", "cancel_requested", "needs_review"]
RECENT = 5


@dataclass
class Card:
    run: tenure.Run
    status: str
    message: str | None = None
    why: str | None = None
    """Why it is not moving, or what it left behind."""
    file: str | None = None
    result: dict = field(default_factory=dict)


def recent_runs(owner: str) -> list[tenure.Run]:
    """The latest few, and those that ended in the last day."""
    runs, yesterday = app.runs(owner=owner), datetime.now(UTC) - timedelta(days=1)
    return runs[:RECENT] + [run for run in runs if run.finished_at and run.finished_at > yesterday]


def cards_of(owner: str, runs: list[tenure.Run]) -> list[Card]:
    """A card for each of these runs, and for every unfinished one, however old."""
    by_id = {run.id: run for run in runs + app.runs(owner=owner, status=UNFINISHED)}
    stats = cache(app.stats)
    return [card(by_id[id], stats) for id in sorted(by_id, reverse=True)]


def card(run: tenure.Run, stats) -> Card:
    made = Card(run, run.status.replace("_", " "))
    if run.status not in ("cancel_requested", "cancelled"):  # The card has its own words for these.
        made.message = run.message
    if run.status == "cancel_requested":
        made.status = "cancelling"
        if run.health == "lost":
            made.why = "Its worker has stopped. The next worker will only record the cancel."
    elif run.health == "lost":
        made.status = "interrupted"
        made.why = "Its worker has stopped. Nothing is lost: the next worker takes it from here."
    elif run.health == "slow":
        made.why = "It has not advanced for a while."
    elif run.status == "pending":
        made.status, made.why = "waiting", why_waiting(run, stats()[run.job])
    elif run.status == "needs_review":
        made.why = f"{what_was_imported(run)} Try again, or cancel it and start afresh."
    elif run.finished_at and run.status != "completed":
        made.why = what_was_imported(run)
    with contextlib.suppress(tenure.NoResult):  # After a week, only the status is kept.
        made.file = run.meta().get("file")
        if run.status == "completed":
            made.result = run.result()
    return made


def what_was_imported(run: tenure.Run) -> str:
    if run.job != "import_products":
        return ""
    # An import's counts commit with its products, so they tell even after a crash.
    return "The whole file was imported first." if run.counts else "Nothing was imported."


def why_waiting(run: tenure.Run, job) -> str:
    if not job.workers:
        return "No worker is running."
    if run.job == "import_products" and job.running:
        return "Another import is under way, and imports go one at a time."
    return "It has not had its turn yet."
