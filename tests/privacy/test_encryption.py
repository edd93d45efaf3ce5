"""Keys: which processes may work, what a wrong one does, and how they are changed."""

import json
import os
import sys
from unittest import mock

import pytest

import tenure
from tenure._db import keyring
from tenure._db.cipher import Key, key_id_of
from tenure._db.errors import Damaged
from tenure._features.files.storage import files_of
from tenure._features.files.streams import CHUNK
from tenure._util.text import digest
from tests.limits.test_shared import Claims
from tests.privacy.support import MARKER, NEW, OLD, WRONG, id_of, places_with, rekey
from tests.support.site import until


def echo(ctx, text: str):
    return text


def keys(*keys):
    return {"TENURE_ENCRYPTION_KEYS": ",".join(keys)}


def change_a_byte(site, table, column, where="1 = 1"):
    ((stored,),) = site.sql(f"SELECT {column} FROM {table} WHERE {where}")
    changed = stored[:30] + ("A" if stored[30] != "A" else "B") + stored[31:]
    update = f"UPDATE {table} SET {column} = :value WHERE {where}"
    site.sql(update, value=changed)
    return lambda: site.sql(update, value=stored)


@pytest.mark.parametrize("value", ["Žofie", b"\x00\xff"])
def test_no_changed_byte_passes_for_plain_text_or_opens(value):
    key = Key(bytes(32))
    stored = key.seal("a.b", value)
    assert (key.open("a.b", stored), key_id_of(stored)) == (value, key.id)
    assert stored != key.seal("a.b", value)
    for at in range(len(stored)):
        other = "!" if isinstance(value, str) else bytes([stored[at] ^ 1])
        changed = stored[:at] + other + stored[at + 1 :]
        assert key_id_of(changed) is not None
        if key_id_of(changed) == key.id:
            with pytest.raises(Damaged):
                key.open("a.b", changed)


@pytest.mark.parametrize("bad", [["hunter2"], [NEW, None], [NEW[:-5]], [NEW + "é"], 7])
def test_a_malformed_key_is_refused_and_not_quoted(bad):
    with pytest.raises(tenure.InvalidArguments, match="encryption_keys") as refusal:
        tenure.App(encryption_keys=bad)
    assert "hunter2" not in str(refusal.value)
    assert NEW[:20] not in str(refusal.value)


def test_a_created_key_works_from_the_environment(site, monkeypatch):
    site.load("private.py")
    key = site.cli("key", "create").stdout
    assert "no key to encrypt with" in site.cli("rekey").stderr
    monkeypatch.setenv("TENURE_ENCRYPTION_KEYS", f" {key}, {WRONG},")
    run = site.load("private.py").echo.start(MARKER)
    assert run.args() == {"text": MARKER}
    assert places_with(id_of(key), site.app, site.folder) >= {"tenure_runs.args"}


def test_without_the_extra_the_error_names_it(apps, monkeypatch):
    monkeypatch.setitem(sys.modules, "cryptography.exceptions", None)
    with pytest.raises(tenure.InvalidArguments, match=r"tenure\[crypto\]"):
        apps(NEW).runs()


@pytest.mark.contract
def test_a_process_with_no_key_or_a_wrong_one_is_refused(site, apps):
    running = apps()
    job = running.job(echo)
    job.start("before")
    assert len(apps(OLD).runs()) == 1
    job.start("a key that has only read changes nothing")
    run = apps(OLD).job(echo).start(MARKER)
    for starter in (job, apps().job(echo), apps(WRONG).job(echo)):
        with pytest.raises(tenure.TenureError, match=f"encrypted with the key {id_of(OLD)}"):
            starter.start(MARKER)
    for reader in (running, apps(), apps(WRONG)):
        with pytest.raises(tenure.DatabaseUnavailable, match=id_of(OLD)):
            reader.get(run.id).args()
    assert len(apps(OLD).runs()) == 3
    assert places_with(MARKER, running, site.folder) == set()


@pytest.mark.contract
@pytest.mark.parametrize("way", ["start", "start_many", "connection", "signal", "file"])
def test_a_process_that_has_just_written_plain_text_never_writes_any_after_a_key(site, apps, way):
    # On SQLite the lease must not matter, so there it is longer than the test.
    lease = 60 if site.url.startswith("sqlite") else 0.3
    keyless, with_key = apps(every=60, lease=lease), apps(OLD, every=60, lease=lease)
    job = keyless.job(echo, on_interrupt="resume")
    with_key.runs()
    run = job.start("before")
    with_key.job(echo).start("first")

    def in_a_transaction():
        with keyless.engine.begin() as db:
            job.using(connection=db).start(MARKER)

    files = files_of(keyless._runtime)
    write = {
        "start": lambda: job.start(MARKER),
        "start_many": lambda: job.start_many([{"text": MARKER}] * 2),
        "connection": in_a_transaction,
        "signal": lambda: run.signal("go", MARKER),
        "file": lambda: files.write(files.locate(run.id, "letter"), None),
    }[way]
    with pytest.raises(tenure.TenureError, match="has no key"):
        write()
    assert places_with(MARKER, keyless, site.folder) == set()


@pytest.mark.databases("postgres")
def test_if_the_first_process_with_a_key_dies_while_it_waits_the_next_one_waits(apps, monkeypatch):
    waits = mock.Mock(side_effect=[KeyboardInterrupt, KeyboardInterrupt, None])
    monkeypatch.setattr(keyring, "time", mock.Mock(sleep=waits))
    for _ in range(2):
        with pytest.raises(KeyboardInterrupt):
            apps(OLD).job(echo).start("a")
    for _ in range(2):
        apps(OLD).job(echo).start("b")
    assert (waits.call_count, len(apps(OLD).runs())) == (3, 2)


@pytest.mark.contract
def test_a_process_without_keys_looks_for_one_only_when_it_stores_a_payload(apps, monkeypatch):
    app, looks, read = apps(), [], keyring._read
    job = app.job(echo)
    run = job.start("a")
    monkeypatch.setattr(keyring, "_read", lambda db: looks.append(db) or read(db))
    app.pause("default")
    assert (run.refresh().args(), len(app.runs()), looks) == ({"text": "a"}, 1, [])
    job.start("b")
    assert looks


def test_a_worker_without_keys_takes_no_old_run_once_there_is_a_key(sandbox, apps):
    run = sandbox.load("private.py").echo.start("plain")
    lease = sandbox.app._runtime.clock.intervals.plain_text
    apps(OLD, lease=lease).job(echo).start("first")
    sandbox.work()
    assert (run.refresh().status, run.refresh().attempt) == ("pending", 0)


@pytest.mark.contract
def test_a_partition_is_a_keyed_digest_and_its_limits_hold_across_the_first_key(site, apps):
    def declared(*keys):
        app = apps(*keys)
        rated = app.job(echo, name="x", limits=[app.limit("a", rate="2/hour", per="{text}")])
        return app, rated, app.job(echo, name="y", concurrency=2, partition="{text}")

    plain, *jobs = declared()
    for job in jobs:
        job.start("ana")
    assert len(Claims(plain, "before").take()) == 2
    for job in jobs:
        job.start("ana")
    app, *jobs = declared(NEW)
    for job in jobs:
        job.start_many([{"text": "ana"}] * 2)
        job.start(MARKER)
    claims = Claims(app)
    assert sorted(claim.job for claim in claims.take()) == ["x", "x", "y", "y"]
    assert places_with(digest(MARKER), app, site.folder) == set()
    assert rekey(app).left == 0
    assert places_with(digest("ana"), app, site.folder) == set()
    assert claims.take() == []


@pytest.mark.contract
def test_a_first_start_that_is_rolled_back_does_not_lose_the_key(apps):
    app = apps(OLD, every=60, lease=0)
    job = app.job(echo)
    with app.engine.connect() as db:
        db.exec_driver_sql("DELETE FROM tenure_pauses")
        job.using(connection=db).start(MARKER)
        db.rollback()
    job.start(MARKER)
    with pytest.raises(tenure.DatabaseUnavailable, match="has no key"):
        apps().runs()


@pytest.mark.contract
def test_a_changed_or_moved_value_stops_only_its_own_run(sandbox):
    jobs = sandbox.load("private.py", encryption_keys=[NEW])
    bad, good, waiting = jobs.echo.start("a"), jobs.echo.start("b"), jobs.approval.start("c")
    mend = change_a_byte(sandbox, "tenure_runs", "args", f"id = '{bad.id}'")
    sandbox.work()
    assert bad.refresh().status == "needs_review"
    assert "tenure_runs.args cannot be decrypted" in bad.refresh().message
    assert good.refresh().result() == "b"

    mend_step = change_a_byte(sandbox, "tenure_records", "value", "name = 'keep'")
    waiting.signal("answer", "yes")
    sandbox.work()
    assert waiting.refresh().reason == "unreadable_value"

    mend(), mend_step()
    for run in (bad, waiting):
        run.refresh().recover("resume", by="olga")
    sandbox.work()
    assert [bad.refresh().result(), waiting.refresh().result()] == ["a", ["c", "yes"]]

    ((args,),) = sandbox.sql("SELECT args FROM tenure_runs WHERE id = :id", id=good.id)
    sandbox.sql("UPDATE tenure_results SET value = :args", args=args)
    with pytest.raises(tenure.DatabaseUnavailable, match="copied from another column"):
        good.refresh().result()


def test_a_worker_that_has_not_heard_of_a_key_gives_its_runs_back(sandbox, apps):
    jobs = sandbox.load("private.py", encryption_keys=[OLD])
    waiting = sandbox.run(jobs.approval, "a")
    newer = apps(NEW, OLD)
    newer.get(waiting.id).signal("answer", "yes")
    fresh = newer.job(echo, name=jobs.echo.name).start("b")
    sandbox.work()
    assert [run.refresh().status for run in (waiting, fresh)] == ["pending"] * 2
    assert f"key {id_of(NEW)}, which this process lacks" in waiting.refresh().message
    assert sandbox.sql("SELECT sum(failures), sum(deaths) FROM tenure_runs") == [(0, 0)]


def test_a_worker_without_a_key_leaves_the_runs_and_doctor_says_so(site):
    site.load("private.py", encryption_keys=[OLD]).echo.start("old")
    jobs = site.load("private.py", encryption_keys=[NEW, OLD])
    run = jobs.echo.start("new")
    site.load("private.py", migrate=False)
    assert "encrypted with the key" in site.cli("doctor").stdout
    refused = site.worker(env=keys(WRONG))
    assert refused.wait() != 0
    assert f"has only {id_of(WRONG)}" in refused.log
    site.worker(env=keys(OLD))
    env = os.environ | keys(NEW, OLD)
    until(lambda: f"lacks the encryption key {id_of(NEW)}" in site.cli("doctor", env=env).stdout)
    assert run.refresh().attempt == 0
    site.worker(env=keys(NEW, OLD))
    assert (run.wait(30).result(), run.refresh().attempt) == ("new", 1)


@pytest.mark.contract
def test_an_async_job_is_encrypted_too(sandbox):
    run = sandbox.run(sandbox.load("private.py", encryption_keys=[NEW]).in_batches, MARKER)
    assert run.result() == MARKER
    assert places_with(MARKER, sandbox.app, sandbox.folder) == set()


def large(ctx):
    with ctx.file("large") as file:
        file.write(MARKER.encode() * (CHUNK // 10))


@pytest.mark.contract
@pytest.mark.parametrize("store", ["folder", "default"])
def test_rekey_rewrites_a_file_of_several_chunks(sandbox, apps, store):
    sandbox.open()
    sandbox.app._runtime.files_root = str(sandbox.folder / "files") if store == "folder" else None
    run = sandbox.run(sandbox.app.job(large))
    for held in ([OLD], [NEW, OLD]):
        outcome = rekey(apps(*held))
        assert (outcome.left, outcome.values + outcome.files > 1) == (0, True)
        assert places_with(MARKER, sandbox.app, sandbox.folder) == set()
    again = rekey(apps(NEW))
    assert (again.values, again.files, again.left) == (0, 0, 0)
    with apps(NEW).get(run.id).open("large") as file:
        assert file.read() == MARKER.encode() * (CHUNK // 10)


def test_rekey_keeps_a_damaged_value_and_the_old_key(site, apps):
    site.load("private.py")
    job = apps(OLD).job(echo)
    bad, good = job.start("a"), job.start("b")
    mend = change_a_byte(site, "tenure_runs", "args", f"id = '{bad.id}'")
    outcome = rekey(apps(NEW, OLD))
    assert (outcome.values, outcome.left) == (1, 1)
    assert bad.id in outcome.problems[0]
    dropped = apps(NEW)
    assert dropped.get(good.id).args() == {"text": "b"}
    assert id_of(OLD) in dropped._runtime.database.keyring.problem
    mend()
    assert rekey(apps(NEW, OLD)).left == 0
    assert dropped.get(bad.id).args() == {"text": "a"}
    assert dropped._runtime.database.keyring.problem is None


def test_after_rekey_nobody_writes_with_the_old_key_and_digests_stay(apps):
    only_old, old_first = apps(OLD), apps(OLD, NEW)
    only_old.job(echo).start("a")
    digest = only_old._runtime.database.dialect.digest("a")
    rekey(apps(NEW, OLD))
    run = old_first.job(echo).start("b")
    new = apps(NEW)
    assert new.get(run.id).args() == {"text": "b"}
    assert new._runtime.database.dialect.digest("a") == digest
    with pytest.raises(tenure.TenureError, match=f"has only {id_of(OLD)}"):
        only_old.jobs[run.job].start("c")


@pytest.mark.slow
@pytest.mark.contract
def test_turning_encryption_on_and_rotating_under_load(site, apps):
    jobs = site.load("private.py", quick=True)
    waiting = jobs.approval.start_many([{"text": f"{MARKER} {n}"} for n in range(5)])
    site.work()
    both = os.environ | keys(NEW, OLD)

    # Every process has both keys before any uses the new one.
    worker = site.worker(env=keys(OLD, NEW))
    starter = apps(NEW, OLD).job(echo, name=jobs.echo.name)
    before = apps(OLD).job(echo, name=jobs.echo.name).start_many([{"text": MARKER}] * 150)
    killed = site.cli("rekey", env=both | {"KILL_REKEY_AFTER": "1"})
    assert killed.returncode == -9, killed.stderr
    during = starter.start_many([{"text": MARKER}] * 150)
    repeated = site.cli("rekey", "--json", env=both)
    assert repeated.returncode == 0, repeated.stderr
    assert json.loads(repeated.stdout)["files"] == 5
    new = apps(NEW)
    until(lambda: not new.runs(job=jobs.echo.name, status=["pending", "running"]))
    worker.terminate()
    assert worker.wait() == 0

    for run in waiting:
        new.get(run.id).signal("answer", MARKER)
    assert site.worker("--until-idle", env=keys(NEW)).wait() == 0
    for n, run in enumerate(new.get(run.id) for run in waiting):
        assert run.result() == [f"{MARKER} {n}", MARKER]
        assert run.open("letter").read().decode() == f"{MARKER} {n}"
    assert {new.get(run.id).result() for run in before + during} == {MARKER}
    assert places_with(MARKER, new, site.folder) == set()
    assert places_with(id_of(OLD), new, site.folder) == {"tenure_encryption.retired"}
