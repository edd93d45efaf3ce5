import contextlib
import shutil

import pytest

from tests.django.project import Project, make_template

# Django's own runner runs these, inside the test project.
collect_ignore = ["lab"]


@pytest.fixture(scope="session")
def template(tmp_path_factory):
    return make_template(tmp_path_factory.mktemp("template"))


@pytest.fixture
def bare_project(template, database, tmp_path):
    """The project of docs/django.md with the app `lab` beside it, before `migrate`."""
    shutil.copytree(template, tmp_path, dirs_exist_ok=True)
    with contextlib.closing(Project(database, tmp_path)) as made:
        yield made


@pytest.fixture
def project(bare_project):
    bare_project.manage("migrate", "shop", "--skip-checks")
    return bare_project
