"""What the text in a start form becomes, for each kind of annotation."""

import uuid
from dataclasses import dataclass
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal
from pathlib import Path
from typing import Annotated, Any, Literal

import pytest
from pydantic import AfterValidator, BaseModel, Field, NaiveDatetime, PastDate, StrictInt

import tenure
from tenure._web.panel import typed_arguments
from tenure._web.panel.controls import controls_of
from tenure._web.panel.pages import FormValues, WrongFields

UUID = uuid.UUID(int=7)
NO_DEFAULT = object()


@dataclass(frozen=True)
class Size:
    width: int
    height: int = 1
    wide: bool = False


class Node(BaseModel):
    name: str = Field("root", alias="title")
    below: "Node | None" = None


def even(number):
    if number % 2:
        raise ValueError("Type an even number.")
    return number


def job_taking(annotation, default=NO_DEFAULT):
    def job(ctx, x): ...

    job.__annotations__ = {"x": annotation}
    job.__defaults__ = None if default is NO_DEFAULT else (default,)
    return tenure.App("sqlite://").job(job)


def read(annotation, sent, default=NO_DEFAULT):
    values = FormValues(sent if isinstance(sent, dict) else {"arg.x": sent})
    return typed_arguments.read(job_taking(annotation, default), values)


@pytest.mark.parametrize(
    ("annotation", "sent", "value"),
    [
        (int, " 12345678901234567890 ", 12345678901234567890),
        (StrictInt, "7", 7),
        (float, "1e3", 1000.0),
        (Decimal, "0.10000000000000000001", Decimal("0.10000000000000000001")),
        (str, " 007 ", " 007 "),
        (str, {"empty.arg.x": "yes"}, ""),
        (str | None, "None", "None"),
        (str | None, {"none.arg.x": "yes"}, None),
        (bool, {}, False),
        (bool | None, "no", False),
        (Literal[1, "1"], '"1"', "1"),
        (Literal["a", None], {"none.arg.x": "yes"}, None),
        (Path, "a/b", Path("a/b")),
        (uuid.UUID, str(UUID), UUID),
        (time, "09:30", time(9, 30)),
        (timedelta, "90.5", timedelta(seconds=90.5)),
        (datetime, "2027-03-01T09:30", datetime(2027, 3, 1, 9, 30, tzinfo=UTC)),
        (NaiveDatetime, "2027-03-01T09:30", datetime(2027, 3, 1, 9, 30)),
        (list[date], "2027-03-01\r\n\r\n", [date(2027, 3, 1)]),
        (list[int], {"empty.arg.x": "yes"}, []),
        (tuple[int, str], '[1, "a"]', (1, "a")),
        (dict[str, int], '{"a": 1}', {"a": 1}),
        (int | str, "true", "true"),
        (int | str, "7", 7),
        (Any, "[1]", [1]),
        (Any, "tea", "tea"),
        (Size, {"arg.x.width": "3", "arg.x.wide": "yes"}, Size(3, 1, True)),
        (Node, {}, Node()),
        (Node, {"arg.x.below.title": "leaf"}, Node(below=Node(title="leaf"))),
    ],
)
def test_a_value_arrives_as_it_was_typed(annotation, sent, value):
    found = read(annotation, sent)["x"]
    assert (found, type(found)) == (value, type(value))


@pytest.mark.parametrize(
    ("annotation", "sent", "advice"),
    [
        (int, "true", "Type a whole number."),
        (int, "1.5", "Type a whole number."),
        (int, {}, "Type a whole number."),
        (float, "nan", "Type a number."),
        (float, "1e999", "Type a number."),
        (date, "0", "Type a date, such as 2027-03-01."),
        (datetime, "86400", "Type a date and a time, such as 2027-03-01 09:30."),
        (timedelta, "1e300", "Type a number of seconds."),
        (bool, "0", "Choose one of the options."),
        (Literal["a"], "b", "Choose one of the options."),
        (list[int], "1\ntrue", "Type on each line a whole number."),
        (dict[str, int], '{"a": true}', 'Type JSON such as {"name": 7}.'),
        (dict[str, date], '{"a": "0"}', 'Type JSON such as {"name": "2027-03-01"}.'),
        (list[list[int]], "[" * 100_000, "Type JSON such as [[7]]."),
        (Annotated[int, AfterValidator(even)], "3", "Type an even number."),
        (Annotated[str, Field(max_length=2)], "abc", "Type some text (length at most 2)."),
        (PastDate, "2999-01-01", "Date should be in the past."),
        (
            int | None,
            {"arg.x": "1", "none.arg.x": "yes"},
            "Give a value or tick one box, but not both.",
        ),
    ],
    ids=lambda part: str(part)[:30],
)
def test_a_wrong_value_is_refused_with_what_to_type(annotation, sent, advice):
    with pytest.raises(WrongFields) as refused:
        read(annotation, sent)
    assert refused.value.errors == {"arg.x": advice}


def test_fields_that_are_left_alone_give_the_defaults_that_were_shown():
    default = Size(5, 6, True)
    assert read(Size, {"arg.x.wide": "yes"}, default) == {}
    assert read(Size, {"arg.x.width": "3"}, default) == {"x": Size(3, 6, False)}
    assert read(Size | None, {}, None) == {}


def test_a_missing_nested_field_is_marked_by_itself():
    with pytest.raises(WrongFields) as refused:
        read(Size | None, {"arg.x.height": "3"}, None)
    assert refused.value.errors == {"arg.x.width": "Type a whole number."}


def test_a_password_in_a_default_is_not_shown():
    (control,) = controls_of(job_taking(str, "https://ana:hunter22@example.com"))
    assert control.shown_default == '"https://ana:***@example.com"'


def test_an_annotation_that_is_not_json_is_named_as_the_fault():
    class Socket: ...

    with pytest.raises(tenure.InvalidArguments, match="do not describe JSON"):
        read(Socket, "7")
