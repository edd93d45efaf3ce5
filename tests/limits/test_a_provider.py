"""Three jobs on four workers share a provider's limits, while workers are killed.

How much of the allowance they use depends on the machine, so `benchmarks.allowance` measures that.
"""

import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from tests.support.site import PATIENCE

WINDOW = 2_000_000


@pytest.fixture
def provider():
    """Allows 24 calls in two seconds, and 8 for each account. It asks one account to back off.

    It goes by the time at which each attempt began, since a call's delay is the machine's doing.
    """
    calls, refused, lock = [], [], threading.Lock()

    def too_many(times, most):
        times = sorted(times)
        return any(b - a < WINDOW for a, b in zip(times, times[most:], strict=False))

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            _, account, began = self.path.split("/")
            with lock:
                calls.append((int(began), account))
                own = [at for at, each in calls if each == account]
                status = 503 if (account, len(own)) == ("a", 8) else 200
                if too_many(own, 8) or too_many([at for at, _ in calls], 24):
                    refused.append(self.path)
                    status = 429
            self.send_response(status)
            self.end_headers()

        def log_message(self, *args):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever).start()
        yield f"http://127.0.0.1:{server.server_port}", calls, refused
        server.shutdown()


@pytest.mark.slow
@pytest.mark.contract
def test_no_window_is_overfull_and_a_dead_workers_share_comes_back(site, provider):
    url, calls, refused = provider
    jobs = site.load("provider.py", quick=True)
    workers = {worker.pid: worker for worker in (site.worker("--shared", 4) for _ in range(4))}
    for worker in workers.values():
        worker.ready()

    # These fill the whole concurrency, so no run begins until a dead worker's share is back.
    runs = jobs.three[0].start_many([{"url": url, "account": "h", "hang": True}] * 8)
    holders = {int(pid) for pid in site.wait_for("hanging", 8)}
    with site.app.engine.begin() as db:
        for job in jobs.three:
            each = [{"url": url, "account": account} for account in "abcde" * 10]
            runs += job.using(connection=db).start_many(each)
    spares = [site.worker("--shared", 4) for _ in holders]
    for spare in spares:
        spare.ready()
    assert len(calls) == 8
    for pid in holders:
        workers[pid].kill()
    assert {run.wait(PATIENCE).status for run in runs} == {"completed"}

    assert refused == []
    _, asked_at, paused_at = site.signals("paused")[0].split()
    later = [at for at, account in calls if account == "a" and at > int(paused_at)]
    assert min(later) >= int(asked_at) + 3_000_000
