"""The `waiting` status, as Django's task results tell it."""

import pytest


@pytest.mark.databases("sqlite")
def test_a_waiting_task_is_ready_until_it_has_begun(bare_project):
    assert "Ran 3 tests" in bare_project.manage("test", "lab.waiting").stderr
