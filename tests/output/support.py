def values(run):
    return [item.value for item in run.output()]


def kept(items):
    """What a follower is left with, once it has dropped what it was told to."""
    shown = {}
    for item in items:
        assert item.seq > max(shown, default=0) and not item.missed
        for seq in item.withdraws:
            shown.pop(seq, None)
        if not item.withdraws:
            shown[item.seq] = item.value
    return list(shown.values())
