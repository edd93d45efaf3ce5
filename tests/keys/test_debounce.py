"""A burst of starts that comes to one run."""

import pytest

from tests.keys.support import begin, end, states


@pytest.fixture(params=["same", "differing", "in a transaction"])
def start(request, sandbox, sync):
    job = sync.using(debounce=1000)

    def start(n):
        if request.param != "in a transaction":
            return job.start(n if request.param == "differing" else 0)
        with sandbox.app.engine.begin() as db:
            return job.using(connection=db).start()

    return start


def test_the_run_is_due_a_debounce_after_the_last_start(sandbox, start, ran):
    for n in range(5):
        start(n)
        sandbox.advance(700)
        sandbox.work()
    assert ran == []
    sandbox.advance(300)
    sandbox.work()
    assert len(ran) == 1


def test_a_burst_that_never_stops_gets_its_run_at_ten_times_the_debounce(sandbox, start, ran):
    begun = []
    for n in range(30):
        start(n)
        sandbox.advance(700)
        sandbox.work()
        begun.append(len(ran))
    # The fifteenth step is the first to pass 10,000 seconds, and the next start counts afresh.
    assert begun == [0] * 14 + [1] * 15 + [2]


def test_a_start_just_after_the_claim_leaves_that_run_alone_and_follows_it(
    sandbox, sync, start, ran
):
    first = start(0)
    sandbox.app.pause("default")
    sandbox.advance(1000)
    sandbox.work()
    sandbox.app.unpause("default")
    first = begin(first)
    second = start(0)
    sandbox.work()
    assert states(first, second) == ["running", "waiting"]
    end(first)
    sandbox.advance(1000)
    sandbox.work()
    assert ran == [0]


def test_a_burst_of_starts_makes_one_run_begin(sandbox, ran, full_size):
    each = 100 if full_size else 10
    job = sandbox.app.job(lambda ctx, n: ran.append(n), key="k", debounce=1000)
    assert len({job.start(n // each).id for n in range(10 * each)}) == 10
    sandbox.advance(1000)
    sandbox.work()
    assert ran == [9]


def test_a_delay_overrides_the_jobs_debounce(sandbox, ran):
    job = sandbox.app.job(lambda ctx: ran.append(1), key="k", debounce=1000)
    job.using(delay=0).start()
    sandbox.work()
    assert ran == [1]
