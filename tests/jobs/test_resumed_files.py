"""An ended run keeps its files when it is resumed."""

from datetime import timedelta

import pytest

import tenure


@pytest.fixture
def first(sandbox):
    @sandbox.app.job(keep=tenure.Keep(result=timedelta(hours=2)))
    def export(ctx):
        def write(name):
            with ctx.file(name) as file:
                file.write(ctx.run_id.encode())

        ctx.step("once", lambda: write("once.txt"))
        write("always.txt")

    return sandbox.run(export)


def resumed(sandbox, run):
    sandbox.advance(3600)
    run.rerun(resume=True)
    (ended,) = sandbox.work()
    return ended


def writers(run):
    found = []
    for name in ("once.txt", "always.txt"):
        with run.open(name) as file:
            found.append(file.read().decode())
    return found


def test_each_run_keeps_the_files_that_it_ended_with(sandbox, first):
    second = resumed(sandbox, first)
    assert writers(first) == [first.id, first.id]
    second.rerun(resume=True)
    (third,) = sandbox.work()
    assert [writers(run) for run in (first, second, third)] == [
        [first.id, run.id] for run in (first, second, third)
    ]


def test_purging_the_old_run_leaves_the_new_one_its_files(sandbox, first):
    second = resumed(sandbox, first)
    sandbox.advance(3601)
    assert sandbox.app.purge() == 1
    with pytest.raises(tenure.NoResult):
        first.open("once.txt")
    assert writers(second) == [first.id, second.id]
