import os
import socket

import pytest

from tenure._features.locks.lock import listing


@pytest.mark.contract
def test_a_lock_that_a_job_holds_names_its_run(sandbox):
    app = sandbox.app

    @app.job
    def report(ctx):
        with app.lock("inner"):
            return {entry.name: [entry.run_id, entry.process] for entry in listing(app._runtime)}

    with app.lock("outer"):
        run = sandbox.run(report)
    held = run.result()
    assert (held["inner"][0], held["outer"][0]) == (run.id, None)
    # The sandbox's worker has no row from which to restore a name that PostgreSQL cut short.
    assert f"{os.getpid()}@{socket.gethostname()}".startswith(held["inner"][1])
    assert held["inner"][1].startswith(f"{os.getpid()}@")
