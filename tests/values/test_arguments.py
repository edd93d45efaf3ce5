"""Arguments and results arrive as they were sent, or Tenure says otherwise."""

import json
import sys
from datetime import date
from decimal import Decimal
from typing import TYPE_CHECKING

import pytest
from pydantic import BaseModel, Field, SecretStr

import tenure
from tests.values.shapes import Charge, Doubled, Patch, Price, Refund, SpecialPatch

if TYPE_CHECKING:
    from fractions import Fraction

pytestmark = pytest.mark.sampled


def received(sandbox, annotation, value):
    got = []

    def take(ctx, x):
        got.append(x)

    take.__annotations__ = {"x": annotation}
    assert sandbox.run(sandbox.app.job(take), value).status == "completed"
    return got[0]


def test_a_refund_is_not_taken_for_a_charge(sandbox):
    run = sandbox.run(sandbox.load("carrying.py").settle, Refund(7))
    assert run.result() == Refund(7)
    assert run.args() == {"x": {"order": 7}}
    assert json.loads(run._result_json()) == {"order": 7}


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


@pytest.mark.parametrize(
    ("annotation", "sent", "arrives", "text"),
    [
        (object, Decimal("1.10"), "1.10", "`x` is sent as Decimal and arrives as str"),
        (dict, {"at": date(2027, 1, 2)}, {"at": "2027-01-02"}, r"`x\[…\]` is sent as date"),
        (Patch, SpecialPatch(name="A"), Patch(name="A"), "`x` is sent as SpecialPatch"),
    ],
)
def test_a_conventional_conversion_is_warned_about(sandbox, annotation, sent, arrives, text):
    with pytest.warns(UserWarning, match=text):
        assert received(sandbox, annotation, sent) == arrives


def test_the_warning_points_at_the_start(sandbox):
    job = sandbox.app.job(name="untyped")(lambda ctx, price: None)
    with pytest.warns(UserWarning, match="job untyped, the argument `price`") as caught:
        job.start(Decimal("1.10"))
    assert caught[0].filename == __file__


def test_an_excluded_field_is_not_stored(sandbox):
    class Login(BaseModel):
        pin: str = Field("", exclude=True)

    with pytest.warns(UserWarning, match=r"`x\.pin` is not stored"):
        assert received(sandbox, Login, Login(pin="4711-secret")).pin == ""
    assert "4711-secret" not in str(sandbox.sql("SELECT args FROM tenure_runs"))


@pytest.mark.parametrize("bad", [object(), float("nan"), SecretStr("hunter22"), b"\xff"])
def test_the_argument_that_cannot_be_stored_is_named(sandbox, bad):
    job = sandbox.app.job(name="five")(lambda ctx, a, b, culprit, d, e: None)
    with pytest.raises(tenure.InvalidArguments, match="`culprit`"):
        job.start(1, 2, bad, 4, 5)
    assert sandbox.app.runs() == []


def test_a_value_cannot_pass_for_a_correction(sandbox):
    lookalike = {"x": {"kind": "int", "value": 5}, "text": ',\t"x":1'}
    assert received(sandbox, dict, lookalike) == lookalike


def test_a_union_that_lost_its_member_fails_the_run_by_name(sandbox):
    def settle(ctx, x: Charge | Refund): ...

    job = sandbox.app.job(settle)
    run = job.start(Refund(7))
    sandbox.sql("UPDATE tenure_runs SET args = REPLACE(args, 'Refund', 'Gone')")
    sandbox.work()
    assert (run.refresh().reason, "x: it was sent as Gone" in run.refresh().message) == (
        "invalid_arguments",
        True,
    )


def test_a_result_that_changes_is_logged(sandbox, caplog):
    run = sandbox.run(sandbox.app.job(name="total")(lambda ctx: {"sum": Decimal("1.10")}))
    assert run.result() == {"sum": "1.10"}
    assert "job total, `result[…]` is sent as Decimal and arrives as str" in caplog.text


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
