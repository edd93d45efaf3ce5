"""A form that was refused is shown again on its own page, with what was typed and what is wrong."""

from __future__ import annotations

from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass, field

from fastapi import Request, Response
from starlette.datastructures import ImmutableMultiDict

from tenure._web.problems import Problem, problem_of
from tenure.errors import TenureError

FormValues = ImmutableMultiDict[str, str]

_WORTH_ANOTHER_TRY = (409, 422, 429, 503)


class WrongFields(Problem):
    """`errors` says, for each field by its name, what to type there."""

    def __init__(self, errors: Mapping[str, str]) -> None:
        fields = "the marked field" if len(errors) == 1 else f"the {len(errors)} marked fields"
        super().__init__(422, "invalid", f"Nothing was done. Correct {fields}.")
        self.errors = errors


@dataclass
class Refusal:
    """Without a `problem`, nothing was refused, and a form shows just the `values`."""

    problem: Problem | None = None
    values: FormValues = field(default_factory=FormValues)
    shown: bool = False
    """Whether the page has drawn the form. A run that has moved on may no longer offer it."""

    @property
    def errors(self) -> Mapping[str, str]:
        return self.problem.errors if isinstance(self.problem, WrongFields) else {}

    def of(self, form: str) -> Refusal:
        """For one of a page's several forms, each of which sends its name as `form`."""
        if self.values.get("form") != form:
            return Refusal()
        self.shown = True
        return self


def refusal_in(request: Request) -> Refusal:
    return getattr(request.state, "tenure_refusal", None) or Refusal()


async def or_again(
    request: Request,
    values: FormValues,
    action: Awaitable[Response],
    form_page: Callable[[], Awaitable[Response]],
) -> Response:
    """The answer of `action` or, if that is refused, the page that has the form."""
    try:
        return await action
    except (Problem, TenureError) as error:
        if (problem := problem_of(error)).status not in _WORTH_ANOTHER_TRY:
            raise
    request.state.tenure_refusal = Refusal(problem, values)
    return await form_page()


def keep_typed(request: Request, values: FormValues) -> None:
    """Has the page show what was typed, though nothing was refused."""
    request.state.tenure_refusal = Refusal(None, values)
