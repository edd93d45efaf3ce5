"""kill -9 at every point around an effect: the supplier sees no call that nobody vouched for."""

import itertools

import pytest

import tenure
from tests.limits.support import FLAVOURS, Supplier, ended, outcome
from tests.support.site import until

SHAPES = ("single", "loop")
POLICIES = ("plain", "idempotent", "verify")
PLACES = ("before", "unsent", "during", "unrecorded", "recorded", "cleanup")
ARRIVED = ("during", "unrecorded")
DOUBTFUL = ("unsent", *ARRIVED)


def review(run, supplier, place):
    assert outcome(run) == ("needs_review", "effect_uncertain")
    (doubt,) = [effect for effect in run.effects() if effect.state == "in_doubt"]
    assert (doubt.name, supplier.calls[doubt.key]) == ("item:3", place in ARRIVED)
    with pytest.raises(tenure.InvalidTransition, match="Resolve 'item:3' first"):
        run.recover("resume", by="ana")
    run.resolve("item:3", applied=place in ARRIVED, by="ana", result="vouched")
    return run.recover("resume", by="ana")


@FLAVOURS
def test_a_kill_around_an_effect_never_repeats_it_blindly(site, flavour):
    jobs = site.load("confirming.py", flavour=flavour, quick=True)
    with Supplier() as supplier:
        cases = list(itertools.product(SHAPES, POLICIES, PLACES))
        runs = {case: jobs.work.start(supplier.url, *case) for case in cases}
        first = site.worker()
        hanging = len(SHAPES) * len(POLICIES)
        site.wait_for("stopped", len(cases) - hanging)
        until(lambda: len(supplier.held) == hanging)
        first.kill()
        site.worker()

        runs = ended(runs)
        for shape, place in itertools.product(SHAPES, DOUBTFUL):
            runs[shape, "plain", place] = review(runs[shape, "plain", place], supplier, place)
        runs = ended(runs)

    results = {"plain": "vouched", "idempotent": "called", "verify": "verified"}
    keys = set()
    for (shape, policy, place), run in runs.items():
        assert run.status == "completed", (shape, policy, place, run.diagnostics())
        effects = {effect.name: effect for effect in run.effects()}
        expected = {f"item:{n}": 1 for n in (range(5) if shape == "loop" else [3])}
        expected["item:3"] += policy == "idempotent" and place in ARRIVED
        calls = {name: supplier.calls[effect.key] for name, effect in effects.items()}
        assert calls == expected, (shape, policy, place)
        assert {effect.state for effect in effects.values()} == {"applied"}
        assert effects["item:3"].result == (results[policy] if place in ARRIVED else "called")
        assert run.counts == ({"confirmed": 5} if shape == "loop" else {})
        keys |= {effect.key for effect in effects.values()}
    assert keys == set(supplier.calls)
