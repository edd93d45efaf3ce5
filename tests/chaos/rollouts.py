"""Changes that an operator rolls out while the faults strike: new code, and new keys.

Each is a generator, which yields whenever it has to wait for the fleet.
"""

import contextlib
import secrets
import sys
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import tenure
from tests.chaos.terms import change_in


def has_strayed(run):
    return run.status == "needs_review" and "`renamed=`" in (run.message or "")


class Deploys:
    def __init__(self, fleet):
        self.done = Counter()
        self._fleet = fleet
        self._thread = fleet.enter_context(ThreadPoolExecutor(1))
        self._under_way = iter(())
        self._idle = True

    def begin(self):
        """False while the last deploy is still under way."""
        if begins := self._idle:
            self._fleet.release += 1
            self.done[change_in(self._fleet.release)] += 1
            self._under_way, self._idle = self._roll_out(), False
        return begins

    def tend(self):
        self._idle = not next(self._under_way, False)

    def wind_down(self):
        """Leaves no run in review for want of a `renamed=`."""
        if change_in(self._fleet.release) == "bare rename":
            self.begin()
        elif self._idle:
            self._under_way, self._idle = self._mend(), False

    def _roll_out(self):
        while not self._fleet.is_up_to_date():
            yield True
        (self._fleet.folder / f"rolled_out_{self._fleet.release}").touch()
        if change_in(self._fleet.release) == "bare rename":
            yield from pause(3)  # for runs to meet it
        else:
            yield from self._mend()

    def _mend(self):
        """To resume a run that has strayed is to accept whatever the next replay does.

        So that is done only while every worker has the `renamed=`, and no deploy begins until
        those runs have been replayed.
        """
        resumed = set()
        while True:
            # On a thread, since it may have to wait for a process that this one must thaw.
            look = self._thread.submit(self._resume, resumed)
            yield from pause(0.5)
            while not look.done():
                yield True
            if look.result():
                return

    def _resume(self, resumed):
        """Returns whether all is mended."""
        app = tenure.App(self._fleet.url, encryption_keys=self._fleet.keys or None)
        with contextlib.closing(app), contextlib.suppress(tenure.TenureError):
            unsettled = ["pending", "running", "needs_review"]
            runs = app.runs(job="subscribe", status=unsettled)
            for run in filter(has_strayed, runs):
                resumed.add(run.id)
                with contextlib.suppress(tenure.InvalidTransition):  # It has a doubt, too.
                    run.recover("resume", by="operator")
            return not any(run.id in resumed for run in runs)
        return False


class Keys:
    """Turns encryption on, and then changes the key again and again, as the manual says to."""

    def __init__(self, fleet):
        self.made, self.dropped = [], []
        self.rekeys = Counter()
        self.rekeying = None
        self._fleet = fleet
        self._proxy = fleet.proxy()
        self._under_way = iter(())
        self.idle = True

    def begin(self):
        self.made.append(secrets.token_urlsafe(32))
        self._under_way = self._rotate(*self.made[-2:]) if self.made[1:] else self._turn_on()
        self.idle = False

    def tend(self):
        self.idle = not next(self._under_way, False)

    def _turn_on(self):
        self._fleet.halted = True
        while not self._fleet.has_halted():
            yield True
        self._fleet.halted = False
        yield from self._give(self.made[0])
        yield from self._rekey()

    def _rotate(self, old, new):
        yield from self._give(old, new)
        yield from self._give(new, old)
        yield from self._rekey()
        self.dropped.append(old)
        yield from self._give(new)

    def _give(self, *keys):
        self._fleet.keys = list(keys)
        while not self._fleet.has_the_keys():
            yield True

    def _rekey(self):
        """It is repeated until it says that nothing is left."""
        while True:
            command = [sys.executable, "-m", "tenure", "-A", "tests.chaos.shop:app", "rekey"]
            self.rekeying = self._fleet.spawn("rekey", command, self._proxy and self._proxy.url)
            while self.rekeying.alive:
                yield True
            code = self.rekeying.process.returncode
            self.rekeys[f"cut short with status {code}" if code else "finished"] += 1
            if not code:
                return
            yield from pause(1)


def pause(seconds):
    end = time.monotonic() + seconds
    while time.monotonic() < end:
        yield True
