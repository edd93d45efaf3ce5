"""Run by `manage.py test`: what a task's result says while its run is `waiting`."""

from django.db import transaction
from django.tasks import task
from django.tasks.signals import task_finished
from django.test import TransactionTestCase

from lab import tasks
from tenure.django import app
from tenure.testing import Sandbox


@task(backend="mail")
def approved():
    return "sent"


@app.around_attempt
def ask_for_approval(ctx):
    if ctx.run.job == approved.module_path:
        ctx.wait_for("approved")
    yield


@app.job(key="chat:{user}", on_interrupt="resume")
def chat(ctx, user: int, heard: str = ""):
    if (text := ctx.receive("message")) == "bye":
        return heard
    ctx.restart(user, heard + text)


class Waiting(TransactionTestCase):
    def test_a_send_joins_atomic(self):
        with Sandbox(app) as sandbox:
            with transaction.atomic():
                run = chat.send("a", 7)
                with transaction.atomic():
                    run.send("lost")
                    transaction.set_rollback(True)
                run.send("b")
            sandbox.work()
            chat.send("bye", 7)
            sandbox.work()
            assert run.result() == "ab"

    def test_a_task_in_line_is_ready(self):
        job = app.jobs[tasks.echo.module_path].using(key="k", if_running="queue")
        with Sandbox(app) as sandbox:
            job.start()
            run = job.start(args=[1])
            result = tasks.echo.get_result(run.id)
            assert (run.status, result.status, result.attempts) == ("waiting", "READY", 0)
            sandbox.work(), result.refresh()
            assert result.return_value == {"args": [1], "kwargs": {}}

    def test_a_task_that_has_begun_and_waits_is_running_and_finishes_once(self):
        finished = []

        def note(task_result, **_):
            finished.append(task_result.status)

        task_finished.connect(note)
        with Sandbox(app) as sandbox:
            result = approved.enqueue()
            sandbox.work(), result.refresh()
            assert (app.get(result.id).status, result.status) == ("waiting", "RUNNING")
            assert (result.is_finished, result.errors, finished) == (False, [], [])
            app.get(result.id).signal("approved"), sandbox.work(), result.refresh()
            assert (result.return_value, result.errors, finished) == ("sent", [], ["SUCCESSFUL"])
