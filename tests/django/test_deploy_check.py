"""`manage.py tenure check`."""

import json

from tests.django.project import append

JOB = """
from django.db import transaction

from shop.models import Product
from tenure.django import app, atomic

EFFECT, FOLLOW_UP = "charge", False


@app.job(name="order", on_interrupt="resume")
def order(ctx):
    with atomic(ctx):
        Product.objects.create(sku=f"A{ctx.attempt}", name="Item")
        transaction.on_commit(lambda: print("Committed."))
        if FOLLOW_UP:
            order.start()
    ctx.effect(EFFECT, lambda key: None)
    ctx.wait_for("approved")
"""


def test_it_rolls_the_orm_back_and_finds_a_renamed_effect(project):
    def check(status):
        done = project.manage("tenure", "check", "--json", status=status)
        assert "Committed." not in done.stderr
        report = json.loads(done.stdout)
        return report["checked"], [group["kind"] for group in report["groups"]]

    tasks = project.folder / "lab/tasks.py"
    append(tasks, JOB)
    run = project.start("order")
    project.work()
    assert check(0) == (1, [])
    append(tasks, "EFFECT = 'pay'")
    assert check(1) == (1, ["diverged"])
    append(tasks, "FOLLOW_UP = True")
    assert check(0) == (1, ["cannot_tell"])
    assert project.skus() == ["A1"]
    assert [(each.id, each.status) for each in project.app.runs()] == [(run.id, "waiting")]
