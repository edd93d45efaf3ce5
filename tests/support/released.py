"""The `released` fixture: processes of the last release, on the app that `site` has loaded.

That app's file may use only what the release had. The release cannot use the current format, so
mark the test `unmigrated`, load with `migrate=False`, and stop its workers before migrating.
Every such test counts as `slow`, since it installs the release, and its processes start cold.
"""

import compileall
import functools
import json
import os
import subprocess
import sys

import pytest

from tests.support.site import PATIENCE, ROOT

COMMITS = {"0001": "344498f", "0002": "1e4b2f1"}
"""The release of each earlier format."""
LAST = max(COMMITS)

_CALL = """\
import json, runpy, sys
print(json.dumps(runpy.run_path(sys.argv[1])[sys.argv[2]](*json.loads(sys.argv[3]))))
"""


class Released:
    def __init__(self, site, source):
        self._site = site
        self.env = {"PYTHONPATH": str(source)}
        """Makes any Python process import the release, in place of this checkout."""

    def worker(self, *args):
        return self._site.worker(*args, env=self.env)

    def cli(self, *args):
        return self._site.cli(*args, env=os.environ | self.env)

    def python(self, *args, **options):
        """Starts an interpreter, which the caller must end."""
        command = [sys.executable, *map(str, args)]
        return subprocess.Popen(
            command, env=os.environ | self.env, cwd=self._site.folder, **options
        )

    def call(self, function, *args):
        """Calls a function of the app's file in a new process. Both ways, values are JSON."""
        done = subprocess.run(
            [sys.executable, "-c", _CALL, self._site.path, function, json.dumps(args)],
            env=os.environ | self.env,
            cwd=self._site.folder,
            capture_output=True,
            text=True,
            timeout=3 * PATIENCE,
        )
        assert done.returncode == 0, done.stderr
        return json.loads(done.stdout.splitlines()[-1])


def unpack(folder, version=LAST):
    """Returns the release's `src`, taken from the checkout's history."""
    archive = subprocess.check_output(["git", "archive", COMMITS[version], "src"], cwd=ROOT)
    subprocess.run(["tar", "-x"], input=archive, cwd=folder, check=True)
    compileall.compile_dir(folder, quiet=1)
    return folder / "src"


def pytest_itemcollected(item):
    if "released_sources" in item.fixturenames:
        item.add_marker("slow")


@pytest.fixture(scope="session")
def released_sources(tmp_path_factory):
    """A function that gives the source of the release with that format."""

    @functools.cache
    def source(version):
        find = ["git", "cat-file", "-e", COMMITS[version]]
        if subprocess.run(find, cwd=ROOT, capture_output=True).returncode:
            pytest.skip(f"This needs commit {COMMITS[version]} in the checkout's history.")
        return unpack(tmp_path_factory.mktemp("released"), version)

    return source


@pytest.fixture
def released(site, released_sources, request):
    """The last release, unless the test is parametrized with a format, by `indirect`."""
    return Released(site, released_sources(getattr(request, "param", LAST)))
