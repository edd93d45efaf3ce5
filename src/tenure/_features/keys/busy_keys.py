"""Recording starts that do not refuse a busy key: `join`, `follow`, `replace` and `queue`.

Each function returns the id of the run that answers each of the request's items, in their order.
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from tenure._db.connection import StoreConnection
from tenure._features.keys import lines, settling
from tenure._features.keys.lines import Place
from tenure._features.waits import waits
from tenure._model import labels
from tenure._model.start_request import DEBOUNCE_FACTOR, StartRequest
from tenure._model.values.stored_json import compact
from tenure._runs import rows
from tenure._runs.ending import transitions
from tenure._runs.rows import RunRow
from tenure._runs.starting import inserts, tags

Item = dict[str, Any]


def join(db: StoreConnection, request: StartRequest, busy: Mapping[str, RunRow]) -> list[str]:
    """`busy` is what `holders.busy` found. It locks nothing."""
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


def add_unsettled(db: StoreConnection, request: StartRequest) -> list[str]:
    """Only inserts, and so waits for nobody. The sweep settles the lines after the commit.

    It never answers with the present follower, which could begin before this transaction commits.
    """
    answers, new, _ = _merge(request, {})
    lines.add(db, _insert_waiting(db, request, new, unsettled=True))
    waits.call_a_worker(db)
    return answers


def line_up(db: StoreConnection, request: StartRequest) -> list[str]:
    """In a READ COMMITTED transaction that may lock runs, and is tried again after a clash."""
    keys = set(request.column("key_hash"))
    held = settling.settle(db, keys)
    present = {}
    if request.terms:
        now = db.now()
        for each in settling.lock_followers(db, lines.followers(db, held)):
            # One whose time is up will never begin, so it answers no start.
            if each.run.expires_at is None or each.run.expires_at > now:
                present[each.place.key_hash] = each
    answers, new, absorbed = _merge(request, present)
    if absorbed:
        _start_again(db, request, [(present[each["key_hash"]], each) for each in absorbed], held)
    first: dict[str, Item] = {}
    for item in new:
        if item["key_hash"] not in held:
            first.setdefault(item["key_hash"], item)
    behind = [item for item in new if first.get(item["key_hash"]) is not item]
    places = _insert_holding(db, request, list(first.values()), lined=bool(behind))
    lines.add(db, places + _insert_waiting(db, request, behind, unsettled=bool(request.terms)))
    if behind and request.terms:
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
    if not request.terms:
        return request.column("id"), request.items, []
    terms = request.terms | {each.run.id: each.place.terms for each in present.values()}
    latest: dict[str, Item] = {
        key: {"id": each.run.id, "tags": each.run.tags} for key, each in present.items()
    }
    answers, merged = [], {}
    for item in request.items:
        follower = latest.get(item["key_hash"])
        if follower is not None and terms[follower["id"]] == terms[item["id"]]:
            item = _absorb(request, follower, item)
        latest[item["key_hash"]] = merged[item["id"]] = item
        answers.append(item["id"])
    new = [item for run_id, item in merged.items() if run_id in request.terms]
    return answers, new, [item for run_id, item in merged.items() if run_id not in request.terms]


def _absorb(request: StartRequest, follower: Item, item: Item) -> Item:
    """If their tags are too many for one run, `item` stays as it is, and will supersede."""
    both = labels.united(request.value(follower, "tags"), request.value(item, "tags"))
    if both is None:
        return item
    # The items of new runs must all name the same columns.
    own_tags = {"tags": compact(both)} if "tags" in follower else {}
    return item | {"id": follower["id"]} | own_tags


def _start_again(
    db: StoreConnection,
    request: StartRequest,
    absorbed: list[tuple[settling.Follower, Item]],
    held: Mapping[str, RunRow],
) -> None:
    """A start that adds no run still sets the meta, tags and limits, debounces, and replaces."""
    now, merged = db.now(), [follower for follower, _ in absorbed]
    settling.require(request, "read", [each.run for each in merged])
    limits: dict[str, Any] = request.limits(now)
    changes, alarms = {}, {}
    for (place, run), item in absorbed:
        tags.extend(db, run, labels.tags_of(item["tags"]))
        changes[run.id] = limits | {name: request.value(item, name) for name in ("meta", "context")}
        due_at = run.due_at
        if place.latest_due is not None:
            due_at = min(request.due_at(now), place.latest_due)
        if due_at != run.due_at or limits:
            settling.set_due(db, run._replace(**limits), due_at, now)
        if limits and lines.is_in_line(run):
            alarms[run.id] = min(limits.values())
    rows.change_each(db, changes)
    waits.forget(db, list(alarms))
    waits.set_alarms(db, alarms)
    if request.if_running == "replace":
        ahead = [held[place.key_hash] for place, run in merged if lines.is_in_line(run)]
        settling.require(request, "cancel", ahead)
        transitions.apply(db, settling.replace(db, ahead, now), now)


def _insert_holding(
    db: StoreConnection, request: StartRequest, items: list[Item], *, lined: bool
) -> list[Place]:
    """For keys that are free. Only followers need places."""
    if not items:
        return []
    marked = request.shared | {"has_line": 1 if lined or request.terms else None}
    now = inserts.insert(db, replace(request, shared=marked, items=items))
    if not request.terms:
        return []
    return [
        _place(request, item, now)._replace(follower=item["key_hash"], replaces=0) for item in items
    ]


def _insert_waiting(
    db: StoreConnection, request: StartRequest, items: list[Item], *, unsettled: bool
) -> list[Place]:
    if not items:
        return []
    keyless = [{name: item[name] for name in item if name != "active_key"} for item in items]
    shared = request.shared | {"message": lines.MESSAGE}
    now = inserts.insert(db, replace(request, shared=shared, items=keyless), in_line=True)
    return [
        _place(request, item, now)._replace(unsettled=item["key_hash"] if unsettled else None)
        for item in items
    ]


def _place(request: StartRequest, item: Item, now: int) -> Place:
    return Place(
        item["id"],
        item["key_hash"],
        terms=request.terms.get(item["id"]),
        latest_due=now + DEBOUNCE_FACTOR * request.delay if request.debounced else None,
        replaces=int(request.if_running == "replace"),
    )
