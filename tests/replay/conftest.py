import pytest


@pytest.fixture(params=["sync", "async"])
def flavour(request):
    return request.param


@pytest.fixture
def deploy(sandbox, flavour):
    """Loads files of jobs, in place of those that were loaded before, on the same database."""
    return lambda *files: sandbox.load("outside.py", *files, flavour=flavour)


@pytest.fixture
def wake(sandbox):
    """Sends a signal, works all that is due, and returns the run as it is then."""

    def send(run, name="go"):
        sandbox.app.get(run.id).signal(name)
        sandbox.work()
        return sandbox.app.get(run.id)

    return send
