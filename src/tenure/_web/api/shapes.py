"""The bodies of the API's requests and answers, for checking and for `/openapi.json`."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Annotated, Any, TypeVar, get_type_hints

from fastapi import Request
from pydantic import BaseModel, ConfigDict, Field, ValidationError, create_model

from tenure._api import run
from tenure._api.run_json import parse_before, parse_time
from tenure._model import reports, states
from tenure._model.replay import EFFECT_NAME_LIMIT
from tenure._runs.reading.filters import FilterOptions
from tenure._util.text import KEY_LIMIT, NAME_LIMIT
from tenure._web.problems import MEDIA_TYPE, invalid_fields
from tenure._web.request_context import read_body

PageSize = Annotated[int, Field(ge=1, le=1_000)]
Name = Annotated[str, Field(min_length=1, max_length=NAME_LIMIT)]
LongText = Annotated[str, Field(min_length=1, max_length=KEY_LIMIT)]


class Body(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True)


class Start(Body):
    args: dict[str, Any] = {}


class Cancel(Body):
    note: str | None = None
    force: bool = False


class Recover(Body):
    action: states.Action
    attempt: int | None = None
    note: str | None = None
    force: bool = False


class Resolve(Body):
    effect: Annotated[str, Field(min_length=1, max_length=EFFECT_NAME_LIMIT)]
    applied: bool
    result: Any = None


class Rerun(Body):
    resume: bool = False


class Signal(Body):
    value: Any = True


class Send(Body):
    value: Any


class SendByKey(Send):
    args: dict[str, Any] = {}


class ChildrenQuery(BaseModel):
    status: list[states.Status] = []
    before: Name | None = None
    limit: PageSize = 100


class RecordsQuery(BaseModel):
    after: Name | None = None
    limit: PageSize = 100


class SaveSchedule(Body):
    job: Name
    cron: LongText
    timezone: Name = "UTC"
    args: dict[str, Any] = {}
    owner: Name | None = None


class SchedulesQuery(BaseModel):
    job: Name | None = None
    owner: Name | None = None
    after: Name | None = None
    limit: PageSize = 100


class Filters(BaseModel):
    """`since` is an ISO 8601 time, and `before` is one too, or a run's id."""

    job: Name | None = None
    owner: Name | None = None
    key: LongText | None = None
    queue: Name | None = None
    reason: Name | None = None
    parent: Name | None = None
    was_rerun: bool | None = None
    since: Name | None = None
    before: Name | None = None

    def options(self, status: str | Sequence[str] | None, tags: list[str] | None) -> FilterOptions:
        return FilterOptions(
            job=self.job,
            status=status,
            owner=self.owner,
            key=self.key,
            tags=tags,
            queue=self.queue,
            reason=self.reason,
            parent=self.parent,
            was_rerun=self.was_rerun,
            since=None if self.since is None else parse_time(self.since, "since"),
            before=None if self.before is None else parse_before(self.before, "before"),
        )


class ListQuery(Filters):
    status: list[states.Status] = []
    tag: list[Name] = []
    limit: PageSize = 100


class BulkFilters(Filters, Body):
    status: states.Status | list[states.Status] | None = None
    tags: list[Name] | None = None


class Bulk(Body):
    """Beside `filters`, each action takes the options that it has for one run."""

    filters: BulkFilters
    action: states.Action | None = None
    note: str | None = None
    force: bool = False
    resume: bool = False


B = TypeVar("B", bound=Body)


async def parsed(request: Request, shape: type[B]) -> B:
    """Reads and checks the body. FastAPI would read any size of body before asking who sent it."""
    try:
        return shape.model_validate_json((await read_body(request)).strip() or b"{}")
    except ValidationError as error:
        raise invalid_fields(error.errors(include_input=False)) from None


def takes(shape: type[Body]) -> dict[str, Any]:
    """Describes a route's body for OpenAPI, since FastAPI does not see what `parsed` reads."""
    schema = shape.model_json_schema()
    schema = _inlined(schema, schema.pop("$defs", {}))
    content = {"application/json": {"schema": schema}}
    return {"requestBody": {"required": "required" in schema, "content": content}}


def _inlined(part: Any, definitions: dict[str, Any]) -> Any:
    """Replaces each `$ref` with its definition, which the OpenAPI document does not have."""
    if isinstance(part, list):
        return [_inlined(each, definitions) for each in part]
    if not isinstance(part, dict):
        return part
    if "$ref" in part:
        return _inlined(definitions[part["$ref"].rpartition("/")[2]], definitions)
    return {name: _inlined(each, definitions) for name, each in part.items()}


def gives(media_type: str) -> dict[int | str, dict[str, Any]]:
    """Describes, for OpenAPI, an answer that is not JSON."""
    return {200: {"content": {media_type: {"schema": {"type": "string"}}}}}


def _described(source: type, **changed: Any) -> Any:
    fields: dict[str, Any] = get_type_hints(source) | changed
    required: dict[str, Any] = {name: (kind, ...) for name, kind in fields.items()}
    return create_model(source.__name__, **required)


RUN = _described(run.Run, progress=_described(reports.Progress, eta=_described(reports.Eta) | None))

_PROBLEM = {
    "type": "object",
    "required": ["type", "title", "status", "code", "detail"],
    "properties": {
        "status": {"type": "integer"},
        **{name: {"type": "string"} for name in ("type", "title", "code", "detail")},
    },
}
PROBLEMS: dict[int | str, dict[str, Any]] = {
    "default": {"description": "A problem", "content": {MEDIA_TYPE: {"schema": _PROBLEM}}}
}
