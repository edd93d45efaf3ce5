"""The faults. Each method says whether it hit anything; only those that did are counted."""

import signal
import time
from collections import Counter

import psutil

from tenure._util.processes import send
from tests.chaos.terms import LEASE
from tests.support.cluster import Cluster

WEIGHTS = {
    "kill_supervisor": 5,
    "terminate": 4,
    "kill_runner": 22,
    "stop_runner": 14,
    "stop_supervisor": 8,
    "stop_worker": 10,
    "deploy": 1.5,
    "kill_rekey": 0.5,
}
SERVER_WEIGHTS = {"cut": 14, "stall": 7, "drop_reply": 14, "restart": 1.5}
CLUSTER_WEIGHTS = {"restart": 0, "partition": 8, "switch_over": 2, "kill_primary": 2}


class Faults:
    def __init__(self, rng, fleet, server, deploys, keys, only=()):
        self.struck = Counter()
        self._rng, self._fleet, self._server = rng, fleet, server
        self._deploys, self._keys = deploys, keys
        weights = WEIGHTS | (SERVER_WEIGHTS if server else {})
        weights |= CLUSTER_WEIGHTS if isinstance(server, Cluster) else {}
        self._weights = {name: weights[name] for name in only or weights}
        self._repairs = []
        self._traps = {}
        self.elections = []
        """For each primary that was killed: when it died, and when another had its place."""

    def strike(self):
        (name,) = self._rng.choices(list(self._weights), self._weights.values())
        if getattr(self, name)():
            self.struck[name] += 1

    def repair(self, everything=False):
        now = time.monotonic()
        for repair in [r for r in self._repairs if everything or r[0] <= now]:
            self._repairs.remove(repair)
            repair[1]()
        for proxy, sprung in list(self._traps.items()):
            if any(event.is_set() for event in sprung):
                del self._traps[proxy]
                self.struck["drop_reply"] += 1

    def _later(self, repair):
        """Most pauses are shorter than the lease, and some outlast it."""
        long = self._rng.random() < 0.3
        length = self._rng.uniform(LEASE + 0.5, LEASE + 2) if long else self._rng.uniform(0.1, 1)
        self._repairs.append((time.monotonic() + length, repair))
        return time.monotonic() + length

    def _post(self):
        """A worker that is up and not frozen. One of them is always left to work."""
        free = [
            post for post in self._fleet.posts if time.monotonic() > post.busy_until and post.is_up
        ]
        return self._rng.choice(free) if len(free) > 1 else None

    def _runner(self):
        for post in self._rng.sample(self._fleet.posts, len(self._fleet.posts)):
            if runners := post.runners():
                return [self._rng.choice(runners)]
        return []

    def _freeze(self, processes):
        frozen = send(processes, signal.SIGSTOP)
        return frozen and self._later(lambda: send(frozen, signal.SIGCONT))

    def kill_supervisor(self):
        if post := self._post():
            post.expected_to_end = True
            post.worker.kill()
        return post

    def terminate(self):
        if post := self._post():
            post.retire()
        return post

    def deploy(self):
        return self._deploys.begin()

    def kill_rekey(self):
        if hit := self._keys.rekeying and self._keys.rekeying.alive:
            self._keys.rekeying.kill()
        return hit

    def kill_runner(self):
        return send(self._runner(), signal.SIGKILL)

    def stop_runner(self):
        return self._freeze(self._runner())

    def stop_supervisor(self):
        if post := self._post():
            post.busy_until = self._freeze([psutil.Process(post.worker.pid)]) or 0
        return post

    def stop_worker(self):
        if post := self._post():
            post.busy_until = self._freeze(post.worker.tree()) or 0
        return post

    def cut(self):
        self._rng.choice(self._fleet.proxies).cut()
        return True

    def stall(self):
        proxy = self._rng.choice(self._fleet.proxies)
        proxy.stall()
        return self._later(proxy.resume)

    def drop_reply(self):
        proxy = self._rng.choice(self._fleet.proxies)
        self._traps[proxy] = proxy.drop_reply(b"COMMIT")
        return False  # counted once the reply has been dropped

    def restart(self):
        self._rng.choice([self._server.stop, self._server.kill])()
        self._server.start()
        return True

    def partition(self):
        """Cuts two processes off from the primary, and from it alone, for longer than a lease."""
        port = self._server.find("primary").port
        for proxies in self._rng.sample(self._fleet.proxies, 2):
            proxy = proxies.by_port[port]
            proxy.stall()
            self._repairs.append((time.monotonic() + LEASE + 2, proxy.resume))
        return True

    def switch_over(self):
        self.repair(everything=True)  # This takes a while, and nothing is repaired meanwhile.
        return self._server.switch_over()

    def kill_primary(self):
        self.repair(everything=True)
        self.elections.append(self._server.kill_primary())
        return True
