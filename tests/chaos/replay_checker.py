"""The checker's tests of replays and undos."""

DECIDED_ONCE = ("path", "fastest", "verdict", "choice", "patch")
UNDOS = {"book": "unbook", "debit": "refund"}


def same_path(evidence):
    for (token, what), notes in evidence.noted.items():
        if (kind := what.partition(" ")[0]) in DECIDED_ONCE and notes[1:]:
            evidence.checked[f"replays that kept their {kind}"] += len(notes) - 1
            if kind == "choice":
                evidence.checked[f"choices won by {notes[0]['value']}"] += 1
            if any(note["value"] != notes[0]["value"] for note in notes):
                yield f"the {what} of {token} changed: {[note['value'] for note in notes]}"


def checkouts(evidence):
    for run in evidence.runs_of("checkout"):
        token = run["token"]
        paid = [way for way in ("card", "wallet") for _ in evidence.applied[token, way]]
        shipped = [way for way in ("card", "wallet") for _ in evidence.written[token, f"by {way}"]]
        evidence.checked["payments by wallet after a caught error"] += "wallet" in paid
        if paid[1:] or (run["status"] == "completed" and not (paid and paid == shipped)):
            yield f"{run['id']} paid by {paid}, and shipped as paid by {shipped}"


def deploys(evidence):
    for run in evidence.runs_of("subscribe"):
        fees = len(evidence.applied[run["token"], "fee"])
        releases = {note["value"] for note in evidence.noted[run["token"], "release"]}
        strayed = any("`renamed=`" in (event["note"] or "") for event in run["events"])
        evidence.checked["runs replayed by changed code"] += len(releases) > 1
        evidence.checked["runs stopped for straying"] += strayed
        if fees > 1 or (run["status"] == "completed" and not fees):
            yield f"{run['id']} paid its fee {fees} times, under the releases {sorted(releases)}"


def undos(evidence):
    """No operator gives up an undo, so every order that has ended is whole or is undone."""
    for run in evidence.runs_of("order", "shared_order"):
        if not run["finished_at"]:
            continue
        token = run["token"]
        done = [name for name in UNDOS if evidence.applied[token, name]]
        done += ["reserve"] * len(evidence.written[token, "reserved"])
        undone = []
        for name, undo in UNDOS.items():
            # The supplier drops the repeats of an idempotent call.
            calls = evidence.applied[token, undo][: 1 if name == "book" else None]
            undone += [(call["at"], name) for call in calls]
        began = {note["attempt"]: note["at"] for note in evidence.noted[token, "releasing"]}
        for row in evidence.written[token, "released"]:
            undone.append((began.get(row["attempt"], float("inf")), "reserve"))
        undone = [name for _, name in sorted(undone)]
        completed = run["status"] == "completed"
        evidence.checked["undos"] += len(undone)
        evidence.checked[f"orders {'undone and ' * bool(undone)}{run['status']}"] += 1
        evidence.checked["orders reviewed while undoing"] += bool(undone) and any(
            event["status"] == "needs_review" and "undos left" in (event["note"] or "")
            for event in run["events"]
        )
        if undone != ([] if completed else done) or (completed and done != [*UNDOS, "reserve"]):
            yield f"{run['id']} is {run['status']}. Newest first it did {done}, and undid {undone}"
