"""A replay never replaces a whole file with a part of it, nor completes with half of one."""

import pytest

import tenure
from tests.files.support import content


@pytest.mark.parametrize("job", ["around_a_loop", "around_steps"])
@pytest.mark.parametrize("trouble", ["a wait", "after the close"])
def test_a_closed_file_stays(sandbox, load, flavour, job, trouble):
    jobs = load(flavour)
    run = sandbox.run(getattr(jobs, job), trouble)
    assert (run.status, run.attempt) == ("completed", 2)
    assert content(run, "rows.csv") == jobs.lines(range(30))


@pytest.mark.parametrize(
    ("job", "trouble"),
    [
        ("around_a_loop", "in the loop"),
        ("around_a_loop", "before the close"),
        ("around_steps", "in the loop"),
    ],
)
def test_a_half_written_file_fails_the_run(sandbox, load, flavour, job, trouble):
    run = sandbox.run(getattr(load(flavour), job), trouble)
    assert (run.status, run.reason) == ("failed", "misuse")
    assert "'rows.csv'" in run.message
    assert "batch.file" in run.message
    with pytest.raises(tenure.NotFound):
        run.open("rows.csv")


def test_a_file_of_steps_results_is_written_again(sandbox):
    @sandbox.app.job(on_interrupt="resume", retries=1)
    def report(ctx):
        with ctx.file("report") as file:
            for word in ("one", "two"):
                file.write(ctx.step(word, word.upper).encode())
                if ctx.attempt == 1:
                    raise OSError

    assert content(sandbox.run(report), "report") == b"ONETWO"


def test_a_file_that_is_written_again_after_a_wait_is_replaced(sandbox):
    @sandbox.app.job(on_interrupt="resume")
    def report(ctx):
        for number in range(3):
            ctx.wait_until(f"tick:{number}", 60)
            with ctx.file("latest") as file:
                file.write(b"%d" % number)

    assert content(sandbox.run(report), "latest") == b"2"


def test_a_file_that_was_closed_before_a_wait_is_not_replaced_by_the_replay(sandbox):
    @sandbox.app.job(on_interrupt="resume")
    def report(ctx):
        rows = []
        for batch in ctx.batches("rows", "abc"):
            rows += batch.items
            batch.done()
        with ctx.file("report") as file:
            file.write("".join(rows).encode())
        ctx.wait_until("later", 60)

    assert content(sandbox.run(report), "report") == b"abc"
