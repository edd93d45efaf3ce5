"""A start that a follower absorbs loses none of its options."""

import pytest

from tests.keys.support import begin, end, states

LIMITS = pytest.mark.parametrize("limit", ["deadline", "start_by"])


def tagged(sandbox, tag):
    return [run.id for run in sandbox.app.runs(tags=tag, status=["pending", "waiting"])]


@LIMITS
def test_a_debounced_run_has_the_last_starts_time(sandbox, sync, ran, limit):
    job, started = sync.using(debounce=300, **{limit: 800}), set()
    for _ in range(4):
        started.add(job.start().id)
        sandbox.advance(200)
        sandbox.work()
    sandbox.advance(101)
    sandbox.work()
    assert (len(started), ran) == (1, [0])


@LIMITS
@pytest.mark.parametrize("in_line", [False, True])
def test_a_follower_times_out_when_its_last_start_would(sandbox, sync, limit, in_line):
    if in_line:
        begin(sync.start())
    job = sync.using(if_running="follow", delay=5000, **{limit: 800})
    follower = job.start()
    sandbox.advance(600)
    assert job.start().id == follower.id
    sandbox.advance(600)
    sandbox.work()
    assert states(follower) == ["waiting" if in_line else "pending"]
    sandbox.advance(201)
    sandbox.work()
    assert states(follower) == ["timed_out"]


@pytest.mark.parametrize("other", [{"queue": "fast"}, {"priority": 9}, {"budget": 60}])
def test_a_start_with_other_options_supersedes(sync, other):
    job = sync.using(if_running="follow")
    first, second = job.start(), job.using(**other).start()
    assert states(first, second) == ["cancelled", "pending"]
    assert job.using(**other).start().id == second.id


@pytest.mark.parametrize("in_transaction", [False, True])
def test_the_last_meta_and_all_tags_hold(sandbox, sync, in_transaction):
    holder = begin(sync.start())
    for tags, meta in (["a", "b"], {"n": 1, "first": True}), (["b", "c"], {"n": 2}):
        with sandbox.app.engine.begin() as db:
            job = sync.using(if_running="follow", connection=db if in_transaction else None)
            run = job.using(tags=tags, meta=meta).start()
        sandbox.work()
    end(holder)
    assert (run.refresh().tags, run.meta()) == (("a", "b", "c"), {"n": 2})
    assert [tagged(sandbox, tag) for tag in "abc"] == [[run.id]] * 3


@pytest.mark.parametrize("has_follower", [False, True])
def test_repeats_in_one_start_many_are_absorbed_alike(sandbox, sync, has_follower):
    numbers = iter("123")

    @sandbox.app.on_start
    def label(start):
        start.meta["n"] = number = next(numbers)
        start.tags.add(number)

    job = sync.using(if_running="follow")
    runs = [job.start(), *job.start_many([{}] * 2)] if has_follower else job.start_many([{}] * 3)
    assert (runs[2].tags, runs[2].meta()) == (("1", "2", "3"), {"n": "3"})
    assert tagged(sandbox, "2") == list({run.id for run in runs})


def test_a_start_whose_tags_do_not_fit_supersedes(sandbox, sync):
    job = sync.using(if_running="follow")
    first = job.using(tags=[str(n) for n in range(20)]).start()
    assert job.using(tags="7").start().id == first.id
    second = job.using(tags="one more").start()
    assert (states(first), second.tags) == (["cancelled"], ("one more",))
