"""A clock that a test moves for itself, its workers and their runners, all at once."""

import mmap
import struct

from tenure._testing.inline import MovableClock

_SECONDS = struct.Struct("d")


class SharedClock(MovableClock):
    """How far it is ahead is kept in a file, which every process maps."""

    def __init__(self, path):
        with open(path, "a+b") as file:
            file.truncate(_SECONDS.size)
            self._memory = mmap.mmap(file.fileno(), _SECONDS.size)

    @property
    def ahead(self):
        return _SECONDS.unpack_from(self._memory)[0]

    def advance(self, seconds):
        self._memory[:] = _SECONDS.pack(self.ahead + seconds)

    def skip(self, duration):
        return duration

    def wait(self, event, duration):
        until = self.monotonic() + duration
        while not event.wait(min(duration, 0.05)) and self.monotonic() < until:
            pass

    def install(self, app):
        """Call this in the app's file, before the app is first used."""
        app._runtime.clock = self
        self.govern(app._runtime.database.dialect)
        return self
