"""Every stored format opens whole, on every database, and its runs go on."""

import json

import pytest

import tenure
from tests.compatibility.formats import FOLDER, JOBS, WAITS, reading, restore
from tests.support.released import COMMITS
from tests.support.site import PATIENCE

VERSIONS = sorted(path.stem for path in FOLDER.glob("*.sql"))


@pytest.mark.contract
@pytest.mark.parametrize("version", VERSIONS)
@pytest.mark.unmigrated
def test_a_stored_database_reads_the_same_and_its_runs_go_on(site, version):
    work = site.load(JOBS, lease=2, migrate=False).work
    restore(site.app, version)
    site.app.migrate()

    expected = json.loads((FOLDER / f"{version}.json").read_text())
    assert {run["status"] for run in expected.values()} | {"waiting"} == set(tenure.Status)
    for key, run in reading(site.app).items():
        was = expected.pop(key)
        assert {name: run[name] for name in was} == was
    assert expected == {}

    runs = {run.key: run for run in site.app.runs()}
    assert work.using(owner="ana", request_id="failed").start("failed").id == runs["failed"].id
    with pytest.raises(tenure.AlreadyRunning):
        work.start("running")
    runs["needs_review"].resolve("pay", applied=True, by="bo", result="paid").recover(
        "resume", by="bo"
    )
    site.worker()
    assert runs["cancel_requested"].wait(PATIENCE).status == "cancelled"
    for how in ("pending", "running", "needs_review"):
        result = runs[how].wait(PATIENCE).result()
        key = "paid" if how == "needs_review" else runs[how].refresh().effects()[0].key
        assert result == {"first": 1, "key": key, "rows": 4}
    # An effect keeps the key with which it was sent.
    done = runs["completed"]
    assert done.result()["key"] == done.effects()[0].key


@pytest.mark.contract
@pytest.mark.unmigrated
def test_what_waits_in_the_second_format_goes_on(site):
    jobs = site.load(JOBS, WAITS, migrate=False)
    restore(site.app, "0002")
    site.app.migrate()
    runs = {run.key: run for run in reversed(site.app.runs()) if run.key != "waiting"}
    holder, queued, follower = reversed(site.app.runs(key="waiting"))
    assert site.app.runs(tags=["shop:7"]) == [holder]
    assert [(each.id, each.owner, each.paused) for each in site.app.schedules()] == [
        ("yearly", "ana", True)
    ]

    for run in (holder, runs["called"], runs["mapped 2"], runs["unjoined"]):
        run.signal("go", 2)
    runs["time"].wake()
    site.worker()
    results = [runs[key].wait(PATIENCE).result() for key in ("call", "map", "time", "end")]
    assert results == [2, [1, 2], None, "returned"]
    settled = [run.wait(PATIENCE) for run in (runs["corrected"], queued, follower)]
    assert [run.result() for run in settled] == [jobs.Refund(3), jobs.Refund(1), jobs.Charge(2)]
    assert settled[1].finished_at <= settled[2].started_at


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
