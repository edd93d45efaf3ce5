"""However a generated job is cut and woken, it does what one uninterrupted pass could have done."""

import contextlib
import functools
import random
from collections import Counter

import pytest
import sqlalchemy as sa

import tenure
from tenure._attempt.async_attempt import AsyncAttempt
from tenure._attempt.journal.caught import Caught
from tenure._attempt.order import Order
from tests.testing.generated_jobs import Pass, World, drive, generate, signals_of

CUTS = 4


class NotOnePass(AssertionError):
    """The run completed, and what it did outside is not what its last attempt believes."""


class Trials:
    def __init__(self, sandbox, is_async):
        self.sandbox, self.is_async = sandbox, is_async
        self.app = app = sandbox.app
        self.world = World(0)
        self.children = set()
        with app.engine.begin() as db:
            db.execute(sa.text("CREATE TABLE acts (act VARCHAR(200))"))

        @app.job(name="child", on_interrupt="resume")
        def child(ctx, act: str):
            self.children.add((ctx.run_id, act))
            ctx.wait_until("work", self.world.answer(f"delay of {act}", 0, 100, 250))
            if (answer := self.world.answer(act, 0, 1, "refused")) == "refused":
                raise tenure.Failure("Refused.")
            return answer

        async def work(ctx, seed: int):
            one = Pass(ctx, self.world, child, is_async)
            await one.block(generate(seed, is_async))
            return [one.acts, one.answers]

        def work_synchronously(ctx, seed: int):
            return drive(work(ctx, seed))

        options = {"name": "generated", "on_interrupt": "resume", "retries": 100, "backoff": 0}
        self.job = app.job(**options)(work if is_async else work_synchronously)

    def check(self, seed):
        self.world = World(seed)
        self.children.clear()
        with self.app.engine.begin() as db:
            db.execute(sa.text("DELETE FROM acts"))
        run = self.finish(self.job.start(seed), seed)
        traces = [each.trace for each in run.diagnostics()[-1:]]
        assert run.status == "completed", f"seed {seed} did not complete: {run.message} {traces}"
        acts, answers = run.result()
        if difference := Counter(self.acts()).items() ^ Counter(acts).items():
            raise NotOnePass(f"seed {seed} did more or less than one pass: {sorted(difference)}")
        for name, answer in answers:
            assert answer in self.world.given[name], f"seed {seed}: {name} never said {answer}"

    def acts(self):
        with self.app.engine.connect() as db:
            yield from db.scalars(sa.text("SELECT act FROM acts")).all()
        yield from (act for calls in self.world.applied.values() for act, _ in calls)
        yield from (act for _, act in self.children)

    def finish(self, run, seed):
        chance = random.Random(seed)
        cuts = set(chance.sample(range(60), CUTS))
        points = iter(range(10**9))
        self.sandbox._worker.cut_at = lambda point: not self.world.spare and next(points) in cuts
        unsent = list(signals_of(generate(seed, self.is_async)))
        chance.shuffle(unsent)
        for _ in range(200):
            self.sandbox.work()
            run = run.refresh()
            if run.reason == "effect_uncertain":
                self.resolve(run)
            elif run.status not in ("pending", "waiting"):
                break
            # Several things may happen before the run is worked again, so a race's loser comes too.
            for _ in range(chance.randint(1, 3)):
                if unsent and chance.random() < 0.5:
                    with contextlib.suppress(tenure.InvalidTransition):  # it had timed out
                        name = unsent.pop()
                        run.signal(name, self.world.answer(name, 0, 1))
                else:
                    self.sandbox.advance(chance.choice([60, 150]))
        for _ in range(2):  # for the runs that were started plainly
            self.sandbox.advance(1000)
            self.sandbox.work()
        return run

    def resolve(self, run):
        """As a person would, who looks up what really happened."""
        for effect in run.effects():
            if effect.state == "in_doubt":
                calls = self.world.applied[effect.key]
                result = calls[0][1] if calls else None
                run.resolve(effect.name, applied=bool(calls), result=result, by="test")
        run.recover("resume", by="test")


@pytest.fixture
def trials(tenure_sandbox, migrated_database):
    return functools.partial(Trials, tenure_sandbox(database=migrated_database.url))


@pytest.mark.timeout(600)
@pytest.mark.parametrize("is_async", [False, True], ids=["sync", "async"])
def test_a_run_does_what_one_pass_could_have_done(trials, is_async, full_size):
    trials = trials(is_async)
    for seed in range(100 if full_size else 6):
        trials.check(seed)


def test_an_error_stands_once_its_handler_has_started_a_run(sandbox):
    charges = []
    wallet = sandbox.open().job(name="wallet")(lambda ctx: None)

    @sandbox.app.job(on_interrupt="resume")
    def pay(ctx):
        def card(key):
            if ctx.attempt == 1:
                raise tenure.NotApplied("Declined.")
            charges.append(key)

        try:
            ctx.effect("card", card)
        except tenure.NotApplied:
            wallet.using(request_id=ctx.run_id).start()
        ctx.step("note", lambda: None)

    cuts = ["before the record of step 'note'"]
    sandbox._sandbox._worker.cut_at = lambda point: point in cuts and bool(cuts.pop())
    run = sandbox.run(pay)
    assert (run.status, run.attempt, charges) == ("completed", 2, [])
    assert len(sandbox.started(wallet)) == 1


def finds_a_fault(trials):
    """A run that was stopped for review does not count: it must have completed, wrongly."""
    for seed in range(100):
        try:
            trials.check(seed)
        except NotOnePass:
            return True
        except AssertionError:
            continue
    return False


@pytest.mark.databases("sqlite")
@pytest.mark.parametrize("is_async", [False, True], ids=["sync", "async"])
def test_the_property_fails_if_errors_are_not_recorded(trials, is_async, monkeypatch):
    monkeypatch.setattr(Caught, "note", lambda *_: None)
    assert finds_a_fault(trials(is_async))


@pytest.mark.databases("sqlite")
def test_the_property_fails_if_results_are_not_given_in_their_order(trials, monkeypatch):
    monkeypatch.setattr(AsyncAttempt, "new_order", lambda _: Order())
    assert finds_a_fault(trials(True))
