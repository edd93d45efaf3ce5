"""What the text in a start form becomes, for each kind of annotation."""

import enum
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
from tenure._web.panel.typed_arguments import SavedArguments

UUID = uuid.UUID(int=7)
NO_DEFAULT = object()
EXACT = Decimal("0.10000000000000000001")
DURATION = "Type a duration, such as 90 s, 1 h 30 min or 2 days."


@dataclass(frozen=True)
class Size:
    width: int
    height: int = 1
    wide: bool = False


class Node(BaseModel):
    name: str = Field("root", alias="title")
    below: "Node | None" = None


class Line(BaseModel):
    sku: str
    price: Decimal = Field(gt=0)


class Priority(enum.IntEnum):
    LOW = 1
    HIGH = 3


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
        (time, "9:30", time(9, 30)),
        (time, "12 am", time(0)),
        (time, "9:30PM", time(21, 30)),
        (timedelta, "1h 30m", timedelta(minutes=90)),
        (timedelta, "2 days, 1.5 hours and 5s", timedelta(days=2, minutes=90, seconds=5)),
        (timedelta, "1:30:00", timedelta(minutes=90)),
        (timedelta, "-PT90S", timedelta(seconds=-90)),
        (datetime, "2027-3-1 9:30 UTC", datetime(2027, 3, 1, 9, 30, tzinfo=UTC)),
        (datetime, "2027-03-01 09:30 +02:00", datetime(2027, 3, 1, 7, 30, tzinfo=UTC)),
        (list[Decimal], f"{EXACT}\n2", [EXACT, 2]),
        (dict[str, list[Decimal | None]], f'{{"a": [{EXACT}, null]}}', {"a": [EXACT, None]}),
        (list[Line], f'[{{"sku": "a", "price": {EXACT}}}]', [Line(sku="a", price=EXACT)]),
        (tuple[Decimal, float], '["1.10", 1.1]', (Decimal("1.10"), 1.1)),
        (float | str, "1.5", 1.5),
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
        (timedelta, "1e300", DURATION),
        (timedelta, "1:30", DURATION),
        (timedelta, "1 month", DURATION),
        (timedelta, "1,5 h", DURATION),
        (time, "9", "Type a time, such as 09:30."),
        (time, "13 pm", "Type a time, such as 09:30."),
        (datetime, "03/01/2027", "Type a date and a time, such as 2027-03-01 09:30."),
        (float, "1,5", "Type a number. A comma could mean two things: type 1.5, or 1500."),
        (Annotated[Decimal, Field(le=Decimal("9.90"))], "10", "Type a number (at most 9.90)."),
        (
            Annotated[timedelta, Field(le=timedelta(hours=1))],
            "2h",
            "It should be less than or equal to 1 hour.",
        ),
        (
            list[Annotated[int, Field(ge=1)]],
            "1\n0",
            "Item 2: It should be greater than or equal to 1.",
        ),
        (
            list[Line],
            '[{"sku": "a", "price": 1}, {"price": 1}]',
            "Item 2, field “sku”: This is required.",
        ),
        (
            list[Line] | None,
            '[{"sku": "a", "price": 0}]',
            "Item 1, field “price”: It should be greater than 0.",
        ),
        (bool, "0", "Choose one of the options."),
        (Literal["a"], "b", "Choose one of the options."),
        (list[int], "1\ntrue", "Item 2: Type a whole number."),
        (dict[str, int], '{"a": true}', "Field “a”: Type JSON such as 7."),
        (dict[str, int], "[1]", 'Type JSON such as {"name": 7}.'),
        (dict[str, date], '{"a": "0"}', 'Field “a”: Type JSON such as "2027-03-01".'),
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


def test_an_enums_members_go_by_their_names():
    (one,), (many,) = (
        controls_of(job_taking(kind, Priority.LOW)) for kind in (Priority, set[Priority])
    )
    assert one.labels == many.labels == {"1": "LOW", "3": "HIGH"}
    assert one.shown_default == "LOW"


def saved(annotation, value, default=NO_DEFAULT):
    job = job_taking(annotation, default)
    return SavedArguments(job, job._starter.declaration.arguments.check((), {"x": value})[1])


@pytest.mark.parametrize(
    ("annotation", "value", "shown"),
    [
        (list[int], [1, 2], "1\n2"),
        (list[str], [" a", ""], '[" a", ""]'),
        (str, "two\nlines", '"two\\nlines"'),
        (Decimal, EXACT, str(EXACT)),
        (timedelta, timedelta(days=1, seconds=90.5), "1 d 1 min 30.5 s"),
        (datetime, datetime(2027, 3, 1, 9, 30, tzinfo=UTC), "2027-03-01 09:30:00Z"),
        (Priority, Priority.HIGH, "3"),
        (list[Line], [Line(sku="a", price=1)], '[{"sku": "a", "price": "1"}]'),
        (dict[str, Any], {"day": date(2027, 3, 1)}, '{"day": "2027-03-01"}'),
        (str, "https://ana:hunter22@example.com", "https://ana:***@example.com"),
    ],
    ids=lambda part: str(part)[:20],
)
def test_a_saved_argument_is_filled_in_and_comes_back_exactly(annotation, value, shown):
    arguments = saved(annotation, value)
    assert arguments.shown == [("arg.x", shown)]
    assert arguments.read(FormValues({"arg.x": shown.replace("\n", "\r\n")})) == {"x": value}


def test_a_saved_argument_that_is_cleared_gets_its_default():
    assert saved(list[int], [1], (2,)).read(FormValues()) == {}


def test_a_mask_is_never_saved_in_the_place_of_a_secret():
    with pytest.raises(WrongFields) as refused:
        saved(str, "https://a:hunter22@one.example").read(FormValues({"arg.x": "https://a:***@b"}))
    assert "Type the secret again" in refused.value.errors["arg.x"]
