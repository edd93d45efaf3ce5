"""The routes for schedules."""

import pytest

pytestmark = pytest.mark.databases("sqlite")

BODY = {"job": "load", "cron": "@daily", "args": {"shop": 7}}


def may_schedule_load(access):
    return access.default or (access.action == "schedule" and access.job in (None, "load"))


def test_a_schedules_life(site, serve):
    site.load("access.py")
    olga, path = serve().olga, "/api/schedules/shop%2F7"
    saved = olga.put(path, json=BODY).json()
    assert (saved["id"], saved["owner"], saved["changed_by"]) == ("shop/7", "olga", "olga")
    assert olga.post(f"{path}/pause").json()["next_tick"] is None
    assert olga.post(f"{path}/unpause").json()["paused"] is False
    keyed = {"Idempotency-Key": "click"}
    first, again = (olga.post(f"{path}/start", headers=keyed) for _ in range(2))
    assert (first.status_code, again.json()["id"]) == (202, first.json()["id"])
    assert [e.kind for e in site.app.get(first.json()["id"]).history()].count("started_by") == 1
    assert olga.delete(path).status_code == 204
    assert (olga.get("/api/schedules").json(), olga.delete(path).status_code) == ([], 404)


def test_the_list_is_paged(site, serve):
    job = site.load("access.py").load
    for id in ("a", "b&c", "d"):
        job.schedule(id, cron="@daily")
    web = serve()
    first = web.olga.get("/api/schedules?limit=2&job=load")
    second = web.olga.get(web.origin + first.links["next"]["url"])
    assert [[s["id"] for s in page.json()] for page in (first, second)] == [["a", "b&c"], ["d"]]


def test_an_edit_keeps_the_options_that_a_request_cannot_give(site, serve):
    site.load("access.py").load.using(owner="ana", tags=["t"]).schedule("s", cron="@yearly")
    serve().olga.put("/api/schedules/s", json=BODY)
    run = site.app.get_schedule("s").start()
    assert (run.owner, run.tags, run.args()) == ("ana", ("t",), {"shop": 7})


@pytest.mark.parametrize(
    ("change", "status", "cause"),
    [
        ({"cron": "daily"}, 422, "five fields"),
        ({"timezone": "Mars/Olympus"}, 422, "time zone"),
        ({"args": {"shop": "seven"}}, 422, "shop"),
        ({"job": "lod"}, 404, "no job 'lod'"),
    ],
)
def test_a_bad_schedule_names_its_cause(site, serve, change, status, cause):
    site.load("access.py")
    answer = serve().olga.put("/api/schedules/s", json=BODY | change)
    assert (answer.status_code, cause in answer.json()["detail"]) == (status, True)
    assert site.app.schedules() == []


def test_setting_or_starting_needs_the_permission_to_start_too(site, serve):
    site.load("access.py").load.schedule("s", cron="@daily")
    ana = serve(authorize=may_schedule_load).ana
    assert ana.post("/api/schedules/s/pause").status_code == 200
    assert ana.put("/api/schedules/s", json=BODY).status_code == 403
    assert ana.post("/api/schedules/s/start").status_code == 403
    assert site.app.runs() == []


def test_the_permission_for_one_job_opens_no_other_jobs_schedule(site, serve):
    site.load("access.py").private.schedule("theirs", cron="@daily")
    ana = serve(authorize=may_schedule_load, expose=["load"]).ana
    assert ana.get("/api/schedules").json() == []
    assert ana.put("/api/schedules/theirs", json=BODY).status_code == 403
    assert ana.delete("/api/schedules/theirs").status_code == 403
    assert ana.put("/api/schedules/mine", json=BODY | {"owner": "bob"}).status_code == 403
    assert ana.put("/api/schedules/mine", json=BODY).json()["owner"] == "ana"


def test_a_schedule_reveals_no_run_of_another_owner(site, serve):
    site.load("access.py").load.using(owner="bob").schedule("s", cron="@daily")
    ana = serve(authorize=may_schedule_load, expose=["load"]).ana
    started, refused = (ana.post("/api/schedules/s/start") for _ in range(2))
    (run,) = site.app.runs()
    site.sql("UPDATE tenure_schedules SET last_run = :id, skip_reason = :id", id=run.id)
    assert (started.status_code, refused.status_code) == (202, 409)
    for answer in (started, refused, ana.get("/api/schedules"), ana.post("/api/schedules/s/pause")):
        assert run.id not in f"{answer.headers} {answer.text}"


def test_only_an_operator_schedules_ticks_that_replace_runs(site, serve):
    site.load("access.py").load.using(if_running="replace").schedule("s", cron="@yearly")
    web = serve(authorize=may_schedule_load, expose=["load"])
    answers = [who.put("/api/schedules/s", json=BODY).status_code for who in (web.ana, web.olga)]
    assert answers == [403, 200]


def test_starting_a_schedule_replaces_no_run_of_another_owner(site, serve):
    job = site.load("access.py").load
    job.using(owner="ana", if_running="replace").schedule("s", cron="@yearly")
    theirs = job.using(owner="bob").start()
    ana = serve(authorize=may_schedule_load, expose=["load"]).ana
    assert ana.post("/api/schedules/s/start").status_code == 409
    assert [(run.id, run.status) for run in site.app.runs()] == [(theirs.id, "pending")]


def test_an_idempotency_key_is_one_principals_and_one_schedules(site, serve):
    job = site.load("access.py").private.using(owner="ana")
    owners_own = job.using(request_id="click").start()
    olga, ids = serve().olga, {owners_own.id}
    for id in "ab":
        job.schedule(id, cron="@yearly")
        answer = olga.post(f"/api/schedules/{id}/start", headers={"Idempotency-Key": "click"})
        ids.add(answer.json()["id"])
    assert len(ids) == 3
