"""Bounds the wait for a server that has stopped answering, by shutting the socket down.

TCP timeouts miss a frozen server or proxy, whose kernel still acknowledges every packet.
"""

from __future__ import annotations

import contextlib
import os
import socket
import threading
import time

from tenure._util.logs import warn_sparingly

_PERIOD = 0.25


class _Watchdog:
    def __init__(self) -> None:
        self.reset()

    def reset(self) -> None:
        self._lock = threading.Lock()
        self._timeouts: dict[int, float] = {}
        self._running = False

    def watch(self, descriptor: int, timeout: float) -> None:
        with self._lock:
            self._timeouts[descriptor] = timeout
            if self._running:
                return
            self._running = True
        # Outside the lock: under gevent, `start` lets other greenlets run, which may want it.
        try:
            threading.Thread(target=self._run, name="tenure-watchdog", daemon=True).start()
        except RuntimeError as error:
            self._running = False  # the next call tries again
            warn_sparingly("Statements have no time limit for now: %s", error)

    def release(self, descriptor: int) -> None:
        with self._lock:
            self._timeouts.pop(descriptor, None)

    def _run(self) -> None:
        idle = 0
        while True:
            # Counting periods leaves out any time during which this process was frozen.
            time.sleep(_PERIOD)
            with self._lock:
                idle = 0 if self._timeouts else idle + 1
                if idle > 20:
                    self._running = False
                    return
                expired = [descriptor for descriptor, left in self._timeouts.items() if left <= 0]
                for descriptor in expired:
                    del self._timeouts[descriptor]
                    shut_down(descriptor)
                self._timeouts = {each: left - _PERIOD for each, left in self._timeouts.items()}
            if expired:
                warn_sparingly("The database did not answer in time, so a connection was closed.")


def shut_down(descriptor: int) -> None:
    with contextlib.suppress(OSError), socket.socket(fileno=os.dup(descriptor)) as duplicate:
        duplicate.shutdown(socket.SHUT_RDWR)


watchdog = _Watchdog()
os.register_at_fork(after_in_child=watchdog.reset)
