"""Followers and lines with real workers, which are killed."""

import contextlib
import sys
from itertools import pairwise

from tests.support import warm
from tests.support.site import PATIENCE, ROOT, until

EDIT = "import runpy, sys; runpy.run_path(sys.argv[1])['edit'](int(sys.argv[2]), sys.argv[3])"


def test_the_last_sync_has_seen_the_last_edit(site, full_size):
    app = site.load("syncing.py", lease=2).app
    editors = range(8 if full_size else 2)
    site.sql("CREATE TABLE products (id INTEGER PRIMARY KEY, version INTEGER)")
    site.sql("CREATE TABLE storefront (version INTEGER)")
    site.sql("INSERT INTO storefront VALUES (0)")
    for product in editors:
        site.sql("INSERT INTO products VALUES (:id, 0)", id=product)
    with contextlib.ExitStack() as stack:
        processes = []
        for product in editors:
            level = "REPEATABLE READ" if product % 2 else "READ COMMITTED"
            command = [sys.executable, "-c", EDIT, site.path, str(product), level]
            processes.append(stack.enter_context(warm.Popen(command, cwd=ROOT)))
        stack.callback(site.release, "stop")
        for product in editors:
            site.wait_for(f"edited-{product}")
        for _ in range(4 if full_size else 1):
            victim = site.worker()
            site.wait_for("read", len(site.signals("read")) + 5)
            victim.kill()
        site.worker()
        site.wait_for("read", len(site.signals("read")) + 2)
    assert [process.returncode for process in processes] == [0] * len(editors)

    until(lambda: not app.runs(status=["pending", "waiting", "running"], limit=1))
    edits = sum(len(site.signals(f"edited-{product}")) for product in editors)
    assert site.sql("SELECT version FROM storefront") == [(edits,)]
    runs = app.runs(limit=100_000)
    assert {(run.status, run.reason) for run in runs} <= {
        ("completed", None),
        ("cancelled", "superseded"),
    }
    spans = sorted((run.started_at, run.finished_at) for run in runs if run.started_at)
    assert all(ended <= begun for (_, ended), (begun, _) in pairwise(spans))


def test_a_line_keeps_its_order_through_retries_cancels_a_kill_and_a_review(site, full_size):
    step = site.load("syncing.py", lease=2).step
    size = 1000 if full_size else 40
    troubles = dict.fromkeys(range(3, size, 7), "retry") | {size // 2: "hang"}
    runs = step.start_many({"n": n, "trouble": troubles.get(n, "")} for n in range(size))
    cancelled = set(range(1, size, 11)) - {size // 2}
    for n in cancelled:
        runs[n].cancel()
    first = site.worker()
    until(lambda: site.signals("hanging"), 4 * PATIENCE)
    first.kill()
    site.worker()
    hung = runs[size // 2].wait(PATIENCE)
    assert (hung.status, runs[-1].refresh().status) == ("needs_review", "waiting")
    hung.recover("resume", by="olga")
    assert runs[-1].wait(4 * PATIENCE).status == "completed"
    assert site.signals("done") == [str(n) for n in range(size) if n not in cancelled]
