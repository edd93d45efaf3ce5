"""The docs' import, with its worker killed and then frozen inside an open transaction."""

from tests.support.site import until


def test_kill_and_freeze_leave_every_row_once(project):
    project.settings("TENURE = {'LEASE': 3}")
    skus = project.feed(1000)
    killed = project.worker("--concurrency", 1, env={"HOLD_AT": "A0250"})
    run = project.start("import_products", "path=feed.csv")
    project.wait_for("held")
    killed.kill()

    frozen = project.worker("--concurrency", 1, env={"HOLD_AT": "A0650"})
    project.wait_for("held", 2)
    frozen.freeze()
    assert project.skus() == skus[:600]

    project.worker("--concurrency", 1)
    run = run.wait(60)
    assert (run.status, run.attempt, run.result()) == ("completed", 3, {"imported": 1000})

    project.release("go")
    frozen.thaw()
    frozen.terminate()
    until(lambda: not frozen.alive, what="the thawed worker to end")
    assert project.skus() == skus
    assert run.refresh() == run
