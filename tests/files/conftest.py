import pytest


@pytest.fixture(params=["sync", "async"])
def flavour(request):
    return request.param


@pytest.fixture(params=["default", "fsspec"])
def store(request, tmp_path):
    """A value for `App(files=…)`. The default is the database on a server, and else a folder."""
    return None if request.param == "default" else f"memory://{tmp_path.name}"


@pytest.fixture
def load(sandbox):
    """Loads the jobs with the file store that a real app would have, not the sandbox's folder."""

    def load(flavour="sync", store=None):
        jobs = sandbox.load("exports.py", flavour=flavour)
        jobs.app._runtime.files_root = store
        return jobs

    return load
