"""Tenure in a Django project. Add `"tenure.django"` to `INSTALLED_APPS`."""

from tenure.django._adapter import atomic
from tenure.django._app import app
from tenure.django._backend import Backend
from tenure.django._panel import panel

__all__ = ["Backend", "app", "atomic", "panel"]
