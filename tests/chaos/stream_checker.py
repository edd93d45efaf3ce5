"""The checker's tests of messages, restarts, output, files, limits and encryption."""

import json
from collections import Counter
from itertools import groupby

from tests.chaos.evidence import grouped, id_of, sealed_by
from tests.chaos.terms import AT_ONCE, EXPORTED, STARTS, THROTTLED

OUTPUT = ["begin", "one", "two", "three", "rows", *range(EXPORTED), "end"]
PRIVATE = {
    "tenure_runs": ["args", "message"],
    "tenure_events": ["note"],
    "tenure_results": ["value"],
    "tenure_records": ["value"],
    "tenure_signals": ["value"],
    "tenure_messages": ["value"],
    "tenure_output": ["content"],
    "tenure_file_chunks": ["data"],
    "tenure_diagnostics": ["trace", "log"],
}


def messages(evidence):
    heard = [(row["token"], row["n"]) for row in evidence.ledger if row["kind"] == "heard"]
    committed = {(row["token"], row["n"]) for row in evidence.ledger if row["kind"] == "sent"}
    found = Counter(heard)
    statuses = {run["id"]: run["status"] for run in evidence.runs}
    for row in evidence.table("tenure_messages"):
        said = json.loads(row["value"])
        found[said["sender"], said["n"]] += 1
        evidence.checked["messages left unread by a failed run"] += 1
        if statuses.get(row["run_id"]) == "completed":
            yield f"{row['run_id']} completed, and kept the unread message {said}"
    accepted = set()
    for told in evidence.told("message"):
        message, way, answer = (told["sender"], told["n"]), told["way"], told["answer"]
        allowed = {"accepted": [1], "refused": [0], "unconfirmed": [0, 1]}[answer]
        if way == "committed" and answer == "unconfirmed":
            allowed = [int(message in committed)]
        if found[message] not in allowed:
            yield f"the message {message} ({way}) was {answer}, and came {found[message]} times"
        accepted |= {message} if answer == "accepted" else set()
        evidence.checked[f"messages, {way}"] += 1
    evidence.checked["messages passed on at a run's end"] += sum(
        event["kind"] == "messages_passed" for run in evidence.runs for event in run["events"]
    )
    # A message that was not confirmed may have been accepted at any time, and so has no place.
    in_order = sorted((each for each in heard if each in accepted), key=lambda each: each[0])
    for sender, group in groupby(in_order, key=lambda each: each[0]):
        if (numbers := [n for _, n in group]) != sorted(numbers):
            yield f"the messages of {sender} came in the order {numbers}"


def restarts(evidence):
    for run_id, rows in grouped(evidence.written["chat", "life"], "run_id").items():
        lives = [row["n"] for row in rows]
        evidence.checked["restarts"] += len(lives)
        if lives != list(range(lives[0], lives[0] + len(lives))):
            yield f"{run_id} had the lives {lives}"
    for run_id, notes in grouped(evidence.noted["chat", "greeting"], "run").items():
        pairs = {tuple(note["value"]) for note in notes}
        if not len(pairs) == len(dict(pairs)) == len({key for _, key in pairs}):
            yield f"the lives of {run_id} had the effect keys {sorted(pairs)}"


def output(evidence):
    heard = grouped([row for row in evidence.ledger if row["kind"] == "heard"], "run_id")
    expected = {
        run["id"]: [row["n"] for row in heard[run["id"]]] for run in evidence.runs_of("chat")
    }
    expected |= {
        run["id"]: OUTPUT for run in evidence.runs_of("export") if run["status"] == "completed"
    }
    views = [("reader", run, each["items"]) for run, each in evidence.readings.items()]
    views += [("follower", told["run"], told["items"]) for told in evidence.told("output")]
    for who, run_id, items in views:
        if run_id in expected:
            evidence.checked[f"items of output, to a {who}"] += len(items)
            if items != expected[run_id]:
                yield f"a {who} of {run_id} ended up with {items}"
    evidence.checked["withdrawals of output"] += sum(
        row["work"] == "withdrawal" for row in evidence.read("tenure_output")
    )


def files(evidence):
    for run in evidence.runs_of("export"):
        if run["status"] == "completed" and (reading := evidence.readings.get(run["id"])):
            evidence.checked["files"] += 1
            if reading["file"] != "".join(f"{run['token']} {n}\n" for n in range(EXPORTED)):
                yield f"the file of {run['id']} holds {reading['file'].replace(run['token'], '')!r}"


def _attempts(run):
    """When each attempt was claimed, and when the run was no longer held."""
    began = None
    for event in run["events"]:
        if event["kind"] == "started":
            began = event["at"]
        elif began and event["status"] not in ("running", "cancel_requested"):
            yield began, event["at"]
            began = None
    if run["status"] == "completed":
        yield run["attempt_began_at"], run["finished_at"]


def limits(evidence):
    runs = evidence.runs_of("call_api", "call_api_slowly")
    held = [(*times, run["arguments"]["account"]) for run in runs for times in _attempts(run)]
    evidence.checked["attempts under shared limits"] += len(held)
    running = []
    for began, ended, account in sorted(held):
        running = [*(each for each in running if each[0] > began), (ended, account)]
        accounts = [account for _, account in running]
        if len(accounts) > AT_ONCE or len(set(accounts)) < len(accounts):
            yield f"at {began}, runs of the accounts {accounts} were held at once"
    # A claim is counted under the limit's lock: after the claim before it, and before its own time.
    # This takes each as counted at the earliest moment that the rate allows.
    counted, previous = [], 0
    for began, together in groupby(sorted(began for began, *_ in held)):
        for _ in together:
            fits = counted[-STARTS[0]] + STARTS[1] * 10**6 if len(counted) >= STARTS[0] else 0
            counted.append(min(began, max(previous, fits)))
            if began < fits:
                yield f"the claim at {began} came {fits - began} us before the rate had room"
        previous = began
    # Likewise, a throttle's turn comes between its call and its return.
    turns = sorted(
        (note["value"], note["at"]) for note in evidence.diary if note["what"] == "throttled"
    )
    evidence.checked["throttles"] += len(turns)
    for at, (asked, _) in enumerate(turns):
        for count, end in enumerate(sorted(end for _, end in turns[at : at + 20])):
            if end - asked < count // THROTTLED[0] * THROTTLED[1] - 0.05:
                yield f"{count + 1} throttles passed within {end - asked:.2f} s"


def encryption(evidence):
    dropped = {id_of(key) for key in evidence.dropped_keys}
    for table, columns in PRIVATE.items() if evidence.all_encrypted else ():
        rows = evidence.read(table)
        for column in columns:
            keys = Counter(sealed_by(row[column]) for row in rows if row[column] is not None)
            evidence.checked["encrypted values"] += keys.total()
            for key in keys.keys() & {None, *dropped}:
                state = f"under the dropped key {key}" if key else "plain"
                yield f"{keys[key]} values of {table}.{column} are {state}"
    for run_id, reading in evidence.readings.items():
        if reading["error"]:
            yield f"{run_id} could not be read: {reading['error']}"
