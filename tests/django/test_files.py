"""Result files in a Django project."""

from tests.django.project import HERE
from tests.support.scrambling import Scrambler
from tests.support.site import PATIENCE


def test_a_part_commits_with_the_orms_rows(project):
    run = project.start("export_in_parts")
    project.worker()
    run = run.wait(PATIENCE)
    assert (run.status, run.attempt, project.skus()) == ("completed", 2, ["a", "b", "c"])
    with run.open("skus") as file:
        assert file.read() == b"abc"
    assert [item.value for item in run.output()] == ["a", "b", "c"]
    in_database = project.sql("SELECT COUNT(*) FROM tenure_file_chunks") != [(0,)]
    assert in_database == (project.kind != "sqlite")


SCRAMBLING = f"""
import sys
sys.path.append({str(HERE.parents[1])!r})
from tenure._db.dialects.base import Dialect
from tests.support.scrambling import Scrambler
Dialect.cipher = Scrambler()
"""

START_IN_ATOMIC = """
from django.db import transaction
from lab.tasks import export_in_parts
with transaction.atomic():
    export_in_parts.using(meta={"to": "ana"}).start()
"""


def test_payloads_are_sealed_on_djangos_connection_too(project, scrambled):
    """The scrambler refuses to read a value that was stored unsealed."""
    project.settings(SCRAMBLING)
    project.manage("shell", "-c", START_IN_ATOMIC)
    project.worker()
    run = project.app.runs()[0].wait(PATIENCE)
    assert (run.status, run.attempt, run.meta()) == ("completed", 2, {"to": "ana"})
    assert run.open("skus").read() == b"abc"
    stored = project.sql("SELECT value FROM tenure_records")
    assert [Scrambler().open("tenure_records.value", value)[0] for (value,) in stored] == ["{"]
