"""When a cron expression fires. Pure rules: the caller supplies every instant.

cronsim matches readings of a wall clock. Turning those into instants is done here, because around
a clock change cronsim can answer with a time in the past, or one that depends on when it was asked.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta, tzinfo

_MACROS = {
    "@hourly": "0 * * * *",
    "@daily": "0 0 * * *",
    "@midnight": "0 0 * * *",
    "@weekly": "0 0 * * 0",
    "@monthly": "0 0 1 * *",
    "@yearly": "0 0 1 1 *",
    "@annually": "0 0 1 1 *",
}
_SECOND = timedelta(seconds=1)


@dataclass(frozen=True)
class CronExpression:
    """Five cron fields, six with leading seconds, or a macro such as `@hourly`, in a time zone.

    Clock changes follow Debian's cron. If the minute or the hour starts with `*`, the schedule
    fires whenever the clock matches: never in a skipped hour, twice in a repeated one. Otherwise
    it names fixed times: a skipped one fires as the gap ends, a repeated one on its first pass.
    """

    expression: str
    timezone: str = "UTC"
    _fields: str = field(init=False, repr=False, compare=False)
    _zone: tzinfo = field(init=False, repr=False, compare=False)

    def __post_init__(self) -> None:
        object.__setattr__(self, "_fields", _parse(self.expression))
        object.__setattr__(self, "_zone", _find_zone(self.timezone))

    def after(self, instant: datetime) -> datetime:
        """The first tick strictly later than `instant`, in UTC."""
        instant = _in_utc(instant)
        minute, hour = self._fields.split()[-5:-3]
        if minute.startswith("*") or hour.startswith("*"):
            return self._next_match(instant)
        ticks = map(self._reached, _readings(self._fields, self._clock(instant)))
        return next(tick for tick in ticks if tick > instant)

    def latest(self, after: datetime, until: datetime) -> datetime | None:
        """The last tick in (`after`, `until`], in UTC, or `None` if there is none."""
        tick, end = self.after(after), _in_utc(until)
        if tick > end:
            return None
        # Bisecting with `after` cannot disagree with it, and crosses years in some thirty steps.
        # The answer always lies in [tick, end]; ticks fall on whole seconds.
        while end - tick >= _SECOND:
            middle = tick + (end - tick) // _SECOND // 2 * _SECOND
            if (later := self.after(middle)) <= end:
                tick = later
            else:
                end = middle
        return tick

    def _next_match(self, instant: datetime) -> datetime:
        """The next instant at which the clock shows a matching time."""
        now = self._clock(instant)
        tick = next(
            tick
            for reading in _readings(self._fields, now)
            for tick in self._passes(reading)
            if tick > instant
        )
        # If the clock is about to go back, times that it has already shown may come round first.
        if setback := self._passes(now)[-1] - instant:
            for reading in _readings(self._fields, now - setback):
                again = instant + setback + (reading - now)
                if again >= tick:
                    break
                if self._clock(again) == reading:
                    return again
        return tick

    def _reached(self, reading: datetime) -> datetime:
        """When the clock first shows this time, or jumps over it."""
        while not (passes := self._passes(reading)):
            reading = reading.replace(second=0) + timedelta(minutes=1)
        return passes[0]

    def _passes(self, reading: datetime) -> list[datetime]:
        """When the clock shows this time: once, or never or twice around a change."""
        guesses = {reading.replace(tzinfo=self._zone, fold=n).astimezone(UTC) for n in (0, 1)}
        return sorted(guess for guess in guesses if self._clock(guess) == reading)

    def _clock(self, instant: datetime) -> datetime:
        return instant.astimezone(self._zone).replace(tzinfo=None, fold=0)


def _readings(fields: str, after: datetime) -> Iterator[datetime]:
    """The naive times that match, from just after a naive time."""
    from cronsim import CronSim

    return CronSim(fields, after)


def _parse(expression: str) -> str:
    from cronsim import CronSimError

    fields = _MACROS.get(expression.strip().lower(), expression)
    if len(fields.split()) not in (5, 6):
        raise ValueError(
            f"The cron expression {expression!r} needs five fields (minute, hour, day of month, "
            f"month, day of week), six with seconds first, or one of {', '.join(_MACROS)}."
        )
    try:
        # cronsim searches fifty years, which holds every calendar, so any start will do.
        first = next(_readings(fields, datetime(2000, 1, 1)), None)
    except CronSimError as error:
        raise ValueError(
            f"The cron expression {expression!r} is not valid: {str(error).lower()}."
        ) from None
    if first is None:
        raise ValueError(f"The cron expression {expression!r} never fires: no date matches it.")
    return fields


def _find_zone(name: str) -> tzinfo:
    if name == "UTC":  # The default must work on a system with no time zone database.
        return UTC
    from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

    try:
        return ZoneInfo(name)
    except (ZoneInfoNotFoundError, ValueError, OSError):
        raise ValueError(
            f"Unknown time zone {name!r}. Use an IANA name such as 'Europe/Madrid'; "
            "if this is one, install the tzdata package."
        ) from None


def _in_utc(instant: datetime) -> datetime:
    if instant.utcoffset() is None:
        raise ValueError(f"{instant} has no time zone. Pass an aware datetime.")
    return instant.astimezone(UTC)
