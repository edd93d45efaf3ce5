"""A run's undos on its page."""

import re

import tenure
from tests.web.support import submit


def test_the_page_follows_each_undo_and_says_what_a_decision_does(sandbox, jobs, web):
    def refuse(key, result):
        raise ConnectionError

    @jobs.app.job(on_interrupt="resume")
    def order(ctx):
        ctx.once("<reserve>", lambda db: 1, undo=lambda db, result: None)
        ctx.effect("charge", lambda key: 2, undo=refuse)
        ctx.effect("book", lambda key: 3, undo=lambda key, result: None)
        ctx.wait_for("approved")
        raise tenure.Failure("Turned down.")

    def look():
        page = web.olga.get(f"/runs/{run.id}").text
        section = re.search(r'<section id="undos".*?</section>', page, re.DOTALL)[0]
        assert re.findall(r'text">(.*?)</bdi>', section) == ["book", "charge", "&lt;reserve&gt;"]
        return page, re.findall(r'class="badge (\w+)"', section)

    run = sandbox.run(order)
    page, states = look()
    assert states == ["not_needed_yet"] * 3 and "Its undos are then called." in page
    assert (
        run.cancel().ending == web.olga.get(f"/api/runs/{run.id}").json()["ending"] == "cancelled"
    )
    page, states = look()
    assert states == ["owed"] * 3 and "then cancelled" in page and "Cancel the run" not in page
    sandbox.work()
    page, states = look()
    assert states == ["undone", "in_doubt", "owed"] and "give up the undos that are left" in page
    assert "Resolve the undo of “charge”" in page and "tenure:undo" not in page
    submit(web.olga, f"/runs/{run.id}/recover", action="cancel", attempt=run.refresh().attempt)
    page, states = look()
    assert states == ["undone", "in_doubt", "given_up"] and "Continue in a new run" not in page
