"""A pytest plugin by which the apps on SQLite reuse the statements that earlier tests compiled.

Each new app builds and compiles its own, which would be a third of a short test's time. On SQLite
they differ only in the clock that they read, so a test's app is lent a set, and points it at its
own clock. A test that uses `monkeypatch` gets none, since a statement may hold what it patches.
"""

from collections import defaultdict

import pytest
import sqlalchemy as sa

from tenure._db.dialects.sqlite import SQLite


class _Statements:
    """What one dialect after another has built and compiled."""

    def __init__(self):
        self._built, self._compiled = {}, {}
        self._dialect = None
        self._now = sa.bindparam("wall_clock", callable_=self._wall, type_=sa.BigInteger)

    def _wall(self):
        return self._dialect.clock.wall()

    def lend_to(self, dialect):
        self._dialect = dialect
        dialect.now, dialect.compiled = self._now, self._compiled
        dialect.statements = dict(self._built)

    def take_back(self):
        # A dialect also keeps things there that are no statements, and that belong to its database.
        kept = self._dialect.statements.copy().items()
        self._built = {key: value for key, value in kept if id(value) in self._compiled}
        self._compiled = {id(value): self._compiled[id(value)] for value in self._built.values()}


_spare = defaultdict(list)
"""By the class of the clock, so that a sandbox gets what sandboxes have needed."""


@pytest.fixture(autouse=True)
def compiled_statements(request):
    lent = []
    create = SQLite.__init__

    def create_with_statements(dialect, *args, **kwargs):
        create(dialect, *args, **kwargs)
        spare = _spare[type(dialect.clock)]
        statements = spare.pop() if spare else _Statements()
        statements.lend_to(dialect)
        lent.append((spare, statements))

    with pytest.MonkeyPatch.context() as patch:
        if "monkeypatch" not in request.fixturenames:
            patch.setattr(SQLite, "__init__", create_with_statements)
        yield
    for spare, statements in reversed(lent):
        statements.take_back()
        spare.append(statements)
