"""What Django loads for `"tenure.django"` in `INSTALLED_APPS`."""

from __future__ import annotations

import sys
from typing import Any

from django.apps import AppConfig
from django.db.models.signals import post_migrate, pre_migrate

from tenure.django._app import app, runtime


class TenureConfig(AppConfig):  # type: ignore[misc]
    name = "tenure.django"
    label = "tenure"

    def import_models(self) -> None:
        super().import_models()
        # There are no models, but Django sends its migration signals only to apps with this module.
        self.models_module = sys.modules[__name__]

    def ready(self) -> None:
        runtime.configure()
        # Before the project's own migrations, so that those can start runs.
        pre_migrate.connect(_migrate, sender=self)
        post_migrate.connect(_flush, sender=self)


def _migrate(using: str, **_: Any) -> None:
    if using == runtime.alias:
        app.migrate()
        app.close()


def _flush(using: str, **details: Any) -> None:
    """Empties Tenure's tables after a test, if another app's `flush` has replaced Tenure's."""
    if "plan" not in details:
        runtime.empty_after_a_test(using)
