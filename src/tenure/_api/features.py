"""Attaches each feature to the kernel. It is imported when an app first opens its database."""

import sqlalchemy as sa

from tenure._db import schema
from tenure._features import hooks
from tenure._features.children import children, endings, resumes
from tenure._features.children.plain_starts import PlainStarts
from tenure._features.files import files, storage
from tenure._features.keys import busy_keys, lines
from tenure._features.limits import admission
from tenure._features.messages import forwarding, inbox, receiving, restarting
from tenure._features.monitoring import diagnoses, failures
from tenure._features.output import chunks
from tenure._features.schedules import findings, firing
from tenure._features.waits import signals, waits
from tenure._runs import parts, purging, runtime
from tenure._runs.claiming import claims
from tenure._runs.ending import restarts, transitions
from tenure._runs.parts import Outside, Part
from tenure._runs.reading import reads
from tenure._runs.starting import starts
from tenure._runs.starting.starter import Starter

transitions.AFTER_END += [
    transitions.AfterEnd(sa.false(), failures.record),
    transitions.AfterEnd(hooks.HAS_ON_FINISH, hooks.queue_on_finish),
    transitions.AfterEnd(forwarding.RECEIVES, forwarding.after_end),
    transitions.AfterEnd(lines.HAS_LINE, lines.after_end),
]

parts.PARTS += [
    Part(
        schema.files,
        "result",
        files.inherit,
        Outside(files.of_runs, storage.remove_content),
        on_restart=files.forget_writers,
    ),
    Part(
        schema.output,
        "result",
        chunks.inherit,
        on_restart=lambda db, run: chunks.settle(db, run.id),
    ),
    Part(schema.signals, "result", signals.inherit, on_restart=signals.forget_received),
    Part(schema.messages, "result", inbox.inherit, on_rerun=inbox.give_to_reruns),
    Part(schema.children, "result", resumes.inherit, on_restart=children.forget),
    Part(schema.waits, "result"),
    Part(schema.failures, "status"),
    Part(schema.lines, "while_needed"),
    Part(schema.revisits, "while_needed"),
]
parts.NEEDED_UNTIL.append(children.needed_until)
purging.KEEP_RULES.append(hooks.with_final_keeps)
purging.BEFORE_PURGE += [
    purging.BeforePurge(forwarding.passing_on, forwarding.not_passed_on_yet),
    purging.BeforePurge(hooks.owed_on_purge, hooks.call_or_queue),
]

runtime.HIDDEN_JOBS += [hooks.hidden_jobs, firing.hidden_jobs]
diagnoses.FAULT_FINDERS["schedule"] = findings.faults
diagnoses.FAULT_FINDERS["unread_messages"] = inbox.diagnose_unread
diagnoses.FAULT_FINDERS["slow_replay"] = restarting.diagnose_slow_replays
claims.new_limiter = admission.Limiter
starts.LIMITS.append(starts.StartLimit(admission.lock_backlog, admission.require_backlog_room))

transitions.FACT_READERS += [children.facts, waits.facts]
restarts.OBSTACLES.append(children.obstacle_to_restart)
transitions.new_revisits = endings.TreeRevisits
starts.keys = starts.Keys(
    lines.busy, busy_keys.join, busy_keys.line_up, busy_keys.line_up_without_locks
)
reads.DESCRIBERS.append(lines.with_messages)
waits.KINDS += [
    waits.TimeWait,
    signals.SignalWait,
    inbox.MessageWait,
    receiving.FirstWait,
    endings.ChildrenWait,
    endings.MapWait,
    endings.RoomWait,
]
Starter.remembered_starts = PlainStarts.of
