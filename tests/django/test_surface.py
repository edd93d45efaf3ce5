"""Pins what tests/compatibility cannot import without a Django project."""

import pytest

SHOW = """
import inspect, tenure.django
from tenure.django import atomic, panel

print(*tenure.django.__all__)
for function in (atomic, panel):
    print(*(f"{p.name}:{p.kind.name}" for p in inspect.signature(function).parameters.values()))
"""


@pytest.mark.databases("sqlite")
def test_the_public_names(bare_project):
    assert bare_project.manage("shell", "-v", "0", "-c", SHOW).stdout.splitlines() == [
        "Backend app atomic panel",
        "holder:POSITIONAL_ONLY",
        "operator:KEYWORD_ONLY expose:KEYWORD_ONLY rate:KEYWORD_ONLY",
    ]
