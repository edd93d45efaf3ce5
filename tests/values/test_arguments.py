"""Arguments and results arrive as they were sent, or are refused by name."""

import json
import sys
from datetime import date
from decimal import Decimal
from typing import TYPE_CHECKING

import pytest
from pydantic import BaseModel, Field, SecretStr

import tenure
from tenure._api.run import result_json
from tenure._model.values.arguments import Arguments
from tests.values.shapes import Charge, Doubled, Patch, Price, Refund, SpecialPatch

if TYPE_CHECKING:
    from fractions import Fraction


def received(sandbox, annotation, value):
    got = []

    def take(ctx, x):
        got.append(x)

    take.__annotations__ = {"x": annotation}
    assert sandbox.run(sandbox.app.job(take), value).status == "completed"
    return got[0]


def arguments(annotation):
    def take(ctx, x: annotation): ...

    return Arguments(take, "take")


def test_a_refund_is_not_taken_for_a_charge(sandbox):
    run = sandbox.run(sandbox.load("carrying.py").settle, Refund(7))
    assert run.result() == Refund(7)
    assert run.args() == {"x": {"order": 7}}
    assert json.loads(result_json(run)) == {"order": 7}


def test_a_rerun_gets_the_same_value(sandbox):
    again = sandbox.run(sandbox.load("carrying.py").settle, Refund(7)).rerun()
    sandbox.work()
    assert again.result() == Refund(7)


def test_fields_that_were_not_set_stay_so(sandbox):
    assert received(sandbox, Patch, Patch(name="A")).model_dump(exclude_unset=True) == {"name": "A"}


def test_a_models_validator_changes_its_value_once(sandbox):
    assert received(sandbox, Price, Price(cents=5)).cents == 500


def test_a_parameters_validator_changes_its_value_once(sandbox):
    assert received(sandbox, Doubled, 4) == 8


def test_a_subclass_arrives_whole(sandbox):
    sent = SpecialPatch(name="A", urgent=True)
    assert received(sandbox, Patch, sent) == sent


def test_an_annotation_converts(sandbox):
    assert received(sandbox, list[date], ("2027-01-02",)) == [date(2027, 1, 2)]


def test_an_excluded_field_is_refused(sandbox):
    class Login(BaseModel):
        pin: str = Field("", exclude=True)

    with pytest.raises(tenure.InvalidArguments, match=r"`x` holds a Login, .* not store its `pin`"):
        received(sandbox, Login, Login(pin="4711-secret"))
    assert sandbox.app.runs() == []


@pytest.mark.parametrize(
    "bad", [object(), float("nan"), SecretStr("hunter22"), range(3), iter([1])]
)
def test_the_argument_that_cannot_be_stored_is_named(sandbox, bad):
    job = sandbox.app.job(name="five")(lambda ctx, a, b, culprit, d, e: None)
    with pytest.raises(tenure.InvalidArguments, match="`culprit`"):
        job.start(1, 2, bad, 4, 5)
    assert sandbox.app.runs() == []


def test_a_value_cannot_pass_for_a_note(sandbox):
    lookalike = {"x": {"kind": "int", "value": 5}, "text": ',\t"x":1'}
    assert received(sandbox, dict, lookalike) == lookalike


@pytest.mark.parametrize(
    ("before", "sent", "after", "arrives"),
    [
        (object, Decimal("1.5"), float, 1.5),
        (object, (1, 2), list[int], [1, 2]),
        (object, Patch(name="A"), Patch, Patch(name="A")),
        (Charge | Refund, Refund(7), Refund | Charge, Refund(7)),
    ],
)
def test_a_stored_argument_follows_a_new_annotation(before, sent, after, arrives):
    _, stored = arguments(before).check((sent,), {})
    got = arguments(after).load(stored)["x"]
    assert (got, type(got)) == (arrives, type(arrives))


def test_a_union_that_lost_its_member_refuses_it_by_name():
    _, stored = arguments(Charge | Refund).check((Refund(7),), {})
    with pytest.raises(tenure.InvalidArguments, match="`x` is a Refund that does not fit"):
        arguments(Charge).load(stored)


def test_a_class_that_moved_is_found_by_the_annotation():
    _, stored = arguments(Charge | Refund).check((Refund(7),), {})
    assert "tests.values.shapes" in stored
    moved = stored.replace("tests.values.shapes", "old.home")
    assert arguments(Charge | Refund).load(moved) == {"x": Refund(7)}


def test_a_class_that_moved_is_found_where_it_is_still_imported():
    _, stored = arguments(object).check((Refund(7),), {})
    moved = stored.replace("tests.values.shapes", __name__)
    assert arguments(object).load(moved) == {"x": Refund(7)}


def test_a_result_that_does_not_fit_its_annotation_is_kept(sandbox):
    @sandbox.app.job
    def total(ctx) -> int:
        return {"sum": Decimal("1.10")}

    assert sandbox.run(total).result() == {"sum": Decimal("1.10")}


def test_an_annotation_that_cannot_be_resolved_is_named(sandbox):
    @sandbox.app.job
    def split(ctx, share: "Fraction"): ...

    with pytest.raises(tenure.InvalidArguments, match=r"`share` cannot be resolved.*TYPE_CHECKING"):
        split.start(1)


def test_a_model_that_is_not_fully_defined_is_named(sandbox):
    class Shares(BaseModel):
        share: "Fraction"

    @sandbox.app.job
    def split(ctx, shares: Shares): ...

    with pytest.raises(tenure.InvalidArguments, match=r"not fully defined|'Fraction' is not"):
        split.start({"share": 1})


def test_the_contexts_annotation_need_not_resolve(sandbox):
    scope = {}
    lazy = "from __future__ import annotations\n" if sys.version_info < (3, 14) else ""
    exec(f"{lazy}def count(ctx: OnlyForTyping, n: int): return n + 1", scope)
    assert sandbox.run(sandbox.app.job(scope["count"]), "1").result() == 2


@pytest.mark.unmigrated
@pytest.mark.parametrize("released", ["0001"], indirect=True)
def test_arguments_that_the_first_release_stored_are_read(site, released):
    jobs = site.load("carrying.py", migrate=False)
    assert released.cli("migrate").returncode == 0
    stored = released.call("start_update")
    site.app.migrate()
    theirs = site.app.get(stored)
    exact = jobs.update.start(Patch(name="A"), Price(cents=5))
    site.work()
    assert theirs.result()["set"] == {"name": "A", "email": None}
    assert exact.result() == {"set": {"name": "A"}, "cents": 500}
