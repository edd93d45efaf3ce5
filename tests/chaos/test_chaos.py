import pytest

from tests.chaos.run import run


@pytest.mark.timeout(400)
@pytest.mark.databases("sqlite", "postgres", "mysql", "mariadb")
@pytest.mark.sampled
def test_a_short_fault_run_breaks_no_promise(private_database, tmp_path):
    verdict = run(private_database.url, private_database.server, tmp_path, faults=40, seed=8)

    assert verdict.violations == []
    assert verdict.runs["completed"] > 0
    assert verdict.attempts > verdict.runs["completed"]


@pytest.mark.timeout(400)
@pytest.mark.databases("postgres")
@pytest.mark.parametrize(
    ("safeguard", "faults", "promise", "sign"),
    [
        ("fence", ["stop_worker"], "only the holder writes", "wrote the rows"),
        ("key", ["stop_runner"], "one active run per key", "began under"),
        ("intent", ["kill_runner"], "doubt is a state", "was called"),
    ],
)
def test_the_checker_reports_a_missing_safeguard(
    database, tmp_path, safeguard, faults, promise, sign
):
    def noticed(violations):
        return any(broken == promise and sign in problem for broken, problem in violations)

    options = {"sabotage": safeguard, "only": faults, "enough": noticed}
    verdict = run(database.url, database.server, tmp_path, faults=1000, seed=8, **options)

    assert noticed(verdict.violations)
