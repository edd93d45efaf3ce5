"""The table of start options is all that a start, a rerun, a child and a schedule go by."""

import inspect
from datetime import UTC, datetime

import pytest

import tenure
from tenure._model.start_options import OPTIONS, StartOptions
from tenure._runs import rows

STORED = [name for name, option in OPTIONS.items() if option.column]
SAMPLES = {
    "owner": "ana",
    "queue": "bulk",
    "priority": 7,
    "budget": 90,
    "deadline": datetime(2100, 1, 1, tzinfo=UTC),
    "start_by": datetime(2099, 1, 1, tzinfo=UTC),
}


def column(run, name):
    (row,) = run._runtime.database.read(rows.read_many, [run.id])
    return getattr(row, OPTIONS[name].column)


def test_the_table_has_each_keyword_of_using():
    keywords = inspect.signature(tenure.Job.using).parameters.keys() - {"self"}
    assert keywords == OPTIONS.keys() == StartOptions.__annotations__.keys() - {"may"}


@pytest.mark.parametrize("name", STORED)
def test_a_rerun_and_a_child_get_a_stored_option_if_the_table_says_so(sandbox, name):
    @sandbox.app.job
    def leaf(ctx):
        pass

    @sandbox.app.job(on_interrupt="resume")
    def parent(ctx):
        ctx.call("leaf", leaf)

    run, default = parent.using(**{name: SAMPLES[name]}).start(), column(parent.start(), name)
    given, option = column(run, name), OPTIONS[name]
    assert given != default
    sandbox.work()
    (child,) = run.children()
    assert column(child, name) == (given if option.inherited_by_child else default)
    assert column(run.rerun(), name) == (given if option.copied_by_rerun else default)


@pytest.mark.parametrize("name", STORED)
def test_a_schedule_keeps_a_stored_option_but_no_instant(sandbox, name):
    @sandbox.app.job
    def report(ctx):
        pass

    job = report.using(**{name: SAMPLES[name]})
    if isinstance(SAMPLES[name], datetime):
        with pytest.raises(tenure.InvalidArguments, match=f"`{name}` suits one run"):
            job.schedule("daily", cron="0 0 * * *")
    else:
        run = job.schedule("daily", cron="0 0 * * *").start()
        assert column(run, name) == column(job.start(), name)
