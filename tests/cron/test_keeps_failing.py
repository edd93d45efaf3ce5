import pytest

import tenure
from tenure._features.monitoring.doctor import examine


@pytest.mark.parametrize("stored", [False, True])
def test_three_failures_in_a_row_need_attention_until_a_run_completes(sandbox, stored):
    app, outcomes = tenure.App(), iter([False, False, True, False, False, False, False, True])

    @app.job(on_interrupt="fail", **{} if stored else {"cron": "0 * * * *"})
    def sync(ctx):
        assert next(outcomes)

    sandbox.open(app)
    if stored:
        sync.schedule("hourly", cron="0 * * * *")

    def after_a_tick():
        sandbox.advance(3600)
        sandbox.work()
        return [f.problem.partition("keeps failing: ")[2] for f in examine(app)]

    rows = [["3 runs in a row have."], ["4 runs in a row have."]]
    assert [after_a_tick() for _ in range(8)] == [[]] * 5 + rows + [[]]
