"""A limit on how many runs begin or run at once. It is a job's own, or one that jobs share."""

from __future__ import annotations

import json
from collections.abc import Callable, Iterable
from dataclasses import asdict, dataclass, replace
from functools import cached_property

from tenure._model.hidden_runs import HIDDEN_PREFIX
from tenure._util import units
from tenure._util.text import KEY_LIMIT, checked, digest

Template = str | Callable[..., str]


@dataclass(frozen=True)
class Limit:
    """What `app.limit` returns, for a job's `limits`, `ctx.throttle` and `ctx.pause_limit`."""

    name: str
    rate: tuple[int, float] | None = None
    """How many starts are allowed, and in how many seconds."""
    concurrency: int | None = None
    per: Template | None = None
    own: bool = False
    """Whether it is made of a job's own options. It then has the job's name."""
    jobs: tuple[str, ...] = ()
    """The names and aliases of the jobs whose runs count. `Registry.all_limits` fills them in."""

    @cached_property
    def lock(self) -> str:
        """The name of its row. No job's name has this prefix, so a job and a limit never clash."""
        return self.name if self.own else f"{HIDDEN_PREFIX}limit:{digest(self.name)}"

    def counter(self, value: str | None) -> str:
        """The name of the row that counts for a run. `value` is the digest of its partition."""
        return f"{self.lock}:{value or ''}" if self.per else self.lock


def checked_limit(
    name: str, rate: str | None, concurrency: int | None, per: Template | None
) -> Limit:
    return Limit(
        checked(name, "A limit's name"),
        None if rate is None else units.rate(rate),
        None if concurrency is None else units.whole(concurrency, "concurrency", 1),
        per if per is None or callable(per) else checked(per, "per", KEY_LIMIT),
    )


def own_limits(
    job: str, rate: str | None, concurrency: int | None, partition: Template | None
) -> list[Limit]:
    """A job's `concurrency` counts for each value of its `partition`, and its `rate` for all."""
    found = []
    if concurrency is not None or partition is not None:
        found.append(replace(checked_limit(job, None, concurrency, None), per=partition))
    if rate is not None:
        found.append(checked_limit(job, rate, None, None))
    return [replace(limit, own=True) for limit in found]


def dump(limits: Iterable[Limit]) -> str:
    """As a worker publishes them, so that other processes know them without the app's code."""
    return json.dumps([asdict(replace(limit, per=published_per(limit))) for limit in limits])


def published_per(limit: Limit) -> str | None:
    return "a function" if callable(limit.per) else limit.per


def load(stored: str | None) -> list[Limit]:
    return [
        Limit(**each | {"rate": each["rate"] and tuple(each["rate"]), "jobs": tuple(each["jobs"])})
        for each in json.loads(stored or "[]")
    ]
