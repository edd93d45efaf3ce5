"""Erasing a run over HTTP and on its page."""

from tests.web.support import submit


def test_only_an_operator_erases_and_only_an_ended_run(jobs, web):
    run = jobs.app.job(lambda ctx: None, name="note").using(owner="ana").start()
    path = f"/api/runs/{run.id}"
    assert web.olga.delete(path).status_code == 409
    run.cancel()
    assert web.ana.delete(path).status_code == 403
    assert [web.olga.delete(path).status_code for _ in range(2)] == [204, 404]


def test_the_page_asks_first_and_a_double_click_does_no_harm(jobs, web):
    run = jobs.app.job(lambda ctx: None, name="note").using(owner="ana").start()
    page = f"/runs/{run.id}"
    assert "Erase for good" not in web.olga.get(page).text
    run.cancel()
    assert "They cannot be brought back." in web.olga.get(page).text
    assert submit(web.ana, f"{page}/erase").status_code == 403
    first, second = (submit(web.olga, f"{page}/erase") for _ in range(2))
    assert first.status_code == second.status_code < 400
    assert jobs.app.runs() == []
