"""Runs a telling part of the suite on the oldest and newest versions that Tenure supports.

    make test-versions                  every part
    make test-versions ARGS=lowest      some of them

Pythons and servers come from conda-forge, so micromamba must be on PATH.
"""

import argparse
import os
import shutil
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

from uv import find_uv_bin

ROOT = Path(__file__).parents[1]
CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "tenure"

EXTRAS = "postgres,mysql,web,async,django,otel,reload"
TOOLS = ("alembic", "asyncpg", "aiomysql", "filelock", "hypothesis", "pg8000", "trustme")
PYTEST = ("pytest", "pytest-timeout", "pytest-xdist")

LIBRARIES = """
    aio/test_callers.py application/test_sessions.py callers/test_starting.py cli/test_basics.py
    database/test_schemas.py integrations/test_alembic.py jobs/test_first_run.py
    trees/test_children.py values/test_arguments.py web/test_api.py unit/test_schedule.py
    django/test_jobs_alone.py
"""
"""Between them, these use every dependency, a real worker, and both kinds of driver.

On Python 3.11 they have Django 5.2 without `django-tasks`.
"""
DJANGO = "django/test_project.py"
SERVER = """
    compatibility/test_migrating.py database/test_eviction.py database/test_session_settings.py
    jobs/test_first_run.py locks/test_connection.py store/test_claims.py trees/test_children.py
"""


@dataclass(frozen=True)
class Part:
    tests: str
    python: str = "3.11"
    lowest: bool = False
    """Whether each dependency is at the floor that pyproject.toml gives it."""
    pins: tuple[str, ...] = ()
    server: tuple[str, str] | None = None
    """The kind of database, and the package that has it."""
    only: str = ""
    """An expression for pytest's -k."""


PARTS = {
    "lowest": Part(LIBRARIES, lowest=True),
    "sqlalchemy-2.0": Part(f"{LIBRARIES} {DJANGO}", "3.13", pins=("sqlalchemy<2.1", "django==6.0")),
    "python-3.11": Part(LIBRARIES),
    "python-3.14": Part(LIBRARIES, "3.14"),
    # Two tests set their scene with functions that came later.
    "postgres-13": Part(
        SERVER, server=("postgres", "postgresql=13"), only="not (outlast or backlog_costs)"
    ),
    "postgres-18": Part(SERVER, server=("postgres", "postgresql=18")),
    "mysql-9": Part(SERVER, server=("mysql", "mysql-server=9")),
}


def from_conda_forge(prefix, package):
    """Returns the folder of the package's programs."""
    # The stamp is written last, so an interrupted install is done again.
    if not (prefix / ".installed").exists():
        shutil.rmtree(prefix, ignore_errors=True)
        command = ["micromamba", "create", "-qy", "-p", prefix, "-c", "conda-forge", package]
        subprocess.run(command, check=True)
        (prefix / ".installed").touch()
    return prefix / "bin"


def install(name, part):
    """Makes the part's environment anew, and returns its Python."""
    base = sys.executable
    if not sys.version.startswith(f"{part.python}."):
        base = from_conda_forge(CACHE / f"python-{part.python}", f"python={part.python}") / "python"
    venv, uv = ROOT / ".venv-versions" / name, find_uv_bin()
    subprocess.run([uv, "venv", "-q", "--clear", "--python", base, venv], check=True)
    add = [uv, "pip", "install", "-q", "--python", venv]
    resolution = f"--resolution={'lowest-direct' if part.lowest else 'highest'}"
    subprocess.run([*add, resolution, "-e", f"{ROOT}[{EXTRAS}]", *part.pins], check=True)
    # Apart, because these have no floors. uv leaves alone what is installed already.
    subprocess.run([*add, *PYTEST, *TOOLS], check=True)
    return venv / "bin" / "python"


def passes(name, options, scratch):
    part = PARTS[name]
    env = os.environ | {"PYTHONDONTWRITEBYTECODE": ""}
    if part.server:
        kind, package = part.server
        env = {key: value for key, value in env.items() if not key.startswith("TENURE_TEST_")}
        env[f"TENURE_TEST_{kind.upper()}_BIN"] = str(from_conda_forge(scratch / name, package))
        env["TENURE_TEST_DATABASES"] = kind
        options = ["-k", part.only, *options]
    else:
        # MariaDB has MySQL's drivers, and starts sooner. The release needs SQLAlchemy 2.1.
        only = ["-k", "not (mysql or pgbouncer or frozen or the_release)", "-m", "not slow"]
        options = [*only, "--spread", *options]
    files = [f"tests/{path}" for path in part.tests.split()]
    command = [install(name, part), "-m", "pytest", "-q", "-n3", *files, *options]
    return subprocess.run(command, cwd=ROOT, env=env).returncode == 0


def main():
    parser = argparse.ArgumentParser(description="Options that start with - go to pytest.")
    parser.add_argument("parts", nargs="*", help=", ".join(PARTS))
    arguments, options = parser.parse_known_args()
    if unknown := set(arguments.parts) - PARTS.keys():
        parser.error(f"There is no part {min(unknown)}. Choose from {', '.join(PARTS)}.")
    failed = []
    for name in arguments.parts or PARTS:
        print(f"--- {name}", flush=True)
        began = time.monotonic()
        with tempfile.TemporaryDirectory(prefix="tenure-") as scratch:
            # Started by root, PostgreSQL runs as nobody, who cannot read root's cache.
            Path(scratch).chmod(0o755)
            if not passes(name, options, Path(scratch)):
                failed.append(name)
        print(f"--- {name} took {time.monotonic() - began:.0f} s", flush=True)
    return f"Failed: {', '.join(failed)}" if failed else 0


if __name__ == "__main__":
    sys.exit(main())
