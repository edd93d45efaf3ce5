"""Jobs, `atomic` and the panel need no task framework, which Django 5.2 lacks."""

from tests.django.project import append, python

JOBS = """
import tenure.django
from django.contrib.auth.models import Group


@tenure.django.app.job(on_interrupt="resume")
def make_groups(ctx, count: int):
    for batch in ctx.batches("groups", range(count), size=2):
        with tenure.django.atomic(batch):
            Group.objects.bulk_create(Group(name=str(n)) for n in batch.items)
    return Group.objects.count()
"""
VISIT = """
from django.contrib.auth.models import User
from django.test import Client

client = Client(headers={"host": "localhost"})
client.force_login(User.objects.create_superuser("olga"))
print([run["status"] for run in client.get("/jobs/api/runs").json()])
"""


def test_a_project_with_jobs_and_no_tasks(tmp_path):
    python(tmp_path, "-m", "django", "startproject", "mysite", ".")
    append(tmp_path / "mysite/settings.py", "INSTALLED_APPS += ['tenure.django', 'mysite']")
    append(tmp_path / "mysite/tasks.py", JOBS)
    panel = "import tenure.django\nurlpatterns += [path('jobs/', tenure.django.panel())]"
    append(tmp_path / "mysite/urls.py", panel)
    python(tmp_path, "manage.py", "migrate")
    assert python(tmp_path, "manage.py", "tenure", "run", "make_groups", "count=5").stdout == "5\n"
    assert python(tmp_path, "manage.py", "shell", "-v0", "-c", VISIT).stdout == "['completed']\n"
