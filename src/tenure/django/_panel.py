"""The panel and the HTTP API as a Django view, behind Django's login."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterable
from typing import Any

from django.db import connections
from django.urls import include, re_path

from tenure._api.job import Job
from tenure.django._app import app, runtime


def panel(
    *,
    operator: Callable[[Any], bool] = lambda user: user.is_superuser,
    expose: Iterable[str | Job[..., Any]] = (),
    rate: str | None = "600/minute",
) -> Any:
    """For `path("jobs/", tenure.django.panel())`. Needs the `web` extra.

    `operator(user)` says who may do everything. Any other user who is signed in may start the
    jobs in `expose`, and read and cancel the runs whose owner is their username.
    """

    @functools.cache
    def web() -> Any:
        from tenure.web import create_app

        runtime.find_jobs()
        return create_app(app, authenticate=_admitted, expose=expose, rate=rate)

    def view(request: Any, below: str = "") -> Any:
        from django.contrib.auth.views import redirect_to_login

        from tenure.django._bridge import respond
        from tenure.web import Principal

        user, principal = request.user, None
        if user.is_authenticated and user.is_active:
            principal = Principal(user.get_username(), operator(user))
        elif not below.startswith("api/"):
            return redirect_to_login(request.get_full_path())
        return respond(web(), request, below, {"tenure_principal": principal})

    vars(view).update(
        csrf_exempt=True,  # the panel has a guard of its own, and its forms know only that one
        login_required=False,  # a program must get a 401, and not a login page
        # On SQLite, the request's transaction would hold the lock that the panel waits for.
        _non_atomic_requests=set(connections),
    )
    routes = [re_path(r"^\Z", view, name="panel"), re_path(r"^(?P<below>[\s\S]+)\Z", view)]
    return include((routes, "tenure"))


async def _admitted(request: Any) -> Any:
    """Returns the request's user the first time, and `None` after that.

    So an event stream ends at its first recheck, and reconnects through Django's login.
    """
    return request.scope.pop("tenure_principal", None)
