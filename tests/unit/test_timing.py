"""Backoff, liveness, pace and units."""

import math
from datetime import UTC, datetime, timedelta

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tenure import InvalidArguments
from tenure._model import retry
from tenure._model.attempts import is_lost
from tenure._model.pace import Pace
from tenure._util import units
from tenure._util.clock import Clock

seeded = settings(derandomize=True, deadline=None, database=None)


@pytest.mark.parametrize("failures", [17, 64, 1025, 100_000])
def test_backoff_is_capped(failures):
    assert retry.delay(1, failures) == retry.delay(math.inf, failures) == 3600
    assert retry.delay(0, failures) == 0


def test_backoff_doubles_with_jitter():
    for failures, base in {1: 2, 2: 4, 5: 32}.items():
        delays = {retry.delay(timedelta(seconds=2), failures) for _ in range(20)}
        assert len(delays) > 1 and all(base <= delay <= base * 1.25 for delay in delays)


@pytest.mark.parametrize(
    ("silent", "present", "healthy_for", "lost"),
    [
        (1, False, 999, False),
        (3, False, 999, True),
        (29, True, 999, False),
        (31, True, 999, True),
        (500, False, 29, False),
        (500, False, 31, True),
        (3, False, 10, True),
    ],
)
def test_liveness(silent, present, healthy_for, lost):
    assert (
        is_lost(
            silent=silent,
            present=present,
            lease=30,
            healthy_for=healthy_for,
            absent_after=Clock.intervals.absent_after,
        )
        is lost
    )


def test_pace_says_nothing_until_it_has_a_past():
    pace = Pace(0, 0)
    pace.advance(1, 10)
    assert (pace.eta(100), pace.slow_at()) == (None, None)
    for second in range(2, 10):
        pace.advance(second, second * 10)
    assert pace.eta(100) == pytest.approx((10, 10))
    assert pace.slow_at() == 19


@seeded
@given(st.lists(st.floats(0.25, 100), min_size=7, max_size=90))
def test_an_estimate_lies_between_the_best_and_the_worst_pace(gaps):
    pace, now = Pace(0, 0), 0
    for done, gap in enumerate(gaps, 1):
        now += gap
        pace.advance(now, done)
    low, high = pace.eta(1)
    assert min(gaps) - 1e-6 <= low <= high <= max(gaps) + 1e-6


@pytest.mark.parametrize("value", [-1, math.nan, True, "5", None, timedelta(seconds=-1)])
def test_a_bad_duration_is_refused_by_name(value):
    with pytest.raises(InvalidArguments, match="budget"):
        units.seconds(value, "budget")


@seeded
@given(st.datetimes(timezones=st.just(UTC)))
def test_an_instant_is_stored_exactly(moment):
    assert units.instant(units.stamp(moment, "at")) == moment


def test_sizes_rates_and_naive_times():
    assert [units.size(text, "memory") for text in ("512MB", "1.5 kb", "2GiB")] == [
        512_000_000,
        1500,
        2 * 1024**3,
    ]
    assert (units.rate("100/minute"), units.rate("5/10 seconds")) == ((100, 60), (5, 10))
    for refused in (
        lambda: units.size("0MB", "memory"),
        lambda: units.rate("0/second"),
        lambda: units.stamp(datetime(2027, 1, 1), "at"),
    ):
        with pytest.raises(InvalidArguments):
            refused()
