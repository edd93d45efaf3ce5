import subprocess
import sys
from dataclasses import FrozenInstanceError
from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tenure._model.cron import CronExpression

MADRID = "Europe/Madrid"
NEW_YORK = "America/New_York"
LORD_HOWE = "Australia/Lord_Howe"  # Its clocks move by half an hour.
SANTIAGO = "America/Santiago"  # Its clocks move at midnight.

# Each case is a starting instant and the ticks that follow it: in UTC, and in 2027 unless stated.
SPRING = [
    ("30 2 * * *", MADRID, "03-27T00:00 03-27T01:30 03-28T01:00 03-29T00:30"),
    ("0 2 * * *", MADRID, "03-27T00:00 03-27T01:00 03-28T01:00 03-29T00:00"),
    ("0 3 * * *", MADRID, "03-27T00:00 03-27T02:00 03-28T01:00 03-29T01:00"),
    ("0 0 * * *", MADRID, "03-27T00:00 03-27T23:00 03-28T22:00 03-29T22:00"),
    ("15,45 2 * * *", MADRID, "03-28T00:00 03-28T01:00 03-29T00:15 03-29T00:45"),
    ("0 2,3 * * *", MADRID, "03-28T00:00 03-28T01:00 03-29T00:00 03-29T01:00"),
    ("30 * * * *", MADRID, "03-28T00:00 03-28T00:30 03-28T01:30 03-28T02:30"),
    ("*/30 2 * * *", MADRID, "03-28T00:00 03-29T00:00 03-29T00:30"),
    ("0 */2 * * *", MADRID, "03-27T22:30 03-27T23:00 03-28T02:00 03-28T04:00"),
    ("0 0-23/2 * * *", MADRID, "03-27T22:30 03-27T23:00 03-28T01:00 03-28T02:00"),
    ("30 2 * * *", NEW_YORK, "03-13T00:00 03-13T07:30 03-14T07:00 03-15T06:30"),
    ("0 0 * * *", NEW_YORK, "03-13T00:00 03-13T05:00 03-14T05:00 03-15T04:00 03-16T04:00"),
    ("30 * * * *", NEW_YORK, "03-14T06:00 03-14T06:30 03-14T07:30 03-14T08:30"),
    ("*/30 2 * * *", NEW_YORK, "03-14T05:00 03-15T06:00 03-15T06:30"),
    ("0 */2 * * *", NEW_YORK, "03-14T04:30 03-14T05:00 03-14T08:00 03-14T10:00"),
]
AUTUMN = [
    ("30 2 * * *", MADRID, "10-30T00:00 10-30T00:30 10-31T00:30 11-01T01:30"),
    ("30 2 * * *", MADRID, "10-31T00:30 11-01T01:30"),
    ("30 2 * * *", MADRID, "10-31T01:10 11-01T01:30"),
    ("0 3 * * *", MADRID, "10-30T00:00 10-30T01:00 10-31T02:00 11-01T02:00"),
    ("30 1-3 * * *", MADRID, "10-30T23:00 10-30T23:30 10-31T00:30 10-31T02:30"),
    ("30 * * * *", MADRID, "10-30T23:00 10-30T23:30 10-31T00:30 10-31T01:30 10-31T02:30"),
    ("30 * * * *", MADRID, "10-31T01:45 10-31T02:30 10-31T03:30"),
    (
        "*/30 2 * * *",
        MADRID,
        "10-30T23:00 10-31T00:00 10-31T00:30 10-31T01:00 10-31T01:30 11-01T01:00",
    ),
    ("0 */2 * * *", MADRID, "10-30T23:00 10-31T00:00 10-31T01:00 10-31T03:00"),
    ("30 1 * * *", NEW_YORK, "11-06T00:00 11-06T05:30 11-07T05:30 11-08T06:30"),
    ("30 1 * * *", NEW_YORK, "11-07T06:10 11-08T06:30"),
    ("30 2 * * *", NEW_YORK, "11-06T00:00 11-06T06:30 11-07T07:30 11-08T07:30"),
    ("30 * * * *", NEW_YORK, "11-07T04:00 11-07T04:30 11-07T05:30 11-07T06:30 11-07T07:30"),
    (
        "*/30 1 * * *",
        NEW_YORK,
        "11-07T04:00 11-07T05:00 11-07T05:30 11-07T06:00 11-07T06:30 11-08T06:00",
    ),
]
DAYS = [
    (
        "30 4 1,15 * 5",
        "UTC",
        "01-26T00:00 01-29T04:30 02-01T04:30 02-05T04:30 02-12T04:30 02-15T04:30",
    ),
    ("0 0 13 * 5", "UTC", "01-01T00:00 01-08T00:00 01-13T00:00 01-15T00:00 01-22T00:00"),
    ("0 0 13 * *", "UTC", "01-01T00:00 01-13T00:00 02-13T00:00"),
    ("0 0 * * 0", "UTC", "01-01T00:00 01-03T00:00 01-10T00:00"),
    ("0 0 * * 7", "UTC", "01-01T00:00 01-03T00:00 01-10T00:00"),
    ("0 0 */2 * 5", "UTC", "01-01T00:00 01-15T00:00 01-29T00:00 02-05T00:00 02-19T00:00"),
    (
        "0 0 1-31/2 * 5",
        "UTC",
        "01-01T00:00 01-03T00:00 01-05T00:00 01-07T00:00 01-08T00:00 01-09T00:00",
    ),
    ("0 0 1-7 * */7", "UTC", "01-01T00:00 01-03T00:00 02-07T00:00 03-07T00:00"),
    ("0 0 1-31 * 5", "UTC", "01-01T00:00 01-02T00:00 01-03T00:00 01-04T00:00"),
    ("0 0 31 * *", "UTC", "01-01T00:00 01-31T00:00 03-31T00:00 05-31T00:00"),
    ("0 0 30 2 1", "UTC", "01-01T00:00 02-01T00:00 02-08T00:00"),
    ("0 0 29 2 *", "UTC", "01-01T00:00 2028-02-29T00:00"),
]
SECONDS = [
    ("*/20 * * * * *", "UTC", "01-01T00:00:30 01-01T00:00:40 01-01T00:01:00 01-01T00:01:20"),
    ("* * * * * *", MADRID, "03-28T00:59:58 03-28T00:59:59 03-28T01:00:00 03-28T01:00:01"),
    ("* * * * * *", MADRID, "10-31T00:59:58 10-31T00:59:59 10-31T01:00:00 10-31T01:00:01"),
    ("15 30 2 * * *", MADRID, "03-28T00:00 03-28T01:00:00 03-29T00:30:15"),
    ("15 30 2 * * *", MADRID, "10-31T00:00 10-31T00:30:15 11-01T01:30:15"),
]
UNUSUAL_CHANGES = [
    ("*/30 3 * * *", LORD_HOWE, "10-02T13:00 10-02T16:00 10-02T16:30"),
    ("*/30 0 * * 0", SANTIAGO, "09-04T12:00 09-12T03:00"),
    ("0 0 * * 0", SANTIAGO, "09-04T12:00 09-05T04:00 09-12T03:00"),
    ("*/30 2 31 10 *", MADRID, "10-31T00:30 10-31T01:00 10-31T01:30 2028-10-31T01:00"),
]


def utc(text):
    dated = text if text[:4].isdigit() else f"2027-{text}"
    return datetime.fromisoformat(dated).replace(tzinfo=UTC)


@pytest.mark.parametrize(
    ("expression", "zone", "instants"), SPRING + AUTUMN + DAYS + SECONDS + UNUSUAL_CHANGES
)
def test_ticks(expression, zone, instants):
    schedule = CronExpression(expression, zone)
    start, *ticks = map(utc, instants.split())
    previous = None
    for tick in ticks:
        assert schedule.after(previous or start) == tick
        assert schedule.latest(start, tick) == tick
        assert schedule.latest(start, tick - timedelta(microseconds=1)) == previous
        previous = tick


def test_midnight_comes_on_every_date_around_a_short_day():
    schedule, tick, days = CronExpression("0 0 * * *", NEW_YORK), utc("03-12T12:00"), []
    for _ in range(4):
        tick = schedule.after(tick)
        days.append(tick.astimezone(ZoneInfo(NEW_YORK)).day)
    assert days == [13, 14, 15, 16]


def test_a_repeated_hour_never_sends_a_schedule_backwards():
    schedule = CronExpression("30 * * * *", MADRID)
    assert schedule.after(utc("10-31T01:45")) == utc("10-31T02:30")
    for minutes in range(240):
        instant = utc("10-30T23:00") + timedelta(minutes=minutes)
        assert instant < schedule.after(instant) <= instant + timedelta(hours=1)


@pytest.mark.parametrize(
    ("macro", "tick"),
    [
        ("@hourly", "02-03T11:00"),
        ("@daily", "02-04T00:00"),
        (" @Midnight ", "02-04T00:00"),
        ("@weekly", "02-07T00:00"),
        ("@monthly", "03-01T00:00"),
        ("@yearly", "2028-01-01T00:00"),
        ("@annually", "2028-01-01T00:00"),
    ],
)
def test_macros(macro, tick):
    assert CronExpression(macro).after(utc("02-03T10:20")) == utc(tick)


def test_any_aware_instant_gives_a_tick_in_utc():
    second_pass = datetime(2027, 10, 31, 2, 10, 0, 5, tzinfo=ZoneInfo(MADRID), fold=1)
    tick = CronExpression("30 * * * *", MADRID).after(second_pass)
    assert (tick, tick.tzinfo) == (utc("10-31T01:30"), UTC)


def test_a_naive_instant_is_refused():
    with pytest.raises(ValueError, match="no time zone"):
        CronExpression("@daily").after(datetime(2027, 1, 1))


@pytest.mark.parametrize(
    ("expression", "cause"),
    [
        ("", "five fields"),
        ("* * * *", "five fields"),
        ("* * * * * * *", "five fields"),
        ("@reboot", "@hourly"),
        ("60 * * * *", "bad minute"),
        ("*/0 * * * *", "bad minute"),
        ("0 0 * * someday", "bad day-of-week"),
        ("0 0 30 2 *", "bad day-of-month"),
        ("0 0 */31 * MON#2", "never fires"),
    ],
)
def test_a_bad_expression_is_named(expression, cause):
    with pytest.raises(ValueError, match=cause) as caught:
        CronExpression(expression)
    assert repr(expression) in str(caught.value)


@pytest.mark.parametrize("zone", ["Europe/Atlantis", "Europe", "", "+02:00"])
def test_an_unknown_zone_is_named(zone):
    with pytest.raises(ValueError, match="Unknown time zone") as caught:
        CronExpression("@daily", zone)
    assert repr(zone) in str(caught.value)


def test_a_schedule_is_a_value():
    schedule = CronExpression("@daily")
    assert {schedule} == {CronExpression("@daily", "UTC")}
    with pytest.raises(FrozenInstanceError):
        schedule.timezone = MADRID


def test_importing_does_not_load_cronsim():
    code = "import sys, tenure._model.cron; sys.exit('cronsim' in sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)


def test_latest_of_an_empty_interval():
    schedule, tick = CronExpression("@hourly"), utc("01-01T05:00")
    assert schedule.latest(tick, tick) is None
    assert schedule.latest(tick, tick - timedelta(days=1)) is None


def test_latest_does_not_visit_every_missed_tick(monkeypatch):
    calls, after = [], CronExpression.after
    monkeypatch.setattr(CronExpression, "after", lambda *args: calls.append(args) or after(*args))
    schedule = CronExpression("* * * * * *", MADRID)
    assert schedule.latest(utc("2007-01-01"), utc("10-31T01:20:07.5")) == utc("10-31T01:20:07")
    assert len(calls) < 40


CHANGES = [
    (MADRID, "03-28T01:00"),
    (MADRID, "10-31T01:00"),
    (NEW_YORK, "03-14T07:00"),
    (NEW_YORK, "11-07T06:00"),
    (LORD_HOWE, "04-03T15:00"),
    (LORD_HOWE, "10-02T15:30"),
    (SANTIAGO, "04-04T03:00"),
    (SANTIAGO, "09-05T04:00"),
]


@settings(max_examples=200, derandomize=True, database=None, deadline=None)
@given(
    fields=st.tuples(
        st.sampled_from(["", "", "10,50"]),
        st.sampled_from(["0", "30", "15,45", "*/20", "0-59/20"]),
        st.sampled_from(["*", "*/2", "0", "1", "2", "1-3", "23"]),
        st.sampled_from(["* * *", "* * 0", "* * 6"]),
    ),
    change=st.sampled_from(CHANGES),
    lead=st.timedeltas(timedelta(hours=-2), timedelta(hours=4)),
    span=st.timedeltas(timedelta(0), timedelta(hours=8)),
)
def test_latest_agrees_with_stepping_through_after(fields, change, lead, span):
    schedule = CronExpression(" ".join(fields), change[0])
    start = utc(change[1]) - lead
    last = None
    while (tick := schedule.after(last or start)) <= start + span:
        assert tick > (last or start)
        last = tick
    assert schedule.latest(start, start + span) == last
