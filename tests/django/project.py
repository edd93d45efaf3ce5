"""A real project, made of the code blocks in docs/django.md."""

import importlib.util
import os
import re
import shutil
import sys
from pathlib import Path

import sqlalchemy as sa

import tenure
from tests.support import warm
from tests.support.site import PATIENCE, Site

HERE = Path(__file__).parent
DOCS = (HERE.parents[1] / "docs/django.md").read_text()
ENV = {name: value for name, value in os.environ.items() if name != "DJANGO_SETTINGS_MODULE"}
HAS_TASKS = importlib.util.find_spec("django.tasks") is not None
"""Before Django 6, a project imports the same names from the package `django_tasks`."""
PRELOAD = (
    "django.contrib.admin",
    "django.contrib.messages.middleware",
    "django.contrib.sessions.middleware",
    "django.contrib.staticfiles.finders",
    "django.core.asgi",
    "django.core.management.commands.check",
    "django.core.management.commands.migrate",
    "django.db.backends.postgresql.base",
    "django.db.backends.sqlite3.base",
    *["django.tasks"] * HAS_TASKS,
    "django.template.backends.django",
    "django.test.runner",
    "django.views.generic",
)


def blocks(heading):
    """The code of the blocks whose first line is this comment."""
    return "\n\n".join(re.findall(rf"```python\n# {re.escape(heading)}\n(.*?)```", DOCS, re.DOTALL))


def append(path, text):
    with path.open("a") as file:
        file.write(f"\n\n{for_this_django(text)}\n")


def for_this_django(code):
    return code if HAS_TASKS else code.replace("django.tasks", "django_tasks")


def python(folder, *args, status=0):
    options = {"capture_output": True, "text": True, "timeout": 2 * PATIENCE}
    command = [sys.executable, *map(str, args)]
    done = warm.run(command, cwd=folder, env=ENV, preload=PRELOAD, **options)
    assert done.returncode == status, done.stdout + done.stderr
    return done


def make_template(folder):
    python(folder, "-m", "django", "startproject", "mysite", ".")
    python(folder, "manage.py", "startapp", "shop")
    for name in sorted(set(re.findall(r"```python\n# (\S+\.py)\n", DOCS))):
        append(folder / name, blocks(name))
    python(folder, "manage.py", "makemigrations", "shop")
    shutil.copytree(HERE / "lab", folder / "lab")
    for path in (folder / "lab").glob("*.py"):
        path.write_text(for_this_django(path.read_text()))
    if not HAS_TASKS:
        append(folder / "mysite/settings.py", blocks("mysite/settings.py, on Django 5.2"))
    return folder


class Project(Site):
    """`app` is a plain app on the same database, through which a test looks from outside."""

    preload = PRELOAD

    def __init__(self, database, folder):
        super().__init__(database.url, folder)
        self.kind = database.kind
        self.app = tenure.App(database.url)
        self._apps.append(self.app)
        self.settings(f"DATABASES['default'] = {_settings_of(database)!r}")
        if self.kind == "sqlite":
            self.settings(blocks("mysite/settings.py, on SQLite"))
        elif self.kind in ("mysql", "mariadb") and not importlib.util.find_spec("MySQLdb"):
            self.settings(blocks("mysite/settings.py, on MySQL with PyMySQL"))
        self.settings("INSTALLED_APPS += ['lab']")

    def settings(self, text):
        append(self.folder / "mysite/settings.py", text)

    def command(self, *args):
        return [sys.executable, "manage.py", "tenure", *map(str, args)]

    def manage(self, *args, status=0):
        return python(self.folder, "manage.py", *args, status=status)

    def start(self, job, *pairs):
        return self.app.get(self.manage("tenure", "start", job, *pairs).stdout.strip())

    def check(self, module):
        """Runs the tests in a module of `lab` inside the project, on its real database."""
        self.manage("test", f"lab.{module}", "--testrunner", "lab.runner.OnTheRealDatabase")

    def feed(self, rows):
        lines = "".join(f"A{number:04},Item {number}\n" for number in range(rows))
        (self.folder / "feed.csv").write_text(f"sku,name\n{lines}")
        return [f"A{number:04}" for number in range(rows)]

    def skus(self):
        return sorted(sku for (sku,) in self.sql("SELECT sku FROM shop_product"))


def _settings_of(database):
    url = sa.make_url(database.url)
    engines = {"sqlite": "sqlite3", "mysql": "mysql", "mariadb": "mysql"}
    return {
        "ENGINE": f"django.db.backends.{engines.get(database.kind, 'postgresql')}",
        "NAME": url.database,
        "USER": url.username or "",
        "PASSWORD": url.password or "",
        "HOST": url.host or "",
        "PORT": url.port or "",
        "OPTIONS": {},
    }
