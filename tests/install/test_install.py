"""The import works outside the checkout, from a wheel and from a git URL.

Both go into a new virtual environment with only Tenure's own dependencies, so this needs the
package index, as `make test` itself does.
"""

import shutil
import sqlite3
import subprocess
import sys
from contextlib import closing

import pytest

from examples.shop.generate import write_catalogue
from tests.support.shell import ROOT, Shell

pytestmark = [pytest.mark.slow, pytest.mark.timeout(600)]


def call(*command, cwd=None):
    done = subprocess.run(command, cwd=cwd, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.fixture
def source(tmp_path):
    """A copy of the work tree, so that what is tested is not merely what was last committed."""
    source = tmp_path / "source"
    shutil.copytree(ROOT / "src", source / "src", ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("pyproject.toml", "README.md", "LICENSE", ".gitignore"):
        shutil.copy(ROOT / name, source)
    return source


def wheel(source):
    call(sys.executable, "-m", "pip", "wheel", "--no-deps", "--wheel-dir", "dist", ".", cwd=source)
    (built,) = (source / "dist").iterdir()
    return shutil.move(built, source.parent)


def git_url(source):
    if not shutil.which("git"):
        pytest.skip("git is not installed")
    settings = ["user.name=Test", "user.email=test@example.com", "commit.gpgsign=false"]
    git = ["git", *(part for setting in settings for part in ("-c", setting))]
    for step in (["init"], ["add", "."], ["commit", "-m", "Everything"]):
        call(*git, *step, cwd=source)
    return f"git+{source.as_uri()}"


@pytest.fixture(scope="module")
def programs(tmp_path_factory):
    """Shared, so that the dependencies are fetched once."""
    venv = tmp_path_factory.mktemp("venv")
    call(sys.executable, "-m", "venv", "--without-pip", venv)
    return venv / "bin"


@pytest.mark.parametrize("package", [wheel, git_url])
def test_an_installed_tenure_imports_a_catalogue(package, source, programs, tmp_path):
    pip = [sys.executable, "-m", "pip", "--python", programs / "python"]
    call(*pip, "uninstall", "--yes", "tenure")
    call(*pip, "install", "--no-compile", package(source))
    shutil.rmtree(source)

    shop = shutil.copytree(ROOT / "examples/shop", tmp_path / "shop")
    write_catalogue(shop / "feed.csv", 1200)
    with Shell(shop, [programs / "tenure"], PYTHONPATH="") as shell:
        run = shell.json("-A", "app.py", "run", "import_products", "path=feed.csv")
    assert run["counts"] == {"created": 1200, "updated": 0, "repeated": 0, "skipped": 0}
    with closing(sqlite3.connect(shop / "tenure.db")) as db:
        assert db.execute("SELECT count(*) FROM products").fetchall() == [(1200,)]
    assert list(programs.parent.glob("lib/*/site-packages/tenure/py.typed"))
