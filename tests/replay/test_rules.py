"""The rules of a replay that need no database."""

import errno
import json
import subprocess

import httpx
import pydantic
import pytest
import sqlalchemy as sa

import tenure
from tenure._model import replay
from tenure._model.values import stored_errors


@pytest.mark.parametrize(
    ("one", "other", "conflict"),
    [
        ("charge", "pay", True),
        ("charge", "charge:7", True),
        ("charge:7", "v2:charge:7", True),
        ("charge:7", "pay:7", True),
        ("order:7:charge", "order:7:pay", True),
        ("mail:7", "mail:8", False),
        ("mail:ana", "mail:bo", False),
        ("charge:7", "pay:8", False),
        ("charge", "mail:7", False),
        ("a:7:b", "c:7:d", False),
    ],
)
def test_which_names_conflict(one, other, conflict):
    for old, new in ((one, other), (other, one)):
        unasked = replay.Unasked([replay.Record(old, "effect", "done")], {})
        assert (unasked.conflict(new, "effect") is not None) == conflict


def test_renames_follow_one_another_and_reach_parts():
    renames = {"charge": "pay", "pay": "collect", "a:b": "c"}
    names = [replay.renamed(name, renames) for name in ("charge", "7:charge", "a:b", "charges")]
    assert names == ["collect", "7:collect", "c", "charges"]
    assert replay.former_names("collect:7", renames) == {"charge:7", "pay:7"}


class Declined(Exception):
    def __init__(self, *, code):
        super().__init__(f"declined: {code}")
        self.code = code


class NeedsItsClient(Exception):
    def __init__(self):
        self.client = object()

    def __str__(self):
        return f"refused by {type(self.client).__name__}"


def raised_by(function, *args):
    with pytest.raises(Exception) as caught:
        function(*args)
    return caught.value


def rebuilt(error):
    return stored_errors.load(stored_errors.dump(error))


@pytest.mark.parametrize(
    ("error", "attributes"),
    [
        (KeyError(("a", 1)), "args"),
        (Declined(code=51), "args code"),
        (NeedsItsClient(), "args"),
        (FileNotFoundError(errno.ENOENT, "No such file", "a.csv"), "errno filename"),
        (raised_by(b"\xff".decode), "start reason object"),
        (raised_by(json.loads, "{"), "pos msg"),
        (subprocess.CalledProcessError(2, ["ls"], b"out"), "returncode cmd stdout"),
        (tenure.NotApplied("busy", retry_after=3), "retry_after"),
        (sa.exc.IntegrityError("INSERT", {"a": 1}, ValueError("twice")), "statement params"),
        (httpx.ConnectError("refused"), "args"),
    ],
)
def test_an_error_comes_back_with_its_class_text_and_data(error, attributes):
    again = rebuilt(error)
    assert isinstance(again, type(error))
    assert str(again) == str(error)
    for name in attributes.split():
        assert getattr(again, name) == getattr(error, name)


def test_a_status_error_comes_back_with_its_response_and_no_credentials():
    request = httpx.Request("GET", "https://shop.example/", headers={"authorization": "hunter2"})
    headers = {"retry-after": "3", "set-cookie": "hunter2"}
    response = httpx.Response(429, headers=headers, json={"why": "slow"}, request=request)
    error = raised_by(response.raise_for_status)
    again = rebuilt(error).response
    assert (again.status_code, again.headers["retry-after"]) == (429, "3")
    assert again.json() == {"why": "slow"}
    assert "hunter2" not in stored_errors.dump(error)


def test_groups_causes_and_validation_errors_come_back():
    invalid = raised_by(pydantic.TypeAdapter(list[int]).validate_python, ["x"])
    group = ExceptionGroup("both", [Declined(code=1), invalid])
    group.__cause__ = KeyError("why")
    again = rebuilt(group)
    assert [type(each) for each in again.exceptions] == [Declined, pydantic.ValidationError]
    assert [(e["type"], e["loc"]) for e in again.exceptions[1].errors()] == [("int_parsing", (0,))]
    assert repr(again.__cause__) == "KeyError('why')"


def test_a_class_that_is_not_loaded_comes_back_as_its_nearest_base():
    text = stored_errors.dump(json.JSONDecodeError("bad", "", 0)).replace("json.decoder", "this")
    again = stored_errors.load(text)
    assert (type(again), again.msg) == (ValueError, "bad")
