"""An agent's payment on real workers, in a `def` job and an `async def` one at once."""

import time

import pytest

from tests.support.site import PATIENCE, until

pytest.importorskip("pydantic_ai")

pytestmark = pytest.mark.slow


@pytest.fixture
def runs(site):
    jobs = site.load("paying.py", quick=True)
    runs = [jobs.blocking.start(), jobs.awaiting.start()]
    site.worker("--concurrency", 2)
    site.wait_for("paying", 2)
    return runs


def test_a_kill_during_the_call_leaves_it_to_a_person(site, runs):
    site.workers[0].kill()
    site.worker("--concurrency", 2)
    for run in runs:
        run = run.wait(PATIENCE)
        assert run.reason == "effect_uncertain"
        run.resolve(run.effects()[0].name, applied=True, result="by hand", by="olga")
        run.recover("resume", by="olga")
    until(lambda: all(run.refresh().status == "waiting" for run in runs))

    checked = site.cli("check")
    assert "2 sound" in checked.stdout, checked.stdout + checked.stderr
    for run in runs:
        run.signal("end")
        assert run.wait(PATIENCE).result() == '{"pay":"by hand"}'
    assert len(site.signals("paying")) == 2


def test_a_cancel_lets_the_call_finish(site, runs):
    for run in runs:
        run.cancel()
    time.sleep(1)  # Ten beats, in which a cancel that does not wait would break the call off.
    site.release("paid")

    for run in runs:
        assert run.wait(PATIENCE).status == "cancelled"
        assert [each.state for each in run.effects()] == ["applied"]
