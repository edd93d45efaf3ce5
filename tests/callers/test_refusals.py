"""What is refused before the database is asked."""

import functools
from datetime import datetime
from decimal import Decimal
from typing import Any

import pydantic
import pytest

import tenure


@pytest.fixture
def app(tmp_path):
    yield tenure.App(f"sqlite:///{tmp_path}/tenure.db")
    assert list(tmp_path.iterdir()) == [], "the database was touched"


def work(ctx, shop: int, data: Any = None): ...


def nested(depth):
    return functools.reduce(lambda inner, _: [inner], range(depth), [])


def circular():
    value = []
    value.append(value)
    return value


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"name": "x" * 201}, "limit is 200"),
        ({"name": "a\0b"}, "NUL"),
        ({"name": "tenure:mine"}, "reserved"),
        ({"aliases": ["work"]}, "Two jobs answer to 'work'"),
        ({"queue": ""}, "queue"),
        ({"priority": 1.5}, "priority"),
        ({"key": "shop:{store}"}, "no parameter for {store}"),
        ({"key": "shop:{shop"}, "not a template"),
        ({"budget": 0}, "budget"),
        ({"budget": "10"}, "budget"),
        ({"grace": float("nan")}, "grace"),
        ({"retries": -1}, "retries"),
        ({"backoff": "slow"}, "backoff"),
        ({"on_interrupt": "retry"}, "on_interrupt"),
        ({"concurrency": 0}, "concurrency"),
        ({"rate": "100 a minute"}, "100/minute"),
        ({"memory": "lots"}, "512MB"),
        ({"memory": "1GB", "isolate": False}, "isolate=True"),
        ({"max_pending": 0}, "max_pending"),
        ({"keep": 30}, "tenure.Keep"),
        ({"cron": "* * * * *"}, "on_interrupt"),
        ({"cron": "* * * * *", "on_interrupt": "fail"}, "`shop` needs a default"),
    ],
)
def test_a_bad_declaration_names_its_cause(app, options, cause):
    with pytest.raises(tenure.InvalidArguments) as refused:
        app.job(**options)(work)
    assert cause in str(refused.value)
    assert not app.jobs


def test_what_cannot_be_a_job_is_refused(app):
    def generator(ctx):
        yield

    app.job(aliases=["old"])(work)
    for declare, cause in [
        (lambda: app.job(work), "Two jobs answer to 'work'"),
        (lambda: app.job(name="old")(work), "Two jobs answer to 'old'"),
        (lambda: app.job(generator), "generator"),
        (lambda: app.job(lambda: None), "context"),
        (lambda: app.job("name"), "keywords"),
    ]:
        with pytest.raises(tenure.InvalidArguments, match=cause):
            declare()
    with pytest.raises(TypeError, match="'timeout'"):
        app.job(timeout=3)(work)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (lambda: {"data": 1}, "shop: Field required"),
        (lambda: {"shop": "hunter2"}, "shop: Input should be a valid integer"),
        (lambda: {"shop": 1, "shoe": "hunter2"}, "shoe"),
        (lambda: {"shop": 1, "data": "x" * 1_000_000}, "limit is 1,000,000"),
        (lambda: {"shop": 1, "data": nested(150)}, "100 levels"),
        (lambda: {"shop": 1, "data": nested(100_000)}, "100 levels"),
        (lambda: {"shop": 1, "data": circular()}, "circular"),
        (lambda: {"shop": 1, "data": float("nan")}, "NaN"),
        (lambda: {"shop": 1, "data": object()}, "JSON cannot store"),
        (lambda: {"shop": 1, "data": range(3)}, "holds a range"),
        (lambda: {"shop": 10**5000}, "Bad arguments"),
    ],
)
def test_bad_arguments_name_their_cause_but_not_their_value(app, arguments, cause):
    with pytest.raises(tenure.InvalidArguments) as refused:
        app.job(work).start(**arguments())
    assert cause in str(refused.value)
    assert "hunter2" not in str(refused.value)


def test_a_secret_is_never_stored(app):
    @app.job
    def login(ctx, password: pydantic.SecretStr): ...

    with pytest.raises(tenure.InvalidArguments, match="secret is never stored"):
        login.start("hunter2")


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"owner": "x" * 201}, "limit is 200"),
        ({"owner": 7}, "string"),
        ({"queue": "\ud800"}, "surrogate"),
        ({"key": "x" * 10_001}, "limit is 10,000"),
        ({"key": ""}, "not empty"),
        ({"request_id": "a\0"}, "NUL"),
        ({"priority": 2**40}, "priority"),
        ({"delay": -1}, "delay"),
        ({"at": datetime(2030, 1, 1)}, "time zone"),
        ({"deadline": "tomorrow"}, "time zone"),
        ({"delay": 1, "at": datetime(2030, 1, 1).astimezone()}, "not both"),
        ({"budget": Decimal(0)}, "budget"),
    ],
)
def test_a_bad_option_of_a_start_names_its_cause(app, options, cause):
    with pytest.raises(tenure.InvalidArguments, match=cause):
        app.job(work).using(**options)


def test_a_key_made_from_arguments_has_the_same_limits(app):
    job = app.job(key="{data}")(work)
    for data, cause in [("x" * 10_001, "limit is 10,000"), ("a\0", "NUL"), ("", "not empty")]:
        with pytest.raises(tenure.InvalidArguments, match=cause):
            job.start(1, data)


@pytest.mark.parametrize(
    ("url", "cause"),
    [("ana:hunter2", "cannot be read"), ("oracle://", "not oracle"), ("sqlite://", "in-memory")],
)
def test_a_url_that_cannot_serve_is_refused_at_first_use(url, cause):
    app = tenure.App(url)
    with pytest.raises(tenure.InvalidArguments, match=cause) as refused:
        app.runs()
    assert "hunter2" not in str(refused.value)
