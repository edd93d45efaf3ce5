"""The project's one `App`, on a database from `DATABASES`, and `atomic` for its jobs.

Django imports this at every start-up, so what needs SQLAlchemy is imported on use.
"""

from __future__ import annotations

import asyncio
import contextlib
import os
from collections.abc import Awaitable, Callable, Iterator
from importlib import import_module
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any, TypeVar, cast

import django
from asgiref.sync import sync_to_async
from django.apps import apps
from django.conf import settings
from django.core.exceptions import ImproperlyConfigured
from django.db import DEFAULT_DB_ALIAS, connections
from django.utils.module_loading import autodiscover_modules

from tenure._api.app import App
from tenure._api.async_context import AsyncBatch, plain_batch
from tenure._api.context import BaseContext
from tenure._attempt.batches import Batch, attempt_of, transaction_with
from tenure._model.attempts import current_attempt
from tenure._runs.registry import Middleware
from tenure._runs.runtime import Runtime, checked_keys, checked_schema, runtime_of
from tenure._util.units import invalid, seconds
from tenure.django._connections import fresh_connections
from tenure.errors import InvalidArguments, Misuse

if TYPE_CHECKING:
    from tenure._db.connection import StoreConnection
    from tenure.django._database import ProjectDatabase

T = TypeVar("T")

_SETTINGS = ("DATABASE", "LEASE", "FILES", "SCHEMA", "ENCRYPTION_KEYS")


class ProjectRuntime(Runtime):
    _opened: ProjectDatabase | None

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self._source = None  # only a sandbox sets one
        self.alias = ""
        self._real_name: object = None
        self.after_finding_jobs: list[Callable[[], None]] = []
        for function in (fresh_connections, self._within_a_test):
            self.registry.middleware.append(Middleware(function, built_in=True))

    def configure(self) -> None:
        """Reads the settings, which may not exist yet when this module is imported."""
        if self.alias:
            return
        if not apps.is_installed("tenure.django"):
            raise ImproperlyConfigured('Add "tenure.django" to INSTALLED_APPS.')
        given = getattr(settings, "TENURE", {})
        if unknown := given.keys() - _SETTINGS:
            raise ImproperlyConfigured(
                f"TENURE has no setting {min(unknown)!r}. It takes {', '.join(_SETTINGS)}."
            )
        alias = given.get("DATABASE", DEFAULT_DB_ALIAS)
        if alias not in connections:
            raise ImproperlyConfigured('TENURE["DATABASE"] must be an alias from DATABASES.')
        if "LEASE" in given:
            self.lease = seconds(given["LEASE"], 'TENURE["LEASE"]', positive=True)
        if given.get("FILES") is not None:
            self.files_root = str(given["FILES"])
        self._schema = checked_schema(given.get("SCHEMA"), 'TENURE["SCHEMA"]')
        if "ENCRYPTION_KEYS" in given:
            self._keys = checked_keys(given["ENCRYPTION_KEYS"], 'TENURE["ENCRYPTION_KEYS"]')
        self._real_name = connections.settings[alias]["NAME"]
        self.alias = alias

    @property
    def on_test_database(self) -> bool:
        return bool(connections.settings[self.alias]["NAME"] != self._real_name)

    @property
    def database(self) -> ProjectDatabase:
        self.configure()
        # Django's test runner swaps the name in place, after the app may have been used.
        name = connections.settings[self.alias]["NAME"]
        if self._opened is None or self._opened.name != name:
            from tenure.django._database import ProjectDatabase

            if self._source and not self.on_test_database:
                raise InvalidArguments(
                    "A sandbox of tenure.django.app works on Django's test database, and there is "
                    "none. Open it in a test that Django has given one."
                )
            self._attach_features()
            with self._opening:
                if self._opened is None or self._opened.name != name:
                    self.close()
                    self._opened = ProjectDatabase(
                        self.alias, self.clock, self.on_test_database, self._schema, self._keys
                    )
        return self._opened

    def on_thread(self, function: Callable[..., T], /, *args: Any) -> Awaitable[T]:
        """Calls `function` on the thread of Django's async ORM, where a transaction may be open."""
        waiting: Awaitable[T] = sync_to_async(function)(*args)
        return waiting

    def borrow(self, connection: Any) -> StoreConnection | None:
        if connection is None:
            return self.database.open_transaction()
        if hasattr(connection, "in_atomic_block"):
            raise InvalidArguments(
                "Leave `connection` out: a start inside atomic() joins that transaction by itself."
            )
        return super().borrow(connection)

    def find_jobs(self) -> None:
        """Imports every job and task, in a process that may not have set Django up yet."""
        if not apps.ready:
            _set_up_django()
        self.configure()
        autodiscover_modules("tasks")
        for callback in self.after_finding_jobs:
            callback()

    def empty_after_a_test(self, alias: str) -> None:
        """Empties Tenure's tables in a `TransactionTestCase`. Django empties only its models'."""
        from django.core import mail

        if hasattr(mail, "outbox") and self.on_test_database and alias == self.alias:
            self.database.empty()

    def _within_a_test(self, ctx: BaseContext) -> Iterator[None]:
        """In a `TestCase`, only Django's connection sees the run, so the job must use it too."""
        if self.on_test_database and self.database.only_django_sees():
            from tenure.django._adapter import TestAdapter

            attempt = current_attempt.get()
            attempt.adapter_factory = lambda: TestAdapter(attempt.lock_name, self.database, [])
        yield


class ProjectApp(App):
    _runtime_class = ProjectRuntime


def _set_up_django() -> None:
    """Sets Django up. django-configurations needs its own call, which `manage.py` would make."""
    if "DJANGO_CONFIGURATION" in os.environ and find_spec("configurations"):
        import_module("configurations").setup()
    else:
        django.setup()


app = ProjectApp()
runtime = cast(ProjectRuntime, runtime_of(app))


@contextlib.contextmanager
def atomic(holder: Batch[Any] | AsyncBatch[Any] | BaseContext, /) -> Iterator[None]:
    """ORM writes in this block commit only while the attempt holds its run and has time left.

    Given a batch, they commit together with its position and its counts.
    """
    from tenure._attempt.fenced import fenced
    from tenure.django._adapter import DjangoAdapter

    if isinstance(holder, AsyncBatch):
        holder = plain_batch(holder)
    if not isinstance(holder, Batch | BaseContext):
        raise invalid("The argument of tenure.django.atomic", holder, "a batch or a job's context")
    attempt = attempt_of(holder)
    if attempt.runtime is not runtime:
        raise Misuse("tenure.django.atomic works only in the jobs of tenure.django.app.")
    _refuse_on_a_loop()
    callbacks: list[Any] = []

    def new_adapter() -> DjangoAdapter:
        return DjangoAdapter(attempt.lock_name, runtime.database, callbacks)

    with (
        transaction_with(holder, new_adapter)
        if isinstance(holder, Batch)
        else fenced(attempt, new_adapter=new_adapter)
    ):
        yield
    if callbacks:
        connection = connections[runtime.alias]
        connection.run_on_commit = callbacks
        connection.run_and_clear_commit_hooks()


def _refuse_on_a_loop() -> None:
    try:
        asyncio.get_running_loop()
    except RuntimeError:
        return
    raise Misuse(
        "Django's transactions are synchronous. Put the tenure.django.atomic block in a plain "
        "function, and call that with sync_to_async."
    )
