"""Django's `flush`, which in a test also empties Tenure's tables.

Django's signal is not enough: it sends none with `serialized_rollback`, or without models.
"""

from __future__ import annotations

from typing import Any

from django.core.management.commands import flush

from tenure.django._app import runtime


class Command(flush.Command):  # type: ignore[misc]
    def handle(self, **options: Any) -> None:
        super().handle(**options)
        runtime.empty_after_a_test(options["database"])
