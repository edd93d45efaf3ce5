"""Recording starts that do not refuse a busy key: `join`, `follow`, `replace` and `queue`.

Each function returns the id of the run that answers each of the request's items, in their order.
A debounce is a `follow` with a delay, which each later start renews: see `_debounced`.
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from tenure._db.connection import StoreConnection
from tenure._features.keys import lines, settling
from tenure._features.keys.lines import Entry
from tenure._features.waits import revisits
from tenure._model import labels
from tenure._model.start_request import DEBOUNCE_FACTOR, StartRequest
from tenure._model.values.stored_json import compact
from tenure._runs import rows, tags
from tenure._runs.ending import transitions
from tenure._runs.rows import RunRow
from tenure._runs.starting import inserts

Item = dict[str, Any]


def join(db: StoreConnection, request: StartRequest, busy: Mapping[str, RunRow]) -> list[str]:
    """`busy` is what `lines.busy` found. It locks nothing."""
    settling.require(request, "read", list(busy.values()))
    answers = {key: run.id for key, run in busy.items()}
    new = [
        item
        for item in request.items
        if answers.setdefault(item["key_hash"], item["id"]) == item["id"]
    ]
    if new:
        inserts.insert(db, replace(request, items=new))
    return [answers[key] for key in request.column("key_hash")]


def line_up_without_locks(db: StoreConnection, request: StartRequest) -> list[str]:
    """Only inserts, and so waits for nobody. A worker settles the lines after the commit.

    It never answers with the present follower, which could begin before this transaction commits.
    """
    answers, new, _ = _merge(request, {})
    lines.add(db, _insert_waiting(db, request, new))
    revisits.leave_lines(db, {item["key_hash"]: item["id"] for item in new})
    return answers


def line_up(db: StoreConnection, request: StartRequest) -> list[str]:
    """Needs a READ COMMITTED transaction that may lock runs, and is retried after a conflict."""
    keys = set(request.column("key_hash"))
    held = settling.settle(db, keys)
    present = {}
    if request.signatures:
        now = db.now()
        for each in settling.lock_followers(db, lines.followers(db, held)):
            # A follower whose time is up will never begin, so no start is given to it.
            if each.run.expires_at is None or each.run.expires_at > now:
                present[each.entry.key_hash] = each
    answers, new, absorbed = _merge(request, present)
    if absorbed:
        _apply_absorbed(db, request, [(present[each["key_hash"]], each) for each in absorbed], held)
    first: dict[str, Item] = {}
    for item in new:
        if item["key_hash"] not in held:
            first.setdefault(item["key_hash"], item)
    behind = [item for item in new if first.get(item["key_hash"]) is not item]
    entries = _insert_holding(db, request, list(first.values()), lined=bool(behind))
    lines.add(db, entries + _insert_waiting(db, request, behind))
    if behind and request.signatures:
        settling.settle(db, {item["key_hash"] for item in behind}, request)
    else:
        settling.mark(db, held, {item["key_hash"] for item in behind})
    return answers


def _merge(
    request: StartRequest, present: Mapping[str, settling.Follower]
) -> tuple[list[str], list[Item], list[Item]]:
    """Lets each key's follower absorb the starts that are like it.

    Returns the answers, the items that need a run, and an item for each of the `present` followers
    that absorbed a start. An item has the meta of the last start in it, and the tags of them all.
    """
    if not request.signatures:
        return request.column("id"), request.items, []
    signatures = request.signatures | {
        each.run.id: each.entry.signature for each in present.values()
    }
    latest: dict[str, Item] = {
        key: {"id": each.run.id, "tags": each.run.tags} for key, each in present.items()
    }
    answers, merged = [], {}
    for item in request.items:
        follower = latest.get(item["key_hash"])
        if follower is not None and signatures[follower["id"]] == signatures[item["id"]]:
            item = _absorb(request, follower, item)
        latest[item["key_hash"]] = merged[item["id"]] = item
        answers.append(item["id"])
    new = [item for run_id, item in merged.items() if run_id in request.signatures]
    absorbed = [item for run_id, item in merged.items() if run_id not in request.signatures]
    return answers, new, absorbed


def _absorb(request: StartRequest, follower: Item, item: Item) -> Item:
    """Merges `item` into `follower`. If their tags are too many for one run, `item` is returned."""
    both = labels.united(request.value(follower, "tags"), request.value(item, "tags"))
    if both is None:
        return item
    # The items of new runs must all name the same columns.
    own_tags = {"tags": compact(both)} if "tags" in follower else {}
    return item | {"id": follower["id"]} | own_tags


def _apply_absorbed(
    db: StoreConnection,
    request: StartRequest,
    absorbed: list[tuple[settling.Follower, Item]],
    held: Mapping[str, RunRow],
) -> None:
    """Applies the starts that followers have absorbed.

    Such a start adds no run, but still sets the meta, tags and limits, debounces, and replaces.
    """
    now, merged = db.now(), [follower for follower, _ in absorbed]
    settling.require(request, "read", [each.run for each in merged])
    limits: dict[str, Any] = request.limits(now)
    changes = {}
    for (entry, run), item in absorbed:
        tags.extend(db, run, labels.tags_of(item["tags"]))
        changes[run.id] = limits | {name: request.value(item, name) for name in ("meta", "context")}
        due_at = _debounced(request, entry, run, now)
        if due_at != run.due_at or limits:
            settling.set_due(db, run._replace(**limits), due_at, now)
    rows.change_each(db, changes)
    if request.if_running == "replace":
        ahead = [held[entry.key_hash] for entry, run in merged if lines.is_in_line(run)]
        settling.require(request, "cancel", ahead)
        transitions.apply(db, settling.replace(db, ahead, now), now)


def _debounced(request: StartRequest, entry: Entry, run: RunRow, now: int) -> int:
    """When a follower is due after another start: the delay begins again, up to a limit."""
    return run.due_at if entry.latest_due is None else min(request.due_at(now), entry.latest_due)


def _insert_holding(
    db: StoreConnection, request: StartRequest, items: list[Item], *, lined: bool
) -> list[Entry]:
    """Inserts runs whose keys are free. Of these, only followers need an entry in the line."""
    if not items:
        return []
    marked = request.shared | {"has_line": 1 if lined or request.signatures else None}
    now = inserts.insert(db, replace(request, shared=marked, items=items))
    if not request.signatures:
        return []
    return [
        _entry(request, item, now)._replace(follower=item["key_hash"], replaces=0) for item in items
    ]


def _insert_waiting(db: StoreConnection, request: StartRequest, items: list[Item]) -> list[Entry]:
    if not items:
        return []
    keyless = [{name: item[name] for name in item if name != "active_key"} for item in items]
    shared = request.shared | {"message": lines.MESSAGE}
    now = inserts.insert(db, replace(request, shared=shared, items=keyless), in_line=True)
    return [
        _entry(request, item, now)._replace(
            challenger=item["key_hash"] if request.signatures else None
        )
        for item in items
    ]


def _entry(request: StartRequest, item: Item, now: int) -> Entry:
    return Entry(
        item["id"],
        item["key_hash"],
        signature=request.signatures.get(item["id"]),
        latest_due=now + DEBOUNCE_FACTOR * request.delay if request.debounced else None,
        replaces=int(request.if_running == "replace"),
    )
