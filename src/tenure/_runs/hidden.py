"""Telling hidden runs from users' runs, in SQL."""

from __future__ import annotations

import sqlalchemy as sa

from tenure._model.hidden_runs import HIDDEN_PREFIX

_PAST_PREFIX = HIDDEN_PREFIX[:-1] + chr(ord(HIDDEN_PREFIX[-1]) + 1)


def is_hidden(job: sa.ColumnElement[str]) -> sa.ColumnElement[bool]:
    """A range, so that an index on the job can serve it."""
    return sa.and_(job >= HIDDEN_PREFIX, job < _PAST_PREFIX)


def is_visible(job: sa.ColumnElement[str]) -> sa.ColumnElement[bool]:
    """Not a range, which would draw the planner away from the index that gives the order."""
    return sa.func.substr(job, 1, len(HIDDEN_PREFIX)) != HIDDEN_PREFIX
