"""Tests each promise against what a fault run left behind. It shares no code with Tenure."""

import json
import re
from collections import Counter, defaultdict
from itertools import chain, pairwise

from tests.chaos import replay_checker, stream_checker, workflow_checker
from tests.chaos.terms import PASSWORD, ROWS

FINAL = {"completed", "failed", "cancelled", "timed_out"}
NEXT = {
    "pending": {"pending", "running", "waiting", "cancelled", "timed_out", "needs_review"},
    "running": FINAL | {"cancel_requested", "pending", "waiting", "needs_review"},
    "cancel_requested": FINAL | {"pending", "waiting", "needs_review"},
    "needs_review": {"pending", "waiting", "failed", "cancelled"},
    "waiting": FINAL | {"pending", "waiting", "needs_review"},
}
NOT_MOVES = {"resolved", "rerun", "cancel_forced", "signalled", "tick_skipped"}
NOT_MOVES |= {"message_sent", "messages_passed"}
IMPORTS = {"load", "careful", "shared"}
ORM_IMPORTS = {"load_orm", "load_async"}


def check(evidence):
    """Returns a (promise, sentence) for each violation."""
    runs, ledger, answers = evidence.runs, evidence.ledger, evidence.told("start")
    supplier_log, worker_logs = evidence.supplier_log, evidence.logs
    results = {row["run_id"]: row["value"] for row in evidence.table("tenure_results")}
    checks = {
        "accepted means recorded": _accepted(runs, answers),
        "one active run per key": _one_per_key(runs),
        "only the holder writes": _exactly_once(runs, ledger),
        "slow is not dead": _liveness(runs),
        "time is one budget": _budget(runs, ledger),
        "doubt is a state": _effects(runs, supplier_log),
        "status is honest and private": _honest(runs, worker_logs),
        "trouble is loud": _loud(runs, worker_logs),
        "no child outlives its parent": workflow_checker.trees(runs, ledger, results),
        "no wake-up is lost": workflow_checker.wake_ups(runs),
        "no change is missed": workflow_checker.follow_ups(ledger),
        "a line keeps its order": workflow_checker.lines(ledger, answers),
        "a tick or a bulk rerun happens once": workflow_checker.repeats(runs),
        "a replay takes the same path, or stops": chain(
            replay_checker.same_path(evidence),
            replay_checker.checkouts(evidence),
            replay_checker.deploys(evidence),
        ),
        "nothing said is lost or doubled": chain(
            stream_checker.messages(evidence),
            stream_checker.restarts(evidence),
            stream_checker.output(evidence),
        ),
        "what was done is undone": replay_checker.undos(evidence),
        "a file has each byte once": stream_checker.files(evidence),
        "no window is over a limit": stream_checker.limits(evidence),
        "a rekey leaves nothing behind": stream_checker.encryption(evidence),
    }
    return [(promise, problem) for promise, problems in checks.items() for problem in problems]


def _accepted(runs, answers):
    recorded = defaultdict(list)
    for run in runs:
        if run["rerun_of"] is None and run["parent"] is None:
            recorded[run["token"]].append(run["id"])
    for told in answers:
        found = recorded[told["token"]]
        allowed = {"accepted": [[told.get("run")]], "unconfirmed": [[], [told.get("run")]]}
        if found not in allowed.get(told["answer"], [[]]):
            yield f"a caller was told {told}, and the runs are {found}"


def _one_per_key(runs):
    by_key = defaultdict(list)
    for run in runs:
        if run["key"] and run["started_at"] and run["finished_at"]:
            by_key[run["key"]].append(run)
    for key, holders in by_key.items():
        for first, second in pairwise(sorted(holders, key=lambda run: run["started_at"])):
            if second["started_at"] < first["finished_at"]:
                yield f"{second['id']} began under {key} before {first['id']} had ended"


def _exactly_once(runs, ledger):
    written = defaultdict(list)
    for row in ledger:
        written[row["token"], row["kind"]].append(row)
    for run in runs:
        if run["job"] not in IMPORTS | ORM_IMPORTS or run["resumed_by"]:
            continue
        rows, payments = written[run["token"], "row"], written[run["token"], "payment"]
        numbers = [row["n"] for row in rows]
        if numbers != list(range(len(rows))) or len(payments) > 1:
            yield f"{run['id']} wrote the rows {numbers} and {len(payments)} payments"
        if json.loads(run["counts"] or "{}").get("rows", 0) != len(rows):
            yield f"{run['id']} counts {run['counts']}, and wrote {len(rows)} rows"
        if run["status"] == "completed" and (len(rows), len(payments)) != (ROWS, 1):
            yield f"{run['id']} completed with {len(rows)} rows and {len(payments)} payments"
        attempts = [row["attempt"] for row in rows + payments if row["run_id"] == run["id"]]
        if attempts != sorted(attempts):
            yield f"an earlier attempt of {run['id']} wrote after a later one"


def _liveness(runs):
    for run in runs:
        if run["status"] not in FINAL:
            yield f"{run['id']} was left {run['status']}"
        if run["job"] == "slow" and any(e["kind"] == "interrupted" for e in run["events"]):
            yield f"{run['id']} was taken from a live worker"


def _budget(runs, ledger):
    for run in runs:
        if run["job"] == "stubborn" and run["status"] == "completed":
            yield f"{run['id']} completed after its budget"
    for run_id in {row["run_id"] for row in ledger if row["kind"] == "late"}:
        yield f"{run_id} committed after its budget"


def _effects(runs, supplier_log):
    calls, denials, keys = Counter(), Counter(), defaultdict(set)
    for entry in supplier_log:
        if entry["path"] == "/verify":
            denials[entry["key"]] += not entry["applied"]
        elif entry["applied"]:
            keys[entry["token"], entry["name"]].add(entry["key"])
            calls[entry["key"]] += entry["mode"] != "again"
    for key, count in calls.items():
        if count > 1 + denials[key]:
            yield f"the effect {key} was called {count} times, and denied {denials[key]} times"
    for effect, used in keys.items():
        if len(used) > 1:
            yield f"the effect {effect} had the keys {used}"
    for run in runs:
        if run["job"] in IMPORTS and run["status"] == "completed":
            for first in range(0, ROWS, 20):
                if not keys.get((run["token"], f"batch:{first}")):
                    yield f"{run['id']} completed without its effect at row {first}"


def _loud(runs, worker_logs):
    """An isolated runner logs a failure before it reports it, so no kill can lose the line."""
    logged = set(re.findall(r"ERROR Attempt (\d+) of run (\w+) ", "".join(worker_logs)))
    for run in runs:
        for event in run["events"] if run["job"] == "leaky" else ():
            silent = (str(event["attempt"]), run["id"]) not in logged
            if event["kind"] == "failed" and silent:
                yield f"the failure of {run['id']} was not logged"


def _is_move(event):
    # A parent's cancel leaves a child in review where it is, and only marks it.
    marks = (event["kind"], event["status"]) == ("cancel_requested", "needs_review")
    return event["kind"] not in NOT_MOVES and not marks


def _honest(runs, worker_logs):
    if any(PASSWORD in log for log in worker_logs):
        yield "a worker's log holds the password"
    for run in runs:
        if PASSWORD in repr(run):
            yield f"the status or history of {run['id']} holds the password"
        # An attempt's start is stored when the attempt ends, and the last one only in the row.
        events = [event for event in run["events"] if _is_move(event)]
        if run["attempt_began_at"]:
            events.append({"kind": "started", "status": "running", "attempt": run["attempt"]})
        events.sort(key=lambda event: (event["attempt"], event["kind"] != "started"))
        if run["status"] == "completed":
            events.append({"kind": "completed", "status": "completed"})
        # A waiting run is stored as pending. One that is started into a line begins as waiting.
        path = ["waiting" if event.get("waiting") else event["status"] for event in events]
        path.insert(0, "waiting" if events and events[0]["kind"] == "woken" else "pending")
        if path[-1] != run["status"] or any(b not in NEXT.get(a, ()) for a, b in pairwise(path)):
            yield f"{run['id']} is {run['status']}, and went {path}"
        # Only a run that has undos to call is put back after a cancel, or while it is pending.
        undoes = run["job"] in ("order", "shared_order") and run["status"] != "completed"
        if ("pending", "pending") in pairwise(path) and not undoes:
            yield f"{run['id']} was put back while it was pending: {path}"
        cancelled = path.index("cancel_requested") if "cancel_requested" in path else len(path)
        if "pending" in path[cancelled:] and not undoes:
            yield f"{run['id']} went back to pending after a cancel: {path}"
        for before, event in zip(path, events, strict=False):
            if before == "needs_review" and event.get("actor") != "operator":
                yield f"{run['id']} left review with nobody named"
