"""A pytest plugin by which an app reuses the statements that earlier tests built and compiled.

Each new app would make its own, which is most of a short test's time. On one kind of database they
differ only in the clock that they read, so a test's app is lent a set, and points it at its own
clock. A test that uses `monkeypatch` gets none, since a statement may hold what it patches.
"""

from collections import defaultdict

import pytest
import sqlalchemy as sa

from tenure._db import database
from tenure._db.dialects.base import Dialect
from tenure._testing.inline import MovableClock
from tests.support.selection import kind_of


class _Statements:
    """What one dialect after another has built and compiled. They take this for their clock."""

    def __init__(self):
        self._built, self._compiled, self._schema = {}, {}, None
        self._dialect = None

    @property
    def ahead(self):
        return self._dialect.clock.ahead

    def wall(self):
        return self._dialect.clock.wall()

    def lend_to(self, dialect):
        self._dialect = dialect
        if not dialect.has_server:
            dialect.now = sa.bindparam("wall_clock", callable_=self.wall, type_=sa.BigInteger)
        dialect.statements.update(self._built)
        dialect.compiled.update({id(statement): {} for statement in self._built.values()})
        self.lend_compiled()

    def lend_compiled(self):
        """A compiled statement names its schema, which a dialect learns when it first connects."""
        if self._dialect.home.schema == self._schema:
            for statement, variants in self._compiled.items():
                self._dialect.compiled[statement].update(variants)

    def take_back(self):
        compiled = self._dialect.compiled
        # A dialect also keeps things there that are no statements, and that belong to its database.
        kept = self._dialect.statements.copy().items()
        self._built = {key: value for key, value in kept if id(value) in compiled}
        if self._dialect.located:
            self._schema = self._dialect.home.schema
            self._compiled = {id(each): compiled[id(each)].copy() for each in self._built.values()}


class _EngineCache(sa.util.LRUCache):
    """SQLAlchemy's cache of all other statements. Its keys begin with one engine's dialect."""

    def __get__(self, engine, owner):
        return self

    def __set__(self, engine, own):
        """The engine keeps its own, for after the test."""
        vars(engine)["_compiled_cache"] = own

    def get(self, key, default=None):
        return super().get(self._for_any_engine(key), default)

    def __setitem__(self, key, value):
        super().__setitem__(self._for_any_engine(key), value)

    @staticmethod
    def _for_any_engine(key):
        dialect, *rest = key
        return (type(dialect), dialect.server_version_info, dialect.paramstyle, *rest)


_spare = defaultdict(list)
"""By all that a statement depends on."""
_engine_cache = _EngineCache(2000)


@pytest.fixture(autouse=True)
def compiled_statements(request):
    kind = kind_of(request.node)
    if kind is None or "monkeypatch" in request.fixturenames:
        yield
        return
    lent = {}
    dialect_for, locate, govern = database.dialect_for, Dialect.locate, MovableClock.govern

    def lend_to(dialect):
        spare = _spare[kind, dialect.url.drivername, dialect.channel, type(dialect.clock)]
        statements = spare.pop() if spare else _Statements()
        statements.lend_to(dialect)
        lent[dialect] = spare, statements
        return statements

    def dialect_with_statements(url, clock, schema):
        dialect = dialect_for(url, clock, schema)
        if not (dialect.has_server and isinstance(clock, MovableClock)):
            lend_to(dialect)
        return dialect

    def govern_with_statements(clock, dialect):
        lends = dialect.clock is clock and dialect not in lent
        govern(lend_to(dialect) if lends else clock, dialect)

    def locate_with_statements(dialect, db):
        locate(dialect, db)
        if dialect in lent:
            lent[dialect][1].lend_compiled()

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(database, "dialect_for", dialect_with_statements)
        patch.setattr(MovableClock, "govern", govern_with_statements)
        patch.setattr(Dialect, "locate", locate_with_statements)
        patch.setattr(sa.Engine, "_compiled_cache", _engine_cache, raising=False)
        yield
    for spare, statements in reversed(lent.values()):
        statements.take_back()
        spare.append(statements)
