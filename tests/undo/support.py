def calls(site, run=None):
    """What the outside world has seen, in order, with the result that each undo was given."""
    lines = (line.split(" ", 2) for line in site.signals("world"))
    return [what for run_id, _, what in lines if run is None or run_id == run.id]


def stock_moves(site, run):
    found = site.sql("SELECT amount FROM stock WHERE run = :run ORDER BY amount", run=run.id)
    return [amount for (amount,) in found]


def settle(site, run):
    """Does what an operator would: looks each doubt up by its key, and resumes the run."""
    for effect in run.effects():
        if effect.state == "in_doubt":
            applied = any(effect.key in line for line in site.signals("world"))
            run.resolve(effect.name, applied=applied, by="ana", result=f"{effect.name}-id")
    return run.recover("resume", by="ana")


def assert_all_undone(site, run):
    seen = calls(site, run)
    assert stock_moves(site, run) in ([], [-1, 1])
    # A release that was rolled back has left its line all the same.
    assert [each for each in seen if each not in ("ship", "release shelf")] in (
        [],
        ["charge", "refund charge-id"],
    )
    if "charge" in seen:
        assert stock_moves(site, run) == [-1, 1]
        assert seen.index("refund charge-id") < seen.index("release shelf")
