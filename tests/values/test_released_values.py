"""Texts and digests exactly as format 0002 stored them."""

from datetime import date, datetime
from decimal import Decimal
from typing import Any
from zoneinfo import ZoneInfo

import pytest

from tenure._model.values import codec
from tenure._model.values.arguments import Arguments, Results
from tests.values.shapes import Charge, Pair, Patch, Price, Refund
from tests.values.test_any_value import job_with, picture

REFUND = '{"kind":"Refund","value":{"order":7}}'


@pytest.mark.parametrize(
    ("annotation", "plain", "correction", "value"),
    [
        (Charge | Refund, '{"order":7}', REFUND, Refund(7)),
        (Patch, '{"name":"A","email":null}', '{"unset":["email"]}', Patch(name="A")),
        (Price, '{"cents":500}', '{"parts":{"cents":{"kind":"int","value":500}}}', Price(cents=5)),
        (list[int] | frozenset[int], "[1]", '{"kind":"frozenset","items":[1]}', frozenset([1])),
        (
            dict[str, Charge | Refund],
            '{"a":{"order":7}}',
            f'{{"parts":{{"1":{REFUND}}}}}',
            {"a": Refund(7)},
        ),
        (Pair, '[{"order":7},"x"]', f'{{"parts":{{"0":{REFUND}}}}}', Pair(Refund(7), "x")),
        (
            datetime,
            '"2027-01-02T00:00:00+01:00"',
            '{"zone":"Europe/Madrid"}',
            datetime(2027, 1, 2, tzinfo=ZoneInfo("Europe/Madrid")),
        ),
    ],
)
def test_a_correction_still_applies(annotation, plain, correction, value):
    job = job_with(thing=annotation, **{"return": annotation})
    arguments = f'{{"thing":{{"thing":{correction}}},\t"thing":{plain}}}'
    assert picture(Arguments(job, "job").load(arguments)["thing"]) == picture(value)
    assert picture(Results(job).load(f"{plain}\t{correction}")) == picture(value)
    assert codec.plain_json(arguments) == f'{{"thing":{plain}}}'
    assert codec.load(f"{plain}\t{correction}") == codec.load(plain)


def test_plain_json_is_never_taken_for_more():
    stored = '{"kind":"Decimal","urls":true,"x":"data:application/octet-stream;base64,/w=="}'
    assert codec.dump(codec.load(stored)) == stored
    assert codec.load('"1.10"') == "1.10"
    assert codec.load('"1.10"', Decimal) == Decimal("1.10")


@pytest.mark.parametrize(
    ("annotation", "value", "digest"),
    [
        (Charge | Refund, Refund(7), "bde25438305e2ccf5235b24e7860ecfa"),
        (Patch, Patch(name="A"), "5585be602c25896b892c571c7bff0093"),
        (Any, date(2027, 1, 2), "c80eecc8907787bd6ae679d52a474ccd"),
    ],
)
def test_a_request_id_still_matches_its_repeat(sandbox, annotation, value, digest):
    @sandbox.app.job
    def take(ctx, x: annotation): ...

    run = take.using(request_id="r").start(value)
    sandbox.sql(f"UPDATE tenure_runs SET request_args = '{digest}'")
    assert take.using(request_id="r").start(value).id == run.id


@pytest.mark.contract
def test_a_key_is_written_as_before(sandbox):
    job = sandbox.app.job(name="report", key="{at}/{ids}/{x.order}")(lambda ctx, at, ids, x: None)
    before = sandbox.app.job(name="before", key="{at}/{ids}")(lambda ctx, at, ids: None)
    assert before.start(datetime(2027, 1, 2), (1, 2)).key == "2027-01-02T00:00:00/[1, 2]"
    assert job.start(1, 2, Refund(7)).key == "1/2/7"


@pytest.mark.unmigrated
def test_what_the_release_itself_stored_survives_the_migration(site, released):
    jobs = site.load("carrying.py", migrate=False)
    assert released.cli("migrate").returncode == 0
    run_id = released.call("start_refund")
    released.worker("--until-idle").wait()
    site.app.migrate()
    run = jobs.settle.using(request_id="refund").start(Refund(7))
    assert (run.id, run.result(), run.args()) == (run_id, Refund(7), {"x": {"order": 7}})
    again = run.rerun()
    site.work()
    assert again.result() == Refund(7)
