"""The docs' import, with its worker killed and then frozen inside an open transaction."""

import pytest

from tests.support.site import until


def holder(project, sku):
    """The worker that has inserted this product, and has not committed."""
    pid = int(project.wait_for(sku)[0])
    return next(w for w in project.workers if w.alive and pid in [each.pid for each in w.tree()])


@pytest.mark.slow
def test_kill_and_freeze_leave_every_row_once(project):
    project.settings("TENURE = {'LEASE': 4}")
    skus = project.feed(1000)
    for _ in range(3):
        project.worker("--concurrency", 1, env={"HOLD_AT": "A0250 A0650"})
    until(lambda: len(project.sql("SELECT id FROM tenure_workers")) == 3, what="three workers")
    run = project.start("import_products", "path=feed.csv")

    holder(project, "A0250").kill()
    frozen = holder(project, "A0650")
    frozen.freeze()
    assert project.skus() == skus[:600]
    run = run.wait(60)
    assert (run.status, run.attempt, run.result()) == ("completed", 3, {"imported": 1000})

    project.release("go")
    frozen.thaw()
    frozen.terminate()
    frozen.wait()
    assert project.skus() == skus
    assert run.refresh() == run
