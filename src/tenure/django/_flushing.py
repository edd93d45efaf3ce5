"""Between two `TransactionTestCase` tests, Django empties only the tables of its models."""

from __future__ import annotations

from django.core import mail

from tenure.django._app import runtime


def empty_after_a_test(alias: str) -> None:
    testing = hasattr(mail, "outbox") and runtime.on_test_database
    if testing and alias == runtime.alias:
        runtime.database.empty()
