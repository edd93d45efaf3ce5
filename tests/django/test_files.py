"""Result files in a Django project."""

from tests.support.site import PATIENCE


def test_a_part_commits_with_the_orms_rows(project):
    run = project.start("export_in_parts")
    project.worker()
    run = run.wait(PATIENCE)
    assert (run.status, run.attempt, project.skus()) == ("completed", 2, ["a", "b", "c"])
    with run.open("skus") as file:
        assert file.read() == b"abc"
    in_database = project.sql("SELECT COUNT(*) FROM tenure_file_chunks") != [(0,)]
    assert in_database == (project.kind != "sqlite")
