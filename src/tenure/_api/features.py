"""Attaches each feature to the kernel. It is imported when an app first opens its database."""

import sqlalchemy as sa

from tenure._features.hooks import hook_runs
from tenure._features.keys import lines
from tenure._features.monitoring import failures
from tenure._runs.ending import moves

moves.AFTER_END += [
    moves.AfterEnd(sa.false(), failures.record),
    moves.AfterEnd(hook_runs.HAS_ON_FINISH, hook_runs.queue_on_finish),
    moves.AfterEnd(lines.HAS_LINE, lines.after_end),
]
