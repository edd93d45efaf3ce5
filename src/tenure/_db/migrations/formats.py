"""The formats that `versions` declares, and the order of their steps."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

from tenure._db.migrations.changes import Changes, Step
from tenure._db.migrations.versions import format_0001, format_0002, format_0003
from tenure._db.schema import VERSION


@dataclass(frozen=True)
class Stage:
    """Steps of one format that run one after another."""

    name: str
    version: str
    declare: Callable[[Changes], None]
    only_adds: bool = False
    """Whether an earlier release, which kept no record of its progress, may have done a part."""
    proved_by: str = ""
    """The lowest stored version that proves these steps done. By default, that is `version`."""


STAGES = [
    Stage("0001", "0001", format_0001.upgrade, only_adds=True),
    Stage("0003 shut out", "0003", format_0003.shut_out_older),
    Stage("0002", "0002", format_0002.upgrade, only_adds=True, proved_by="0003"),
    Stage("0003", "0003", format_0003.upgrade),
]


def declared(database: str, target: str = VERSION) -> tuple[Changes, dict[Stage, list[Step]]]:
    """The tables of the format `target`, and the steps that lead to them from an empty database."""
    changes, steps = Changes(database), {}
    for stage in STAGES:
        if stage.version <= target:
            before = len(changes.steps)
            stage.declare(changes)
            steps[stage] = changes.steps[before:]
    return changes, steps
