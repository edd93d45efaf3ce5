import pytest


@pytest.mark.databases("sqlite")
def test_an_undo_writes_through_the_orm(bare_project):
    assert "Ran 1 test" in bare_project.manage("test", "lab.undoing").stderr
