"""Errors as HTTP gives them (RFC 9457)."""

from __future__ import annotations

import json
from collections.abc import Mapping, Sequence
from http import HTTPStatus
from typing import Any

from fastapi import Response
from fastapi.exceptions import RequestValidationError
from starlette.exceptions import HTTPException

from tenure import errors
from tenure._features.monitoring.overview import is_wrong_schema
from tenure._util.logs import warn_sparingly
from tenure._util.text import cleaned

MEDIA_TYPE = "application/problem+json"

_PLAIN: dict[type[Exception], tuple[int, str]] = {
    errors.InvalidArguments: (422, "invalid"),
    errors.NotFound: (404, "not_found"),
    errors.InvalidTransition: (409, "invalid_transition"),
    errors.QueueFull: (429, "queue_full"),
    errors.Busy: (503, "busy"),
}


class Problem(Exception):
    def __init__(
        self,
        status: int,
        code: str,
        detail: str,
        *,
        headers: Mapping[str, str] | None = None,
        **members: Any,
    ) -> None:
        super().__init__(detail)
        self.status, self.code, self.detail, self.members = status, code, detail, members
        self.title = HTTPStatus(status).phrase
        self.headers = ({"Retry-After": "5"} if status in (429, 503) else {}) | dict(headers or {})

    def response(self) -> Response:
        body = {"type": "about:blank", "title": self.title, "status": self.status}
        body |= {"code": self.code, "detail": self.detail, **self.members}
        return Response(json.dumps(body), self.status, self.headers, MEDIA_TYPE)


def invalid_fields(found: Sequence[Any]) -> Problem:
    """A problem from pydantic's errors. It leaves out the values, which may be private or huge."""
    parts = (f"{'.'.join(map(str, e['loc'])) or 'The body'}: {e['msg']}" for e in found[:5])
    return Problem(422, "invalid", cleaned("; ".join(parts), 1000) + ".")


def problem_of(error: Exception) -> Problem:
    if isinstance(error, Problem):
        return error
    if isinstance(error, RequestValidationError):
        return invalid_fields(error.errors())
    if isinstance(error, HTTPException):
        code = HTTPStatus(error.status_code).name.lower()
        return Problem(error.status_code, code, str(error.detail), headers=error.headers)
    if isinstance(error, errors.NoResult):
        status, code = (410, "expired") if error.expired else (409, "no_result")
        return Problem(status, code, str(error))
    for kind, (status, code) in _PLAIN.items():
        if isinstance(error, kind):
            return Problem(status, code, str(error))
    if is_wrong_schema(error):
        return Problem(503, "unavailable", str(error))
    if isinstance(error, errors.Unconfirmed):
        return Problem(503, "unconfirmed", str(error), run_id=error.run_id)
    if isinstance(error, errors.NotAccepted | errors.DatabaseUnavailable):
        # The driver's words name hosts and accounts, so they go only to the log.
        warn_sparingly("A request failed. %s", error)
        if isinstance(error, errors.NotAccepted):
            return Problem(503, "not_accepted", "The run was not recorded. Try again later.")
        return Problem(503, "unavailable", "The database is unavailable. Try again later.")
    return Problem(500, "internal", "Something went wrong. The server's log has the cause.")
