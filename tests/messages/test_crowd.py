"""Many senders at once, while runs complete, restart and are killed."""

import subprocess
import sys
import time

import pytest

from tests.support.site import until


@pytest.mark.slow
@pytest.mark.timeout(900)
@pytest.mark.contract
def test_each_accepted_message_is_received_once_in_its_senders_order(site, flavour, full_size):
    senders, each, rooms = (8, 1250, 50) if full_size else (3, 30, 4)
    patience = 300 if full_size else 90
    site.load("crowd.py", flavour=flavour, quick=True)
    site.sql("CREATE TABLE received (room INT, sender INT, n INT, place INT)")
    site.sql("CREATE INDEX received_room ON received (room)")

    def received():
        time.sleep(0.2 * full_size)  # Counting without a pause would take the senders' processor.
        return site.sql("SELECT COUNT(*) FROM received")[0][0]

    worker = site.worker("--concurrency", 3).ready()
    program = f"import sys, {site.path.stem} as m; m.send_all(*map(int, sys.argv[1:]))"
    commands = [
        [sys.executable, "-c", program, *map(str, (n, each, rooms))] for n in range(senders)
    ]
    sending = [subprocess.Popen(command, cwd=site.folder) for command in commands]
    try:
        for part in (2, 5, 8) if full_size else [5]:
            until(lambda part=part: 10 * received() >= part * senders * each, patience)
            worker.kill()
            worker = site.worker("--concurrency", 3).ready()
        assert [process.wait(patience) for process in sending] == [0] * senders
    finally:
        for process in sending:
            process.kill()
            process.wait()
    busy = ["pending", "running"]
    until(lambda: received() >= senders * each and not site.app.runs(status=busy), patience)

    lines = [line for sender in range(senders) for line in site.signals(f"accepted-{sender}")]
    accepted = [tuple(map(int, line.split())) for line in lines]
    assert len(accepted) == senders * each
    in_order = "SELECT room, sender, n FROM received ORDER BY room, sender, place"
    assert site.sql(in_order) == sorted(accepted)
    assert site.sql("SELECT COUNT(*) FROM tenure_messages") == [(0,)]
    assert {run.status for run in site.app.runs(limit=10_000)} <= {"completed", "waiting"}
    assert site.signals("died") and site.signals("restarted") and site.signals("completed")
