from pathlib import Path

from tests.compatibility.surface import HAS_PYDANTIC_AI, surface

PINNED = set(Path(__file__).with_name("surface.txt").read_text().splitlines())
if not HAS_PYDANTIC_AI:
    PINNED = {line for line in PINNED if not line.startswith("tenure.pydantic_ai.")}


def test_nothing_that_was_released_has_gone_or_changed():
    assert sorted(PINNED.difference(surface())) == []


def test_nothing_has_become_public_unnoticed():
    assert sorted(set(surface()) - PINNED) == []
