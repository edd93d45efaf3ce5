"""Callers in several processes and threads at once."""

import json
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

import tenure
from tests.support import warm

RACES = Path(__file__).with_name("scripts") / "races.py"


def script(url, name):
    done = warm.run([sys.executable, RACES, url, name], capture_output=True, text=True, timeout=170)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


def at_once(count, work):
    barrier = threading.Barrier(count)

    def call(n):
        barrier.wait(60)
        try:
            return work(n)
        except tenure.TenureError as error:
            return error

    with ThreadPoolExecutor(count) as threads:
        return list(threads.map(call, range(count)))


def test_ten_processes_start_one_key_fifty_times(jobs, database):
    answers = script(database.url, "one_key")
    assert [answer for answer in answers if isinstance(answer, str)] == []
    winners = []
    for round in zip(*answers, strict=True):
        assert sum(won for won, _ in round) == 1
        (winner,) = {id for _, id in round}
        winners.append(winner)
    assert len(winners) == 50
    assert sorted(run.id for run in jobs.app.runs(key="shop:7")) == sorted(winners)


@pytest.mark.contract
def test_processes_migrate_at_once(database, connect):
    answers = script(database.url, "migrate_at_once")
    assert sorted(answers) == sorted(run.id for run in connect(database.url).app.runs())


def test_a_fork_after_use_has_connections_of_its_own(jobs, database):
    ids = script(database.url, "fork_after_use")
    assert len(set(ids)) == 41
    assert sorted(ids) == sorted(run.id for run in jobs.app.runs())


@pytest.mark.contract
def test_one_request_sent_by_many_at_once_is_one_run(jobs):
    for round in range(5):
        job = jobs.keyed.using(request_id=f"request-{round}")
        answers = at_once(6, lambda _, job=job, shop=str(round): job.start(shop))
        assert answers == jobs.app.runs(key=f"shop:{round}") * 6


@pytest.mark.contract
def test_max_pending_holds_for_callers_at_once(jobs):
    answers = at_once(8, jobs.bounded.start)
    assert sum(isinstance(answer, tenure.QueueFull) for answer in answers) == 5
    assert len(jobs.app.runs()) == 3


@pytest.mark.contract
@pytest.mark.parametrize("order", [1, -1])
def test_overlapping_sets_of_keys_go_in_whole_or_not_at_all(jobs, order):
    shops = [{"shop": str(n)} for n in range(20)]
    answers = at_once(4, lambda n: jobs.keyed.start_many(shops[:: order if n % 2 else 1]))
    (accepted,) = [answer for answer in answers if not isinstance(answer, tenure.AlreadyRunning)]
    assert {run.id for run in jobs.app.runs()} == {run.id for run in accepted}
    assert len(accepted) == 20
