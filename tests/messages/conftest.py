import pytest


@pytest.fixture
def jobs(sandbox):
    return sandbox.load("talk.py", flavour="sync")


@pytest.fixture(params=["sync", "async"])
def flavour(request):
    return request.param


@pytest.fixture
def either(sandbox, flavour):
    """`jobs`, in each flavour."""
    return sandbox.load("talk.py", flavour=flavour)
