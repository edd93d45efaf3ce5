"""Maps and children that the last release began."""

import pytest

from tenure.testing import Sandbox


@pytest.mark.unmigrated
def test_they_finish_with_each_child_once_and_in_the_sources_order(site, released, flavour):
    app = site.load("half_done.py", flavour=flavour, migrate=False).app
    ids = released.call("leave_half_done", site.url)
    site.release("reversed")
    with Sandbox(app, database=site.url) as sandbox:
        started, starting, calling, failing = map(app.get, ids)
        assert [len(run.children()) for run in (started, starting, calling)] == [5, 2, 3]
        resumed = failing.rerun(resume=True)
        for _ in range(5):
            sandbox.advance(3600), sandbox.work()
        assert started.result() == starting.result() == [5, 4, 3, 2, 1]
        assert (calling.result(), resumed.result()) == ([1, 2, "busy", 5], 1)
        assert [len(run.children()) for run in (started, starting, calling)] == [5, 5, 3]
