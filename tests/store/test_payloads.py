"""Whatever belongs to the user is stored through one seam, and the store never looks inside it."""

import io
import random
import zipfile
from unittest import mock

import pytest
import sqlalchemy as sa
from opentelemetry.sdk.trace import TracerProvider

from tenure._db import payloads, schema
from tenure._db.dialects.base import Dialect
from tenure._features import remote
from tenure._features.files.streams import CHUNK, SealedWriter, unsealed
from tests.support.scrambling import NotSealedForThisColumn, Scrambler

MARKER = "ana-lives-at-12-elm-road"

READABLE = """
    runs.key runs.tags runs.counts records.name output.step files.location files.first_step
    waits.waits revisits.children schedules.expression schedules.options
    workers.jobs workers.queues workers.fault locks.name locks.process failed_evictions.cause
    workers.limits encryption.in_use encryption.retired
"""
"""The columns of unbounded text that hold only names, keys, counts and Tenure's own words."""

PAYLOADS = {
    name: column
    for table in schema.metadata.tables.values()
    for column in table.c
    if (name := payloads.column_of(column))
}


def test_each_column_of_unbounded_text_is_a_payload_or_known_to_be_readable():
    unbounded = {
        f"{table}.{column.name}"
        for table, columns in schema.DECLARED.items()
        for column in columns
        if column.type.python_type in (str, bytes) and column.type.length is None
    }
    assert unbounded == PAYLOADS.keys() | {f"tenure_{name}" for name in READABLE.split()}


def test_sql_cannot_compare_or_edit_a_payload():
    message = schema.runs.c.message
    for build in (lambda: message == "a", lambda: message.like("a%"), lambda: message + "a"):
        with pytest.raises(TypeError, match="is a payload"):
            build()


class Inspector:
    """Reads every table and file as someone with a dump would."""

    def __init__(self, app, folder):
        self.app, self.folder = app, folder
        self.filled = set()

    def look(self):
        with self.app.engine.connect() as db:
            for table in schema.metadata.tables.values():
                for row in db.execute(sa.select(table)).mappings():
                    assert MARKER not in str(dict(row)), table.name
                    self._open_payloads(table, row)
        for path in self.folder.rglob("*"):
            assert path.is_dir() or MARKER.encode() not in path.read_bytes()

    def _open_payloads(self, table, row):
        for column in table.c:
            if (name := payloads.column_of(column)) and row[column.name] is not None:
                Scrambler().open(name, row[column.name])
                self.filled.add(name)


@pytest.fixture
def jobs(sandbox, scrambled):
    return sandbox.load("marked.py")


@pytest.mark.contract(slow=True)
def test_a_marker_sent_through_every_feature_is_in_no_table(sandbox, jobs, tmp_path):
    """A new payload fails this until `marked.py`, or a line of `send_marker`, fills it."""
    inspector = Inspector(jobs.app, tmp_path / "files")
    send_marker(sandbox, jobs, inspector)
    unfilled = PAYLOADS.keys() - inspector.filled
    assert unfilled == {"tenure_file_chunks.data"}  # The next test fills that.


def send_marker(sandbox, jobs, inspector):
    """The tests of encryption and of erasing use this too."""
    app, meta = jobs.app, {"address": MARKER}
    app._runtime.files_root = str(inspector.folder)

    remote.publish(app._runtime, "worker")

    # Starts: alone, in bulk, in a caller's transaction, and behind a busy key
    whole = jobs.everything.using(meta=meta, request_id="once").start(MARKER)
    assert jobs.everything.using(request_id="once").start(MARKER).id == whole.id
    many = jobs.refuse.start_many([{"text": f"{MARKER} {n}"} for n in range(3)])
    with app.engine.begin() as db:
        joined = jobs.echo.using(connection=db, key="k").start(MARKER)
    following = jobs.echo.using(key="k", if_running="follow")
    follower = following.start(MARKER)
    assert following.using(request_id="again").start(MARKER).id == follower.id
    assert following.using(request_id="again").start(MARKER).id == follower.id
    jobs.undone.start(MARKER)
    jobs.echo.using(delay=60).start(MARKER).cancel(by="olga", note=MARKER)
    with mock.patch("opentelemetry.trace.get_tracer_provider", return_value=TracerProvider()):
        impatient = jobs.impatient.start(MARKER)
    inspector.look()

    sandbox.work()
    inspector.look()
    assert whole.refresh().status == "waiting", whole.diagnostics()
    whole.signal("answer", MARKER)
    assert whole.send(MARKER, request_id="once").send(MARKER, request_id="once").messages()
    impatient.signal("go")
    sandbox.work()
    inspector.look()
    impatient.children()[0].recover("fail", by="olga", note=MARKER)
    assert whole.refresh().result() == [MARKER] * 8
    assert (whole.args(), whole.meta()) == ({"text": MARKER}, meta)
    assert [effect.result for effect in whole.effects()] == [MARKER]
    assert [item.value for item in whole.output()] == [MARKER]
    assert [whole.open(name).read() for name in ("whole", "parts")] == [MARKER.encode()] * 2
    assert [joined.refresh().result(), follower.refresh().result()] == [MARKER] * 2
    assert [run.refresh().message for run in many] == [f"{MARKER} {n}" for n in range(3)]
    (diagnostic,) = many[0].diagnostics()
    assert MARKER in diagnostic.trace
    assert MARKER in many[0].history()[-1].note
    assert {f"{MARKER} 0", f"undid {MARKER}"} <= set(jobs.heard)

    # A resume copies payloads from row to row.
    resumed = whole.rerun(resume=True, by="olga")
    sandbox.work()
    assert resumed.refresh().result() == [MARKER] * 8
    assert MARKER in impatient.refresh().message

    schedule = jobs.echo.using(meta=meta).schedule("s", cron="* * * * *", args={"text": MARKER})
    sandbox.advance(60)
    sandbox.work()
    assert app.get(app.get_schedule("s").last_run).result() == MARKER
    jobs.refusing.append(MARKER)
    sandbox.advance(60)
    sandbox.work()
    inspector.look()
    schedule.delete()


def zipped(ctx, size: int):
    """`zipfile` goes back to complete each header."""
    with ctx.file("a.zip") as file, zipfile.ZipFile(file, "w") as archive:
        archive.writestr("text", MARKER * size)


@pytest.mark.databases("postgres", "mysql", "mariadb")
@pytest.mark.contract
def test_a_file_in_the_database_is_sealed(sandbox, scrambled, tmp_path):
    job = sandbox.app.job(zipped)
    sandbox.app._runtime.files_root = None
    run = sandbox.run(job, CHUNK // 10)
    assert zipfile.ZipFile(run.open("a.zip")).read("text").decode() == MARKER * (CHUNK // 10)
    inspector = Inspector(sandbox.app, tmp_path / "files")
    inspector.look()
    assert "tenure_file_chunks.data" in inspector.filled


@pytest.mark.parametrize("store", ["{}", "memory://{}"])
def test_a_file_outside_is_sealed_and_an_earlier_one_still_opens(
    sandbox, tmp_path, monkeypatch, store
):
    import fsspec

    job, size = sandbox.app.job(zipped), CHUNK // 10
    root = sandbox.app._runtime.files_root = store.format(tmp_path / "files")
    earlier = sandbox.run(job, size)
    monkeypatch.setattr(Dialect, "cipher", Scrambler())
    later = sandbox.run(job, size)
    for run in (earlier, later):
        assert zipfile.ZipFile(run.open("a.zip")).read("text").decode() == MARKER * size
    system, path = fsspec.url_to_fs(root)
    readable = [MARKER.encode() in system.cat_file(each) for each in system.find(path)]
    assert sorted(readable) == [False, True]


def test_a_sealed_file_can_be_zipped_where_the_store_cannot_seek():
    class Upload(io.BytesIO):
        def seekable(self):
            return False

        def seek(self, *_):
            raise OSError

    target, noise = Upload(), random.Random(1).randbytes(2 * CHUNK)
    with SealedWriter(Scrambler(), target, None) as file:
        with zipfile.ZipFile(file, "w") as archive:
            archive.writestr("noise", noise)
        file.save()
        stored = io.BytesIO(target.getvalue())
    assert zipfile.ZipFile(unsealed(Scrambler(), stored, file.size)).read("noise") == noise


def test_a_payload_that_was_copied_to_another_column_is_refused(sandbox, jobs):
    run = sandbox.run(jobs.echo, MARKER)
    sandbox.sql("UPDATE tenure_results SET value = (SELECT args FROM tenure_runs)")
    with pytest.raises(NotSealedForThisColumn, match=r"tenure_results\.value"):
        run.result()
