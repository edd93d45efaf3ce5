"""Tenure in a Django project. Add `"tenure.django"` to `INSTALLED_APPS`."""

from importlib.util import find_spec

from tenure.django._app import app, atomic
from tenure.django._panel import panel

if find_spec("django.tasks") or find_spec("django_tasks"):
    from tenure.django._tasks import Backend
else:
    from django.core.exceptions import ImproperlyConfigured

    class Backend:  # type: ignore[no-redef]
        """The task backend, which Django 5.2 can use only with the package `django-tasks`."""

        def __init__(self, *args: object, **kwargs: object) -> None:
            raise ImproperlyConfigured("Before Django 6, tasks need the package django-tasks.")


__all__ = ["Backend", "app", "atomic", "panel"]
