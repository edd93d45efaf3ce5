"""kill -9 between each two writes of a park and of a wake strands nothing."""

import sys

import pytest

from tests.support import warm
from tests.support.site import PATIENCE, until


@pytest.mark.slow
def test_a_kill_between_any_two_writes_strands_no_run(site, request):
    step = 1 if request.config.getoption("--every-database") else 5
    jobs = site.load("killed.py", lease=3)
    program = f"import sys, {site.path.stem} as jobs; sys.exit(jobs.kill_at_writes({step}))"
    warm.run([sys.executable, "-c", program], cwd=site.folder, check=True, timeout=2 * PATIENCE)
    runs = [site.app.get(run_id) for run_id in site.signals("killed")]
    assert {"pending", "running", "waiting"} == {run.status for run in runs}

    def all_have_ended():
        active = site.app.runs(status=["pending", "running", "waiting"], limit=1000)
        # A signal that is already stored does nothing, so this mends no wake-up that was lost.
        for run in active:
            for name, value in (("own", 8), ("callers", 10)):
                if run.message == f"Waiting for the signal {name!r}.":
                    run.signal(name, value)
        return not active

    site.worker()
    until(all_have_ended)
    assert [run.result() for run in runs] == [[2, 4, 6, 8, 10]] * len(runs)
    assert len(site.app.runs(job=jobs.double, limit=10_000)) == 3 * (len(runs) + 2)
    assert site.sql("SELECT * FROM tenure_waits") == []
