"""What each value of `if_running` does with a busy key."""

import pytest

import tenure
from tests.keys.support import begin, end, states
from tests.support.round_trips import round_trips


@pytest.mark.contract
def test_join_returns_the_holder_and_passes_over_busy_keys(sync):
    holder = begin(sync.start(shop="a"))
    shops = [{"shop": shop, "n": n} for n, shop in enumerate("abba")]
    runs = sync.using(if_running="join").start_many(shops)
    assert [run.id for run in runs] == [holder.id, runs[1].id, runs[1].id, holder.id]
    assert (runs[0].health, runs[1].args()["n"]) == (holder.health, 1)


@pytest.mark.contract
@pytest.mark.parametrize("mode", ["join", "follow"])
def test_a_request_that_got_an_existing_run_gets_it_again_after_its_end(sandbox, sync, mode):
    job = sync.using(if_running=mode)
    first = job.start()
    assert job.using(request_id="r").start().id == first.id
    sandbox.work()
    assert job.using(request_id="r").start().id == first.id
    assert sync.using(request_id="r").start().id == first.id
    with pytest.raises(tenure.InvalidArguments, match="other arguments"):
        job.using(request_id="r").start(5)


@pytest.mark.contract
def test_follow_runs_once_more_after_the_holder(sandbox, sync, ran):
    holder = begin(sync.start(1))
    job = sync.using(if_running="follow")
    follower = job.start(1)
    assert job.start(n=1).id == follower.id != holder.id
    assert (follower.status, holder.id in follower.message) == ("waiting", True)
    sandbox.work()
    assert ran == []
    end(holder)
    assert states(follower) == ["pending"]
    sandbox.work()
    assert ran == [1]
    assert sandbox.sql("SELECT * FROM tenure_lines") == []


@pytest.mark.parametrize("held", [False, True])
def test_another_start_takes_the_place_of_the_follower(sandbox, sync, ran, held):
    holder = begin(sync.start()) if held else None
    first = sync.using(if_running="follow").start(1)
    sync.using(if_running="queue").start(2)
    sync.using(if_running="follow").start(3)
    assert (first.refresh().status, first.refresh().reason) == ("cancelled", "superseded")
    if holder:
        end(holder)
    sandbox.work()
    assert ran == [3, 2]


@pytest.mark.parametrize("other", [{"owner": "bob"}, {"delay": 1}, {"deadline": 1000}])
def test_a_start_with_another_owner_or_timing_is_not_merged(sync, other):
    job = sync.using(if_running="follow")
    first, second = job.start(), job.using(**other).start()
    assert states(first, second) == ["cancelled", "pending"]


def test_a_follower_whose_time_is_up_answers_no_start(sandbox, sync, ran):
    job = sync.using(if_running="follow", start_by=100)
    job.start()
    sandbox.advance(101)
    job.start()
    sandbox.work()
    assert ran == [0]


def test_a_displacing_follower_keeps_its_turn_in_the_queue(sandbox, sync, ran):
    sync.using(if_running="follow").start(1)
    sandbox.advance(1)
    sync.start(2, shop="b")
    sandbox.advance(1)
    sync.using(if_running="follow").start(3)
    sandbox.work()
    assert ran == [3, 2]


@pytest.mark.parametrize("mode", ["refuse", "join", "queue"])
def test_only_a_follower_is_ever_merged_or_displaced(sandbox, sync, ran, mode):
    sync.using(if_running=mode).start(1)
    sync.using(if_running="follow").start(1)
    sandbox.work()
    assert ran == [1, 1]


@pytest.mark.contract
def test_start_many_applies_follow_in_input_order(sandbox, sync, ran):
    calls = [{"n": 1}, {"n": 1}, {"n": 7, "shop": "b"}, {"n": 2}, {"n": 1}]
    runs = sync.using(if_running="follow").start_many(calls)
    assert runs[0].id == runs[1].id != runs[4].id
    assert [run.reason for run in runs] == ["superseded", "superseded", None, "superseded", None]
    sandbox.work()
    assert sorted(ran) == [1, 7]


@pytest.mark.contract
def test_replace_asks_the_holder_to_cancel_and_waits_for_it(sync):
    holder = begin(sync.start(1))
    follower = sync.using(if_running="replace").start(2)
    assert states(holder, follower) == ["cancel_requested", "waiting"]
    end(holder, "cancelled")
    assert states(follower) == ["pending"]


def test_replace_cancels_the_holder_even_if_it_returns_the_follower(sync):
    holder = begin(sync.start())
    follower = sync.using(if_running="follow").start()
    assert sync.using(if_running="replace").start().id == follower.id
    assert states(holder) == ["cancel_requested"]


def test_a_replaced_holder_that_was_backing_off_never_runs_again(sandbox, sync, ran):
    holder = sync.start(1, end="retry")
    sandbox.work()
    sync.using(if_running="replace").start(2)
    sandbox.advance(5000)
    sandbox.work()
    assert (ran, states(holder)) == ([1, 2], ["cancelled"])


def test_a_holder_that_needs_review_keeps_its_place_against_replace(sandbox, sync, ran):
    end(holder := begin(sync.start(1)), "review")
    follower = sync.using(if_running="replace").start(2)
    sandbox.work()
    assert states(holder, follower) == ["needs_review", "waiting"]
    holder.refresh().recover("resume", by="olga")
    sandbox.work()
    assert ran == [1, 2]


def test_the_retry_of_a_holder_goes_before_its_follower(sandbox, sync, ran):
    sync.start(1, end="retry")
    sandbox.work()
    sync.using(if_running="follow", priority=9).start(2)
    sandbox.advance(5000)
    sandbox.work()
    assert ran == [1, 1, 2]


def test_a_key_with_a_line_is_busy_even_without_a_holder(sandbox, sync):
    with sandbox.app.engine.begin() as db:
        first, second = sync.using(if_running="queue", connection=db).start_many([{}, {}])
    with pytest.raises(tenure.AlreadyRunning) as refusal:
        sync.start()
    assert refusal.value.run.id == first.id
    first.cancel()
    assert sync.using(if_running="join").start().id == second.id


@pytest.mark.parametrize("option, reason", [("start_by", "not_started"), ("deadline", "deadline")])
def test_time_runs_out_in_line(sandbox, sync, ran, option, reason):
    holder = begin(sync.start())
    late = sync.using(if_running="queue", **{option: 100}).start(1)
    sync.using(if_running="queue").start(2)
    sandbox.advance(101)
    sandbox.work()
    assert (late.refresh().status, late.refresh().reason) == ("timed_out", reason)
    end(holder)
    sandbox.work()
    assert ran == [2]


def test_a_turn_does_not_cut_a_delay_short(sandbox, sync, ran):
    sync.start(1)
    sync.using(if_running="queue", delay=1000).start(2)
    sandbox.work()
    assert ran == [1]
    sandbox.advance(1000)
    sandbox.work()
    assert ran == [1, 2]


def test_a_run_in_line_names_the_present_holder_but_not_another_owners(sync):
    job = sync.using(if_running="queue", owner="ana")
    first, second, third = job.start_many([{}] * 3)
    assert first.id not in job.using(owner="bob").start().message
    first.cancel()
    assert third.refresh().message == f"Waiting in line for run {second.id}, which has its key."


@pytest.mark.parametrize("mode", ["join", "follow", "replace", "queue"])
def test_a_rerun_queues_and_neither_joins_nor_displaces(sandbox, sync, ran, mode):
    job = sync.using(if_running=mode)
    ended = sandbox.run(job, 1)
    job.start(1)
    assert [ended.rerun().status, ended.rerun().status] == ["waiting", "waiting"]
    sandbox.work()
    assert ran == [1] * 4


@pytest.mark.parametrize(
    "mode, expected",
    [
        ("refuse", ["running"]),
        ("join", ["running"]),
        ("follow", ["running", "waiting"]),
        ("replace", ["cancel_requested", "waiting"]),
        ("queue", ["running", "waiting", "waiting"]),
    ],
)
def test_ticks_follow_the_jobs_if_running(sandbox, mode, expected):
    app = tenure.App()
    job = app.job(lambda ctx: None, key="k", cron="@yearly", on_interrupt="fail", if_running=mode)
    sandbox.open(app)
    begin(job.start())
    for _ in range(2):
        sandbox.advance(366 * 86400)
        sandbox.work()
    assert [run.status for run in reversed(app.runs())] == expected


def test_max_pending_bounds_a_line_but_lets_a_follower_be_displaced(sandbox):
    job = sandbox.app.job(lambda ctx, n=0: None, key="k", max_pending=2, if_running="follow")
    job.using(if_running="queue").start()
    job.start(1)
    job.start(2)
    with pytest.raises(tenure.QueueFull):
        job.using(if_running="queue").start()
    assert len(sandbox.app.runs()) == 3


@pytest.mark.contract
def test_refuse_checks_its_key_and_any_line_with_one_query(sync):
    sync.start(shop="warm")
    with round_trips() as sent:
        sync.start()
    reads = [each for each in map(str, sent) if "tenure_" in each and "INSERT" not in each]
    assert len(reads) == 1


@pytest.mark.parametrize(
    "options, problem",
    [
        ({"if_running": "skip"}, 'if_running must be "refuse", "join"'),
        ({"if_running": "queue", "debounce": 1}, 'With `debounce`, if_running must be "follow"'),
        ({"debounce": -1}, "debounce must be zero or more"),
    ],
)
def test_bad_options_are_refused_on_the_job_and_in_using(options, problem):
    app = tenure.App()
    with pytest.raises(tenure.InvalidArguments, match=problem):
        app.job(lambda ctx: None, **options)
    with pytest.raises(tenure.InvalidArguments, match=problem):
        app.job(lambda ctx: None).using(**options)


def test_if_running_without_a_key_is_refused():
    with pytest.raises(tenure.InvalidArguments, match="need a key"):
        tenure.App().job(lambda ctx: None, debounce=5).start()
