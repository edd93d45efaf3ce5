"""Generated annotations and values: each arrives equal and of the same type."""

import dataclasses
import json
import uuid
from collections import Counter, OrderedDict, defaultdict, deque
from collections.abc import Mapping, Sequence
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal
from pathlib import Path
from typing import Any, Literal, NamedTuple
from zoneinfo import ZoneInfo

from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from pydantic import BaseModel

from tenure._model.values import codec
from tenure._model.values.arguments import Arguments, Results
from tests.values import shapes as s

SEEDED = settings(
    max_examples=200,
    derandomize=True,
    database=None,
    deadline=None,
    suppress_health_check=list(HealthCheck),
)


class Case(NamedTuple):
    annotation: Any
    value: Any


URL = "data:application/octet-stream;base64,QQ"
numbers = st.integers(-5, 2**70)
texts = st.sampled_from(["", "red", "1", "2027-01-02", "é\t\n😀", URL, URL + "="])
settlements = st.builds(s.Charge, numbers) | st.builds(s.Refund, numbers)
patches = st.fixed_dictionaries({}, optional={"name": texts, "email": st.none()}).map(
    lambda fields: s.Patch(**fields)
)
prices = st.builds(s.Price, cents=numbers)
zones = st.sampled_from([None, UTC, ZoneInfo("Europe/Madrid")])
moments = st.datetimes(datetime(2000, 1, 1), datetime(2040, 1, 1), timezones=zones)
binaries = st.sampled_from([b"", b"red", s.PDF])
HASHABLE = [
    (int, numbers),
    (bool, st.booleans()),
    (float, st.floats(allow_nan=False, allow_infinity=False)),
    (str, texts),
    (Decimal, st.decimals(-100, 100, places=2)),
    (date, st.dates()),
    (timedelta, st.timedeltas(timedelta(days=-9), timedelta(days=9))),
    (uuid.UUID, st.uuids()),
    (Path, st.just(Path("a/b"))),
    (s.Colour, st.sampled_from(s.Colour)),
    (s.Level, st.sampled_from(s.Level)),
    (Literal["2027-01-02", 7], st.sampled_from(["2027-01-02", 7])),
]
RECORDS = [
    (
        datetime,
        moments.map(lambda at: at.astimezone(UTC).astimezone(at.tzinfo) if at.tzinfo else at),
    ),
    (s.Charge | s.Refund, settlements),
    (bytes, binaries),
    (s.Document, binaries.map(s.document)),
    (s.Scan, st.builds(s.Scan, content=binaries)),
    (s.Renamed, st.builds(s.Renamed, shop_id=numbers)),
    (s.Page[date], st.builds(s.Page[date], items=st.lists(st.dates(), max_size=2))),
    (s.Patch, patches),
    (s.Price, prices),
    (s.Aliased, st.builds(lambda number: s.Aliased(shopId=number, more="x"), numbers)),
    (s.Order, st.builds(s.Order, price=prices, patch=patches, settled=st.lists(settlements))),
    (s.Pair, st.builds(s.Pair, settlements, st.dates() | texts)),
    (s.Line, st.fixed_dictionaries({"amount": st.just(Decimal("1.10")), "kind": settlements})),
]
SUBCLASSES = [
    Case(s.Patch, s.SpecialPatch(name="A", urgent=True)),
    Case(s.Charge | s.Refund, s.PartialRefund(1, 0.5)),
]
ODD = [
    {1: "a", "1": "b"},
    Counter("aab"),
    s.Holiday.NEW_YEAR,
    s.Html("<b>"),
    "\udc80",
    {"kind": "int"},
]


def cases_of(table):
    return st.one_of(
        values.map(lambda value, a=annotation: Case(a, value)) for annotation, values in table
    )


def unions(cases):
    """The value's own type comes last, behind one that its JSON may fit as well."""
    return st.builds(
        lambda first, own: own._replace(annotation=first.annotation | own.annotation),
        cases_of(HASHABLE),
        cases,
    )


keys = cases_of(HASHABLE) | unions(cases_of(HASHABLE))


def containers(inner):
    def holding(shape):
        return st.builds(lambda a, b, key: Case(*shape(a, b, key)), inner, inner, keys)

    return st.one_of(
        holding(lambda a, b, _: (tuple[a.annotation, b.annotation], (a.value, b.value))),
        inner.map(lambda a: Case(list[a.annotation], [a.value] * 2)),
        inner.map(lambda a: Case(Sequence[a.annotation], (a.value,))),
        inner.map(lambda a: Case(Mapping[str, a.annotation], {"k": a.value})),
        st.builds(
            lambda key, a: Case(dict[key.annotation, a.annotation], {key.value: a.value}),
            keys.filter(lambda key: type(key.value) not in (int, bool, float, s.Level)),
            inner,
        ),
        keys.map(lambda key: Case(frozenset[key.annotation], frozenset([key.value]))),
    )


leaves = cases_of(HASHABLE) | cases_of(RECORDS)
hashables = (
    cases_of(HASHABLE).map(lambda case: case.value) | st.none() | st.just(time(9, 30)) | binaries
)


def collections_of(inner):
    return st.one_of(
        st.lists(inner, max_size=3),
        st.lists(inner, max_size=3).map(tuple),
        st.lists(inner, max_size=2).map(deque),
        st.sets(hashables, max_size=3),
        st.dictionaries(hashables | st.tuples(numbers, texts), inner, max_size=3),
        st.dictionaries(texts, inner, max_size=2).map(OrderedDict),
        st.dictionaries(texts, inner, max_size=2).map(lambda entries: defaultdict(list, entries)),
        inner.map(s.Loose),
        inner.map(lambda value: s.Order(price=s.Price(cents=1), notes={"any": value})),
    )


def either(usual, rare):
    return st.integers(0, 3).flatmap(lambda chance: usual if chance else rare)


anything = single = either(hashables | st.sampled_from(ODD), leaves.map(lambda case: case.value))
for _ in range(3):
    anything = either(collections_of(anything), single)
cases = st.recursive(
    leaves | unions(leaves) | st.sampled_from(SUBCLASSES) | st.builds(Case, st.just(Any), anything),
    containers,
    max_leaves=4,
)


def picture(value):
    """All that a job could observe, written without any of the code under test."""
    if isinstance(value, BaseModel):
        return type(value), picture(dict(value)), sorted(value.model_fields_set)
    if dataclasses.is_dataclass(value):
        return type(value), picture(vars(value))
    if isinstance(value, dict):
        factory = getattr(value, "default_factory", None)
        items = list(map(picture, value.items()))
        return type(value), factory, sorted(items, key=str) if type(value) is dict else items
    if isinstance(value, set | frozenset):
        return type(value), sorted(map(picture, value), key=str)
    if isinstance(value, list | tuple | deque):
        return type(value), [picture(item) for item in value]
    if isinstance(value, datetime):
        return type(value), value.isoformat(), getattr(value.tzinfo, "key", None)
    return type(value), repr(value)


def job_with(**annotations):
    def job(ctx, thing): ...

    job.__annotations__ = annotations
    return job


@SEEDED
@given(anything)
def test_a_value_with_no_annotation_arrives_as_it_was_sent(value):
    stored = codec.dump(value)
    assert stored.isascii()
    assert picture(codec.load(stored)) == picture(value)
    assert codec.digest(codec.load(stored)) == codec.digest(value)
    assert json.loads(codec.plain_json(stored)) == codec.load(codec.plain_json(stored))


@SEEDED
@given(cases)
def test_an_argument_arrives_as_it_was_sent(case):
    _, stored = Arguments(job_with(thing=case.annotation), "job").check((case.value,), {})
    arrived = Arguments(job_with(thing=case.annotation), "job").load(stored)["thing"]
    assert picture(arrived) == picture(case.value)


@SEEDED
@given(cases)
def test_a_result_arrives_as_it_was_sent(case):
    job = job_with(**{"return": case.annotation})
    assert picture(Results(job).load(Results(job).dump(case.value))) == picture(case.value)


def test_a_digest_tells_types_apart_and_ignores_order():
    distinct = [1, 1.0, True, "1", b"1", Decimal(1), [1], (1,), {1}, s.Level.HIGH, s.Charge(1)]
    distinct += [s.Refund(1), {"order": 1}, {1: 1}, {"1": 1}, s.Patch(), s.Patch(name=None)]
    assert len(set(map(codec.digest, distinct))) == len(distinct)
    assert list({0, 8}) != list({8, 0})
    assert codec.digest({"a": {0, 8}, "b": 1}) == codec.digest({"b": 1, "a": {8, 0}})
