"""`examples/saas/deploy`, as far as it can run with no container engine and no cluster."""

import contextlib
import json
import re
import shlex
import shutil
import subprocess
import sys

import httpx
import pytest
import yaml

from tests.support.shell import ROOT, Shell
from tests.support.site import PATIENCE, Worker, until
from tests.support.workspace import free_port

DEPLOY = ROOT / "examples/saas/deploy"
DOCKERFILE = (DEPLOY / "Dockerfile").read_text()
UNIT = (DEPLOY / "crm-worker.service").read_text()
OBJECTS = {
    (each["kind"], each["metadata"]["name"]): each["spec"]
    for each in yaml.safe_load_all((DEPLOY / "kubernetes.yaml").read_text())
}
CONTAINERS = {
    container["name"]: container
    for spec in OBJECTS.values()
    if "template" in spec
    for container in spec["template"]["spec"]["containers"]
}
RULE = OBJECTS["ScaledObject", "crm-worker"]["triggers"][0]["metadata"]


def option(command, name):
    return command[command.index(name) + 1]


def test_the_figures_that_must_agree_do():
    command = CONTAINERS["worker"]["command"]
    pod = OBJECTS["Deployment", "crm-worker"]["template"]["spec"]
    assert pod["terminationGracePeriodSeconds"] >= int(option(command, "--drain")) + 10
    assert RULE["threshold"] == option(command, "--concurrency")
    stop, drain = (int(re.search(rf"{name}(\d+)", UNIT)[1]) for name in ("StopSec=", "--drain "))
    assert stop >= drain + 10


@pytest.mark.skipif(not shutil.which("systemd-analyze"), reason="systemd is not installed")
def test_systemd_accepts_the_unit(tmp_path):
    # It checks that each command exists.
    unit = tmp_path / "crm-worker.service"
    unit.write_text(re.sub(r"/srv/crm/\.venv/bin/\w+", sys.executable, UNIT))
    done = subprocess.run(["systemd-analyze", "verify", unit], capture_output=True, text=True)
    assert done.returncode == 0 and unit.name not in done.stderr, done.stderr


@pytest.fixture
def image(database, tmp_path):
    """A shell in a folder with what the Dockerfile copies there, and with its variables."""
    folder, commands = tmp_path / "app", tmp_path / "bin"
    folder.mkdir()
    for *sources, target in map(str.split, re.findall(r"^COPY (.*)", DOCKERFILE, re.MULTILINE)):
        for source in (ROOT / each for each in sources):
            assert source.exists()
            if not target.startswith("/"):
                (shutil.copytree if source.is_dir() else shutil.copy)(source, folder / target)
    commands.mkdir()
    for name in ("tenure", "alembic", "uvicorn"):
        (commands / name).write_text(f'#!/bin/sh\nexec "{sys.executable}" -m {name} "$@"\n')
        (commands / name).chmod(0o755)
    variables = dict(re.findall(r"^ENV (\w+)=(.*)", DOCKERFILE, re.MULTILINE))
    variables |= {"DATABASE_URL": database.url, "SENTRY_DSN": ""}
    with Shell(folder, ("env", f"PATH={commands}:/usr/bin:/bin"), **variables) as shell:
        yield shell, commands


@contextlib.contextmanager
def running(image, command):
    """On loopback, with a free port in place of the command's own. Also gives both ports."""
    shell, commands = image
    port = str(free_port())
    (theirs,) = re.findall(r"\b80\d\d\b", " ".join(command))
    words = [word.replace("0.0.0.0", "127.0.0.1").replace(theirs, port) for word in command]
    log, words[0] = shell.folder / f"{port}.log", str(commands / words[0])
    with (
        contextlib.closing(Worker(words, log, cwd=shell.folder, env=shell.environment)) as process,
        httpx.Client(base_url=f"http://127.0.0.1:{port}", trust_env=False, timeout=PATIENCE) as web,
    ):

        def listening():
            assert process.alive, process.log
            with contextlib.suppress(httpx.ConnectError):
                return web.get("/")

        until(listening)
        yield process, web, int(theirs)


def pass_probes(container, web, port):
    for probe in (value["httpGet"] for name, value in container.items() if name.endswith("Probe")):
        assert probe["port"] == port
        until(lambda probe=probe: web.get(probe["path"]).status_code == 200, what=probe)


@pytest.mark.slow
def test_the_manifests_commands_work_and_its_metrics_follow_a_run(image):
    shell, _ = image
    shell.run(*CONTAINERS["migrate"]["command"])
    token = shell.run("tenure", "token", "create", "metrics", "--operator")[0].strip()
    with (
        running(image, CONTAINERS["api"]["command"]) as (_, api, _),
        running(image, CONTAINERS["panel"]["command"]) as (_, panel, port),
    ):

        def metrics():
            text = panel.get("/metrics", headers={"Authorization": f"Bearer {token}"}).text
            return dict(line.rsplit(" ", 1) for line in text.splitlines())

        pass_probes(CONTAINERS["panel"], panel, port)
        api.headers["X-Tenant"] = "acme"
        api.post("/imports", json=["ana@example.com"]).raise_for_status()
        due, busy = re.findall(r"tenure_\w+(?:\{.*?\})?", RULE["query"])
        assert float(metrics()[due]) == 1
        assert float(metrics()[f'{busy}{{job_name="import_contacts"}}']) == 0

        with running(image, CONTAINERS["worker"]["command"]) as (worker, probes, port):
            pass_probes(CONTAINERS["worker"], probes, port)
            until(lambda: api.get("/imports").json()[0]["status"] == "completed")
            until(lambda: float(metrics().get(due, 0)) == 0)
            worker.terminate()
            assert worker.wait() == 0


@pytest.mark.slow
def test_the_units_commands_and_the_images_own_work(image):
    shell, _ = image
    for line in re.findall(r"^ExecStart\w*=/srv/crm/\.venv/bin/(.*)", UNIT, re.MULTILINE):
        shell.run(*shlex.split(line), *(["--until-idle"] if " worker" in line else []))
    command = json.loads(re.search(r"^CMD (.*)", DOCKERFILE, re.MULTILINE)[1])
    with running(image, command) as (worker, _, _):
        assert "import_contacts" in worker.ready().log
