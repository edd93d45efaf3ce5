import pytest


@pytest.fixture(params=["sync", "async"])
def flavour(request):
    return request.param


@pytest.fixture
def jobs(sandbox, flavour):
    jobs = sandbox.load("order.py", flavour=flavour)
    sandbox.sql("CREATE TABLE stock (run VARCHAR(32), amount INTEGER)")
    return jobs
