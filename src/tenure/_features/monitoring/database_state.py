"""The database itself: whether it can be used, and its clock."""

from __future__ import annotations

from datetime import datetime

from tenure._api.app import App
from tenure._db.connection import StoreConnection
from tenure._db.errors import WrongSchema
from tenure._features.monitoring import overview_queries
from tenure._runs.runtime import Runtime, runtime_of
from tenure._util.units import instant


def probe(app: App) -> None:
    """Raises unless Tenure's tables can be read."""
    runtime_of(app).database.read(overview_queries.probe)


def now(runtime: Runtime) -> datetime:
    """Stored times are on the database's clock, so ages are measured on it too."""
    return instant(runtime.database.read(StoreConnection.now))


def is_wrong_schema(error: Exception) -> bool:
    """Unlike an outage, this does not pass by itself, and its message names no host."""
    return isinstance(error, WrongSchema)
