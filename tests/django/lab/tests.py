"""Run by `manage.py test`, on Django's test database."""

from django.db import transaction
from django.test import TestCase, TransactionTestCase, override_settings

import tenure
from lab import tasks
from tenure.django import app


class EachTestBeginsEmpty:
    def test_one(self):
        assert app.runs() == []
        run = tasks.keyed.start("same")
        self.assertRaises(tenure.AlreadyRunning, tasks.keyed.start, "same")
        assert run.cancel().status == "cancelled"
        with transaction.atomic():
            again = tasks.keyed.start("same")
        assert app.runs(status="pending") == [again]

    test_two = test_one


class RolledBack(EachTestBeginsEmpty, TestCase):
    async def test_async(self):
        result = await tasks.echo.aenqueue(1)
        assert (await tasks.echo.aget_result(result.id)).args == [1]

    @override_settings(
        TASKS={"default": {"BACKEND": "django.tasks.backends.immediate.ImmediateBackend"}}
    )
    def test_immediate(self):
        assert tasks.echo.enqueue(1).return_value["args"] == [1]


class Flushed(EachTestBeginsEmpty, TransactionTestCase):
    pass
