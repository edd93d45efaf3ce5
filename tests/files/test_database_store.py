"""With a database server and no `files=`, result files are stored in the database."""

import hashlib
import io
import random
import shutil
import tracemalloc
import zipfile

import pytest
from fastapi.testclient import TestClient

import tenure
from tenure._features.files import files
from tenure._features.files.streams import CHUNK, ChunkWriter
from tenure.web import Principal, create_app
from tests.files.support import content
from tests.support import warm

servers = pytest.mark.databases("postgres", "mysql", "mariadb")


def chunks(site):
    return site.sql("SELECT COUNT(*) FROM tenure_file_chunks")[0][0]


@servers
def test_an_export_outlives_its_workers_folder(site, flavour):
    jobs, size = site.load("exports.py", flavour=flavour, files=None), 3_000_000
    run, folder = jobs.whole.start(size), site.folder / "container"
    folder.mkdir()
    warm.run(site.command("worker", "--until-idle"), cwd=folder, check=True, timeout=60)
    shutil.rmtree(folder)
    web = TestClient(create_app(site.app, authenticate=lambda _: Principal("op", operator=True)))
    answer = web.get(f"/api/runs/{run.id}/files/noise.bin")
    assert (answer.status_code, answer.headers["content-length"]) == (200, str(size))
    assert answer.content == jobs.noise(size)
    assert site.cli("result", run.id, "--file", "noise.bin", text=False).stdout == jobs.noise(size)


@pytest.mark.contract
@servers
@pytest.mark.parametrize("size", [0, 1, CHUNK, CHUNK + 1])
def test_every_byte_comes_back_at_the_edges_of_a_chunk(sandbox, load, size):
    jobs = load()
    assert content(sandbox.run(jobs.whole, size), "noise.bin") == jobs.noise(size)
    assert chunks(sandbox) == -(-size // CHUNK)


@servers
def test_a_zip_file_can_go_back_to_its_headers_and_be_read_in_place(sandbox, load):
    jobs = load()

    @jobs.app.job
    def pack(ctx):
        with ctx.file("all.zip") as file, zipfile.ZipFile(file, "w") as archive:
            for size in (10, 700_000, 20):
                archive.writestr(str(size), jobs.noise(size))

    with sandbox.run(pack).open("all.zip") as file, zipfile.ZipFile(file) as archive:
        assert [archive.read(name) for name in ("20", "700000")] == [
            jobs.noise(20),
            jobs.noise(700_000),
        ]


@pytest.mark.parametrize("seed", range(5))
def test_writes_and_seeks_give_what_they_give_in_memory(seed):
    chance, saved, model = random.Random(seed), {}, io.BytesIO()

    def save(start, data, new):
        assert new == (start not in saved)
        saved[start] = data

    writer = ChunkWriter(save, saved.__getitem__)
    for _ in range(30):
        position = chance.choice([model.tell(), chance.randrange(5 * CHUNK), CHUNK])
        data = chance.randbytes(chance.choice([0, 1, CHUNK, chance.randrange(2 * CHUNK)]))
        for file in (writer, model):
            file.seek(position)
            file.write(data)
    writer.save()
    assert writer.size == len(model.getvalue())
    assert b"".join(saved[start] for start in sorted(saved)) == model.getvalue()


@servers
def test_memory_holds_a_few_chunks_whatever_the_size(sandbox, load):
    jobs, block = load(), random.Random(0).randbytes(100_000)

    @jobs.app.job
    def large(ctx, blocks: int):
        with ctx.file("large") as file:
            for _ in range(blocks):
                file.write(block)

    def round_trip(blocks):
        with sandbox.run(large, blocks).open("large") as file:
            return hashlib.file_digest(file, "sha256").digest()

    round_trip(1)  # imports what is needed
    tracemalloc.start()
    try:
        found, peak = round_trip(200), tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert found == hashlib.sha256(block * 200).digest()
    assert peak < 6_000_000


@servers
@pytest.mark.parametrize("in_parts", [False, True])
def test_a_file_past_the_limit_is_refused_by_name(sandbox, load, monkeypatch, in_parts):
    jobs = load()
    monkeypatch.setattr("tenure._features.files.storage.DATABASE_LIMIT", 79)
    run = sandbox.run(jobs.in_parts) if in_parts else sandbox.run(jobs.whole, 80)
    name = "rows.csv" if in_parts else "noise.bin"
    assert (run.status, run.attempt) == ("failed", 1)
    assert f"{name!r} would be larger than 1 GB" in run.message
    with pytest.raises(tenure.NotFound):
        run.open(name)
    assert sandbox.run(jobs.whole, 79).status == "completed"


@servers
def test_a_wrapper_whose_last_flush_fails_leaves_no_short_file(sandbox, load):
    @load().app.job
    def too_far(ctx):
        with io.TextIOWrapper(file := ctx.file("far")) as text:
            file.seek(1_000_000_000)
            text.write("x")

    run = sandbox.run(too_far)
    assert "1 GB" in run.message
    with pytest.raises(tenure.NotFound):
        run.open("far")


@pytest.mark.contract
@servers
def test_a_holder_that_lost_its_run_writes_no_chunk(sandbox, load):
    @load().app.job
    def overtaken(ctx):
        file = ctx.file("late")
        sandbox.sql("UPDATE tenure_runs SET attempt = attempt + 1")
        with pytest.raises(tenure.Stop):
            file.write(bytes(2 * CHUNK))
        stopped.append(True)

    stopped = []
    overtaken.start()
    sandbox.work()
    assert (stopped, chunks(sandbox)) == ([True], 0)


@pytest.mark.contract
@servers
def test_a_purge_removes_a_few_chunks_at_a_time_and_locks_no_run(sandbox, load, monkeypatch):
    jobs = load()
    run = sandbox.run(jobs.whole, 5 * CHUNK)
    reader, remove_some, seen = run.open("noise.bin"), files.remove_some_chunks, []

    def watched(db, file_id):
        more = remove_some(db, file_id)
        # Another connection, while this transaction is open.
        assert sandbox.sql("SELECT id FROM tenure_runs FOR UPDATE NOWAIT") == [(run.id,)]
        seen.append(chunks(sandbox))
        return more

    monkeypatch.setattr(files, "_CHUNKS_REMOVED_AT_ONCE", 2)
    monkeypatch.setattr(files, "remove_some_chunks", watched)
    sandbox.advance(3601)
    sandbox.app.purge()
    assert (seen, chunks(sandbox)) == ([5, 3, 1], 0)
    with reader, pytest.raises(tenure.NotFound, match="purged"):
        reader.read()


@servers
def test_a_file_in_a_folder_stays_readable_there_and_is_purged(sandbox, load, tmp_path):
    jobs = load(store=str(folder := tmp_path / "tenure-files"))
    run = sandbox.run(jobs.whole, 10)
    jobs.app._runtime.files_root = None
    assert content(run, "noise.bin") == jobs.noise(10)
    assert len(list(folder.iterdir())) == 1
    sandbox.advance(3601)
    sandbox.app.purge()
    assert list(folder.iterdir()) == []


@pytest.mark.contract
@servers
def test_attempts_leave_no_unused_copies(sandbox, load):
    @load().app.job(on_interrupt="resume")
    def waits(ctx):
        with ctx.file("open") as file:
            file.write(bytes(CHUNK + 1))
            for number in range(3):
                ctx.wait_until(f"tick:{number}", 60)

    assert content(sandbox.run(waits), "open") == bytes(CHUNK + 1)
    assert (chunks(sandbox), sandbox.sql("SELECT COUNT(*) FROM tenure_files")) == (2, [(1,)])
