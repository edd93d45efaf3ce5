"""The command line takes and shows plain JSON."""

import json
from decimal import Decimal

from tests.values.shapes import Refund

NOTE = {"kind": "tests.values.shapes:Refund", "value": {"order": 7}, "plain": True}


def test_the_command_line_shows_plain_json_and_names_no_class(site):
    jobs = site.load("echoing.py")
    typed = jobs.echo.start([Refund(7), Decimal("1.10")])
    texts = [json.dumps(NOTE), f"{{}}\t{json.dumps(NOTE)}"]
    for text in texts:
        assert site.cli("start", "echo", f"x={text}").returncode == 0
    site.work()
    assert json.loads(site.cli("result", typed.id).stdout) == [{"order": 7}, "1.10"]
    assert [run.result() for run in site.app.runs()[:2]] == [texts[1], NOTE]
