"""The panel behind Django's login, on real servers."""

import json
import re
import socket
import sys

import httpx
import pytest

from tests.support.site import Worker, until
from tests.support.workspace import free_port

pytestmark = pytest.mark.databases("sqlite")

SETTINGS = """
DATABASES["default"]["ATOMIC_REQUESTS"] = True
PASSWORD_HASHERS = ["django.contrib.auth.hashers.MD5PasswordHasher"]
"""
PEOPLE = """
from lab.tasks import keyed
User.objects.create_superuser("olga", password="pw")
User.objects.create_user("ana", password="pw", is_staff=True)
for owner in ("olga", "ana"):
    print(keyed.using(owner=owner, delay=3600).start(owner).id)
"""
SERVERS = {
    "runserver": "manage.py runserver --noreload 127.0.0.1:{port}",
    "asgi": "-m uvicorn mysite.asgi:application --port {port}",
}


def serve(project, how):
    port = free_port()
    command = [sys.executable, *SERVERS[how].format(port=port).split()]
    server = Worker(
        command, project.folder / "server.log", cwd=project.folder, preload=project.preload
    )
    project.workers.append(server)

    def listening():
        assert server.alive, server.log
        with socket.socket() as client:
            return client.connect_ex(("127.0.0.1", port)) == 0

    until(listening)
    return server, {"base_url": f"http://127.0.0.1:{port}", "timeout": 30, "trust_env": False}


def field(page, name):
    return re.search(rf'name="{name}" value="([^"]*)"', page.text)[1]


def sign_in(client, name):
    login = client.get("/jobs/runs", follow_redirects=True)
    assert login.url.path == "/admin/login/"
    form = {name: field(login, name) for name in ("csrfmiddlewaretoken", "next")}
    form |= {"username": name, "password": "pw"}
    page = client.post(login.url, data=form, follow_redirects=True)
    assert (page.status_code, page.url.path) == (200, "/jobs/runs")
    return page


@pytest.mark.parametrize("how", ["runserver", pytest.param("asgi", marks=pytest.mark.slow)])
def test_the_panel(bare_project, how):
    project = bare_project
    project.settings(SETTINGS)
    project.manage("migrate")
    server, options = serve(project, how)
    olgas, anas = project.manage("shell", "-v0", "-c", PEOPLE).stdout.split()
    export = json.loads(project.manage("tenure", "run", "export", "--json").stdout)["id"]

    with httpx.Client(**options) as ana:
        assert ana.get("/jobs/api/runs").status_code == 401
        page = sign_in(ana, "ana")
        assert anas in page.text and olgas not in page.text
        assert ana.get(f"/jobs/runs/{olgas}").status_code == 404
        assert ana.get("/jobs/workers").status_code == 403
        assert ana.post("/jobs/api/jobs/export/runs", json={"args": {}}).status_code == 403

    with httpx.Client(**options) as olga:
        page = sign_in(olga, "olga")
        assert olga.get("/jobs/").status_code == 200
        style = olga.get(re.search(r'href="(/jobs/static/panel.css[^"]*)"', page.text)[1])
        assert style.headers["content-type"].startswith("text/css")
        download = olga.get(f"/jobs/api/runs/{export}/files/big.bin")
        assert download.content == bytes(range(256)) * 4096

        cancel = f"/jobs/runs/{anas}/cancel"
        assert olga.post(cancel, data={"form_key": "0" * 32}).status_code == 403
        elsewhere = {"Sec-Fetch-Site": "cross-site", "Authorization": "Bearer x"}
        assert olga.post(f"/jobs/api/runs/{anas}/cancel", headers=elsewhere).status_code == 403
        with olga.stream("GET", f"/jobs/api/runs/{anas}/events") as stream:
            lines = (line for line in stream.iter_lines() if line.startswith("data: "))
            assert json.loads(next(lines)[6:])["status"] == "pending"
            form = {"form_key": field(olga.get(f"/jobs/runs/{anas}"), "form_key")}
            assert olga.post(cancel, data=form).headers["location"] == f"/jobs/runs/{anas}"
            assert [json.loads(line[6:])["status"] for line in lines] == ["cancelled"]

    assert project.app.get(anas).history()[-1].by == "olga"
    assert "Traceback" not in server.log and "Warning:" not in server.log
