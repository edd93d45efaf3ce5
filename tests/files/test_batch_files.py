"""`batch.file`: each part commits with its batch, so every byte is there once."""

import contextlib
import csv
import io
import weakref

import fsspec
import pytest

import tenure
from tests.files.support import content


@pytest.mark.slow
@pytest.mark.parametrize("inside", [False, True], ids=["before", "in the transaction"])
def test_each_byte_is_there_once_wherever_the_job_is_cut(sandbox, load, flavour, store, inside):
    jobs = load(flavour, store)
    sandbox.assert_interruptible(
        jobs.in_parts,
        {"inside": inside},
        check=lambda run: content(run, "rows.csv") == jobs.lines(range(30)),
    )


def test_a_resumed_rerun_goes_on_and_a_purge_leaves_nothing(sandbox, load, flavour, store):
    jobs = load(flavour, store)
    first = sandbox.run(jobs.in_parts, fail_at=20)
    jobs.FAILING.clear()
    first.rerun(resume=True)
    (second,) = sandbox.work()
    with second.open("rows.csv") as file:
        assert file.read() == jobs.lines(range(30))
        assert (file.seek(18), file.read(5)) == (18, b"9\n10\n")
    with pytest.raises(tenure.NotFound):
        first.open("rows.csv")
    ((location,),) = sandbox.sql("SELECT location FROM tenure_files")
    sandbox.advance(3601)
    sandbox.app.purge()
    for table in ("files", "file_parts", "file_chunks"):
        assert sandbox.sql(f"SELECT COUNT(*) FROM tenure_{table}") == [(0,)]
    if not location.startswith("database:"):
        assert not fsspec.url_to_fs(location)[0].exists(location)


@pytest.mark.parametrize("trouble", ["kill", "freeze"])
def test_a_lost_holder_adds_nothing(site, flavour, trouble):
    jobs = site.load("exports.py", flavour=flavour, files=None, lease=2)
    run, first = jobs.held.start(), site.worker()
    site.wait_for("held")
    getattr(first, trouble)()
    with pytest.raises(tenure.NotFound):
        run.open("rows.csv")
    site.worker()
    assert run.wait(60).status == "completed"
    if trouble == "freeze":
        site.release("go on")
        first.thaw()
        first.terminate()
        first.wait()
    assert content(run, "rows.csv") == jobs.lines(range(30))


def test_loops_add_to_one_file_which_shows_what_ended_loops_wrote(sandbox, load):
    @load().app.job(on_interrupt="resume")
    def export(ctx):
        for loop in ("a", "b"):
            for batch in ctx.batches(loop, "12", size=1):
                with io.TextIOWrapper(batch.file("all"), "utf-8-sig", newline="") as text:
                    if text.buffer.tell() == 0:
                        csv.writer(text).writerow(["loop", "item"])
                    csv.writer(text).writerow([loop, *batch.items])
                batch.done()
                if loop == "b":
                    ctx.wait_for("go")
                    break

    run = export.start()
    sandbox.work()
    assert content(run, "all").decode() == "\ufeffloop,item\r\na,1\r\na,2\r\n"
    run.signal("go")
    sandbox.work()
    assert content(run, "all").decode() == "\ufeffloop,item\r\na,1\r\na,2\r\nb,1\r\nb,2\r\n"


@pytest.mark.filterwarnings("ignore::pytest.PytestUnraisableExceptionWarning")
@pytest.mark.parametrize("items", ["1", "12"])
def test_bytes_that_a_wrapper_held_past_the_commit_fail_the_run(sandbox, load, items):
    @load().app.job(on_interrupt="resume")
    def export(ctx):
        for batch in ctx.batches("rows", items, size=1):
            text = io.TextIOWrapper(batch.file("rows"))
            wrappers.add(text)
            text.write(batch.items[0])
            if mended:
                text.flush()
            batch.done()

    mended, wrappers = False, weakref.WeakSet()
    run = sandbox.run(export)
    assert (run.status, run.reason) == ("failed", "misuse")
    assert "Flush or close" in run.message
    with pytest.raises(tenure.NotFound):
        run.open("rows")
    mended = True
    run.rerun(resume=True)
    (resumed,) = sandbox.work()
    assert "from its start" in resumed.message
    for text in list(wrappers):  # One that a traceback holds would complain in another test.
        with contextlib.suppress(tenure.Misuse):
            text.close()


def test_a_part_cannot_be_written_in_a_step_which_a_replay_would_skip(sandbox):
    @sandbox.app.job(on_interrupt="resume")
    def export(ctx):
        for batch in ctx.batches("rows", [1]):
            ctx.step("write", lambda batch=batch: batch.file("rows").write(b"1"))
            batch.done()

    assert "cannot be written inside a step" in sandbox.run(export).message
