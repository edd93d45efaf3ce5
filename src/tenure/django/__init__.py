"""Tenure in a Django project. Add `"tenure.django"` to `INSTALLED_APPS`."""

from tenure.django._app import app, atomic
from tenure.django._panel import panel
from tenure.django._tasks import Backend

__all__ = ["Backend", "app", "atomic", "panel"]
