"""Every stored format opens whole, on every database, and its runs go on."""

import json

import pytest

import tenure
from tenure._db.schema import VERSION
from tests.compatibility.formats import (
    FEATURES,
    FOLDER,
    JOBS,
    WAITS,
    files_of,
    keys_for,
    reading,
    restore,
)
from tests.support.released import COMMITS
from tests.support.site import PATIENCE, until

VERSIONS = sorted(path.stem for path in FOLDER.glob("*.sql"))


def test_the_current_format_has_its_fixtures():
    assert VERSION in VERSIONS
    assert f"{VERSION}-encrypted" in VERSIONS


@pytest.mark.contract(slow=True)
@pytest.mark.parametrize("version", VERSIONS)
@pytest.mark.unmigrated
def test_a_stored_database_reads_the_same_and_its_runs_go_on(site, version):
    options = {"lease": 2, "migrate": False, "encryption_keys": keys_for(version)}
    jobs = site.load(JOBS, WAITS, FEATURES, **options)
    restore(site.app, version)
    site.app.migrate()

    expected = json.loads((FOLDER / f"{version}.json").read_text())
    assert {run["status"] for run in expected.values()} | {"waiting"} == set(tenure.Status)
    for key, run in reading(site.app).items():
        was = expected.pop(key)
        assert {name: run[name] for name in was} == was
    assert expected == {}

    runs = {run.key: run for run in site.app.runs()}
    parts = [part(site, jobs, runs) for since, part in GOING_ON.items() if since <= version]
    for part in parts:
        next(part)
    site.worker()
    for part in parts:
        next(part, None)


# For the runs that each format added: what is done before a worker starts, and what must follow.


def states_go_on(site, jobs, runs):
    work = jobs.work
    assert work.using(owner="ana", request_id="failed").start("failed").id == runs["failed"].id
    with pytest.raises(tenure.AlreadyRunning):
        work.start("running")
    runs["needs_review"].resolve("pay", applied=True, by="bo", result="paid").recover(
        "resume", by="bo"
    )
    yield
    assert runs["cancel_requested"].wait(PATIENCE).status == "cancelled"
    for how in ("pending", "running", "needs_review"):
        result = runs[how].wait(PATIENCE).result()
        key = "paid" if how == "needs_review" else runs[how].refresh().effects()[0].key
        assert result == {"first": 1, "key": key, "rows": 4}
    # An effect keeps the key with which it was sent.
    done = runs["completed"]
    assert done.result()["key"] == done.effects()[0].key


def waits_go_on(site, jobs, runs):
    holder, queued, follower = reversed(site.app.runs(key="waiting"))
    assert site.app.runs(tags=["shop:7"]) == [holder]
    assert [(each.id, each.owner, each.paused) for each in site.app.schedules()] == [
        ("yearly", "ana", True)
    ]
    for run in (holder, runs["called"], runs["mapped 2"], runs["unjoined"]):
        run.signal("go", 2)
    runs["time"].wake()
    yield
    results = [runs[key].wait(PATIENCE).result() for key in ("call", "map", "time", "end")]
    assert results == [2, [1, 2], None, "returned"]
    settled = [run.wait(PATIENCE) for run in (runs["corrected"], queued, follower)]
    assert [run.result() for run in settled] == [jobs.Refund(3), jobs.Refund(1), jobs.Charge(2)]
    assert settled[1].finished_at <= settled[2].started_at


def features_go_on(site, jobs, runs):
    kinds = {kind for (kind,) in site.sql("SELECT waiting FROM tenure_runs")} - {None}
    assert kinds == {"signal", "time", "children", "map", "room", "message", "first", "line", "end"}
    assert (runs["undoing"].status, runs["undoing"].ending) == ("pending", "cancelled")
    assert (runs["diverged"].reason, runs["undo failed"].reason) == ("diverged", "undo_failed")
    # Each of these request ids is a repeat, and adds no message.
    jobs.chat.using(request_id="hello").send("hello", name="restarted").send("again")
    runs["unread"].send("twö", request_id="second")
    for key in ("caught", "unread", "exporting", "rival"):
        runs[key].signal("go", 3)
    runs["diverged"].recover("resume", by="bo")
    runs["undo failed"].resolve("tenure:undo:charge", applied=True, by="bo")
    runs["undo failed"].recover("resume", by="bo")
    runs["owes undos"].cancel()
    runs["left unread"] = runs["left unread"].rerun()
    runs["other account"] = jobs.limited.start("other account", 2)
    site.app.unpause("held")
    yield
    results = {
        "caught": ["Declined: wallet", True],
        "diverged": "charge",
        "first": ["no", 3],
        "room": [1, 2],
        "restarted": ["hello", "again"],
        "unread": ["one", "twö"],
        "left unread": ["one", "twö"],
        "exporting": None,
        "other account": None,
    }
    assert {key: runs[key].wait(PATIENCE).result() for key in results} == results
    ends = {"undoing": "cancelled", "owes undos": "cancelled", "undo failed": "failed"}
    assert {key: runs[key].wait(PATIENCE).status for key in ends} == ends
    assert sorted(site.signals("called")) == [
        *("owes undos: free 7", "owes undos: refund", "undo failed: free 7"),
        *("undoing: free 7", "undoing: refund"),
    ]
    assert [item.value for item in runs["restarted"].output()] == ["hello", "again"]
    for run in (runs["exported"], runs["exporting"].refresh()):
        assert [item.value for item in run.output()] == ["try 2", [0, 1], [2, 3]]
        assert files_of(run) == {"whole.txt": "ä\n", "parts.txt": "0\n1\n2\n3\n"}
    until(lambda: [run.key for run in site.app.runs() if not run.finished_at] == ["held back"])
    assert runs["held back"].refresh().attempt == 0


GOING_ON = {"0003": features_go_on, "0002": waits_go_on, "0001": states_go_on}


def test_the_encrypted_fixture_hides_what_the_plain_one_shows():
    plain, sealed = ((FOLDER / f"0003{end}.sql").read_text() for end in ("", "-encrypted"))
    for text in ("hello", "Declined", "Turned down", "try 2", b"0\n1\n".hex().upper()):
        assert text in plain
        assert text not in sealed


@pytest.mark.contract
@pytest.mark.unmigrated
def test_meta_leaves_the_trace_context_unchanged(site):
    trace = {"traceparent": "00-ab-cd-01", "baggage": 'é="meta":1'}
    meta = {"z": "ü😀\\ %", "meta": {"meta": 1}, "a": 0.1234567890123456789, "n": 2**62 + 1}
    cases = [(trace, meta), ({}, meta), (trace, {})]
    site.load(JOBS, migrate=False)
    restore(site.app, "0002")
    ids = [id for (id,) in site.sql("SELECT id FROM tenure_runs ORDER BY id LIMIT 3")]
    for id, (carrier, values) in zip(ids, cases, strict=True):
        both = carrier | ({"meta": values} if values else {})
        text = json.dumps(both, separators=(",", ":"), ensure_ascii=False)
        site.sql("UPDATE tenure_runs SET context = :text WHERE id = :id", text=text, id=id)
    site.app.migrate()
    for id, (carrier, values) in zip(ids, cases, strict=True):
        assert list(site.app.get(id).meta().items()) == list(values.items())
        ((context,),) = site.sql("SELECT context FROM tenure_runs WHERE id = :id", id=id)
        assert json.loads(context or "{}") == carrier


@pytest.mark.contract
@pytest.mark.unmigrated
def test_what_the_notes_of_events_told_becomes_their_detail(site):
    cases = [
        ("recovered", "pending", None, "Checked", "resume"),
        ("recovered", "failed", None, "cancel", "fail"),
        ("recovered", "pending", 1, "cancel", "cancel"),
        ("released", "pending", None, "Left for a worker whose code has", "invalid_arguments"),
        ("released", "pending", None, "Put back before it began.", None),
    ]
    site.load(JOBS, migrate=False)
    restore(site.app, "0002")
    ((id,),) = site.sql("SELECT id FROM tenure_runs WHERE waiting = 'end'")
    for case in cases:
        site.sql(
            "INSERT INTO tenure_events (run_id, at, kind, status, waiting, note) "
            "VALUES (:id, 1, :kind, :status, :waiting, :note)",
            id=id,
            **dict(zip(("kind", "status", "waiting", "note"), case[:4], strict=True)),
        )
    site.app.migrate()
    details = site.sql("SELECT detail FROM tenure_events WHERE at = 1 ORDER BY seq")
    assert details == [case[4:] for case in cases]


@pytest.mark.unmigrated
def test_the_type_that_the_first_format_noted_in_a_django_tasks_trace_is_kept(site):
    site.load(JOBS, migrate=False)
    restore(site.app, "0001")
    ids = [id for (id,) in site.sql("SELECT run_id FROM tenure_diagnostics ORDER BY run_id")]
    for id, path in zip(ids, ("builtins.KeyError", "shop.OutOfStock"), strict=False):
        trace = f"Error: 100%\nThe task raised {path}\n"
        site.sql("UPDATE tenure_diagnostics SET trace = :it WHERE run_id = :id", it=trace, id=id)
    site.app.migrate()
    found = site.sql("SELECT error_type FROM tenure_diagnostics ORDER BY run_id")
    assert found == [("KeyError",), ("shop.OutOfStock",), (None,)]


@pytest.mark.unmigrated
@pytest.mark.parametrize("released", COMMITS, indirect=True)
def test_a_result_file_that_a_release_wrote_still_opens(site, released):
    site.load("with_a_file.py", migrate=False, files=str(site.folder / "results"))
    run_id = released.call("start")
    assert released.worker("--until-idle").wait() == 0
    site.app.migrate()
    with site.app.get(run_id).open("réport.bin") as file:
        assert file.read() == bytes(range(256)) * 5000
    site.app.get(run_id).erase()
    assert list((site.folder / "results").iterdir()) == []
