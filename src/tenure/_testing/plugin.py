"""The pytest plugin."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any

import pytest

if TYPE_CHECKING:
    from tenure._testing.sandbox import Sandbox


@pytest.fixture
def tenure_sandbox() -> Iterator[Callable[..., Sandbox]]:
    """`tenure_sandbox(app)` opens a `tenure.testing.Sandbox`, which closes when the test ends."""
    from tenure._testing.sandbox import Sandbox

    with contextlib.ExitStack() as stack:

        def opened(*args: Any, **options: Any) -> Sandbox:
            return stack.enter_context(Sandbox(*args, **options))

        yield opened
