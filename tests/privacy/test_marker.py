"""A marker goes through every feature that stores anything, and then every table is searched."""

from pathlib import Path

import pytest

from tenure._model.states import FINAL
from tests.privacy.support import NEW, OLD, id_of, places_with, rekey
from tests.store import test_payloads
from tests.store.test_payloads import MARKER, send_marker

MARKED = Path(test_payloads.__file__).parent / "apps/marked.py"
OWNER = "owner-ana"


class Searcher:
    def __init__(self, sandbox, encrypted):
        self.sandbox, self.encrypted, self.folder = sandbox, encrypted, sandbox.folder / "files"

    def look(self):
        found = places_with(MARKER, self.sandbox.app, self.sandbox.folder)
        assert found == set() if self.encrypted else "tenure_runs.args" in found


def marked(sandbox, *keys):
    jobs = sandbox.load(MARKED, encryption_keys=keys)
    send_marker(sandbox, jobs, Searcher(sandbox, encrypted=bool(keys)))
    return jobs


@pytest.mark.contract(slow=True)
@pytest.mark.parametrize("before", [[], [OLD]], ids=["plain", "old_key"])
def test_after_rekey_neither_the_marker_nor_the_old_key_is_anywhere(sandbox, apps, before):
    marked(sandbox, *before)
    assert rekey(apps(NEW, *before)).left == 0
    app = apps(NEW)
    assert places_with(MARKER, app, sandbox.folder) == set()
    assert places_with(id_of(OLD), app, sandbox.folder) <= {"tenure_encryption.retired"}
    whole = app.runs(job="everything")[0]
    assert whole.result() == [MARKER] * 8
    assert [whole.open(name).read() for name in ("whole", "parts")] == [MARKER.encode()] * 2


@pytest.mark.contract(slow=True)
@pytest.mark.parametrize("keys", [[], [NEW]], ids=["plain", "encrypted"])
def test_after_erase_no_table_or_file_has_a_runs_id_key_or_owner(sandbox, keys):
    jobs = marked(sandbox, *keys)
    app = jobs.app
    jobs.refusing.clear()
    jobs.refuse.using(owner=OWNER, key=f"key-of-{OWNER}", tags=[OWNER]).start(MARKER)
    sandbox.work()
    ids = [run_id for (run_id,) in sandbox.sql("SELECT id FROM tenure_runs WHERE kind != 'tick'")]
    app.select(status=["pending", "waiting"]).cancel()
    sandbox.work()

    result = app.select(status=[*FINAL]).erase(by="olga")

    assert (result.done > 10, result.skipped) == (True, 0)
    for text in (MARKER, OWNER, *ids):
        assert places_with(text, app, sandbox.folder) == set(), text
    assert sandbox.sql("SELECT id FROM tenure_runs WHERE kind != 'tick'") == []
    assert sandbox.sql("SELECT piece FROM tenure_file_parts") == []
