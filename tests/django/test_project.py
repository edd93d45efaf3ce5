"""A project that follows the docs: its tables, its commands, its tasks and its own tests."""

import json

import pytest

from tests.django.project import append, blocks
from tests.support.servers import USER

STRICT = """
DATABASES["default"]["CONN_MAX_AGE"] = None
if "mysql" in DATABASES["default"]["ENGINE"]:
    DATABASES["default"]["OPTIONS"]["isolation_level"] = "repeatable read"
if "postgresql" in DATABASES["default"]["ENGINE"]:
    DATABASES["default"]["OPTIONS"]["isolation_level"] = 3
"""


def test_the_docs_from_top_to_bottom(bare_project):
    project = bare_project
    project.manage("migrate")
    assert "No migrations to apply" in project.manage("migrate").stdout
    skus = project.feed(250)
    project.worker("--concurrency", 1)
    shown = project.manage("shell", "-v0", "-c", blocks("in a view, or in manage.py shell"))
    assert shown.stdout.splitlines()[0] == "{'imported': 250}"
    (count,) = project.app.runs(job="shop.tasks.count_products")
    assert count.wait(60).result() == 250
    assert project.start("mark_down").wait(60).status == "completed"
    assert project.skus() == skus
    assert all(name.count("sale") == 1 for (name,) in project.sql("SELECT name FROM shop_product"))


@pytest.mark.contract(slow=True)
def test_tasks_starts_and_fences(project):
    project.settings(STRICT)
    project.worker("--concurrency", 1)
    project.check("with_a_worker")


@pytest.fixture
def may_create_databases(bare_project, database):
    name = f"{bare_project.app.engine.url.database}_test"
    if database.kind in ("mysql", "mariadb"):
        bare_project.settings(f"DATABASES['default']['TEST'] = {{'NAME': {name!r}}}")
    elif database.kind == "postgres":
        with database.server.admin() as db:
            db.execute(f"CREATE ROLE {name} LOGIN CREATEDB PASSWORD 'test' IN ROLE {USER}")
        bare_project.settings(f"DATABASES['default'].update(USER={name!r}, PASSWORD='test')")


def test_the_project_s_own_tests_leave_its_database_alone(project, may_create_databases):
    project.manage("test", "--noinput")
    assert project.app.runs() == []


@pytest.mark.databases("sqlite", "postgres")
def test_the_project_s_own_tests_in_parallel(bare_project, may_create_databases):
    bare_project.manage("test", "--noinput", "--parallel", 2)


@pytest.mark.databases("postgres")
def test_another_alias_and_its_options(bare_project):
    project = bare_project
    project.sql("CREATE SCHEMA jobs")
    project.settings(
        "DATABASES['jobs'] = dict(DATABASES['default'])\n"
        "DATABASES['jobs']['OPTIONS'] = {'options': '-c search_path=jobs'}\n"
        "TENURE = {'DATABASE': 'jobs'}"
    )
    project.manage("migrate", "shop")
    assert "manage.py migrate" in project.manage("tenure", "runs", status=69).stderr
    project.manage("migrate", "shop", "--database", "jobs")
    project.manage("tenure", "start", "keyed", "name=a")
    assert project.sql("SELECT job FROM jobs.tenure_runs") == [("keyed",)]


@pytest.mark.databases("postgres")
def test_a_schema_of_its_own_and_a_tenants_search_path(bare_project):
    project = bare_project
    project.settings("TENURE = {'SCHEMA': 'jobs'}")
    append(project.folder / "lab/tasks.py", "import lab.tenants")
    project.manage("migrate", "shop", "--skip-checks")
    ran = project.manage("tenure", "run", "as_a_tenant", "--json")
    assert json.loads(ran.stdout)["result"] == ["tenant", '"$user", public']
    assert sorted(project.sql("SELECT job FROM jobs.tenure_runs")) == [("as_a_tenant",), ("inner",)]


@pytest.mark.databases("sqlite")
def test_the_command(project):
    ran = project.manage("tenure", "run", "keyed", "name=a", "--json", "--settings=mysite.settings")
    assert json.loads(ran.stdout)["result"] == "a"
    assert "manage.py tenure" in project.manage("tenure", "--help").stdout
    assert "no job 'nope'" in project.manage("tenure", "start", "nope", status=2).stderr
    project.settings("TENURE = {'LEESE': 3}")
    assert "no setting 'LEESE'" in project.manage("check", status=1).stderr


def test_the_setting_for_encryption_keys(project):
    key = project.manage("tenure", "key", "create").stdout.strip()
    project.settings(f"TENURE = {{'ENCRYPTION_KEYS': ['{key}']}}")
    script = "from django.db import transaction; from lab.tasks import keyed\n"
    project.manage("shell", "-c", script + "with transaction.atomic(): keyed.start('b')")
    ran = project.manage("tenure", "run", "keyed", "name=a", "--json")
    assert json.loads(ran.stdout)["result"] == "a"
    assert [args[:9] for (args,) in project.sql("SELECT args FROM tenure_runs")] == [
        "~tenure1~"
    ] * 2
    project.settings("TENURE = {}")
    assert "has no key" in project.manage("tenure", "runs", status=69).stderr
