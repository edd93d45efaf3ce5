from pathlib import Path

from tests.compatibility.surface import surface

PINNED = set(Path(__file__).with_name("surface.txt").read_text().splitlines())


def test_nothing_that_was_released_has_gone_or_changed():
    assert sorted(PINNED.difference(surface())) == []


def test_nothing_has_become_public_unnoticed():
    assert sorted(set(surface()) - PINNED) == []
