"""Counts what the store sends to a database, which no load on the machine changes."""

import contextlib
import threading
from unittest import mock

import sqlalchemy as sa

from tenure._db import keyring, wakeups
from tenure._db.connection import StoreConnection


@contextlib.contextmanager
def round_trips():
    """Gives a list, which gains each statement that this process's store sends in the block."""
    sent = []
    run = StoreConnection._run

    def counting(db, statement, params):
        announcing = threading.current_thread().name == wakeups._THREAD_NAME
        if announcing or statement is keyring._select(db.dialect):
            return run(db, statement, params)  # The clock decides when these are sent.
        # MySQL's drivers join the rows of an insert, and send any other write once for each row.
        joined = isinstance(statement, sa.Insert) or db.dialect.update_returning
        sent.extend([statement] * (len(params) if isinstance(params, list) and not joined else 1))
        return run(db, statement, params)

    with mock.patch.object(StoreConnection, "_run", counting):
        yield sent
