"""A job's result: stored as JSON, and rebuilt by the job's return annotation.

On its way to the store, which keeps the two apart, a correction follows the JSON after a tab.
"""

from __future__ import annotations

import json
from collections.abc import Callable
from functools import cached_property
from typing import TYPE_CHECKING, Any

from tenure._client.annotations import resolve, signature_of
from tenure._util import stored_json

if TYPE_CHECKING:
    from pydantic import TypeAdapter


class Results:
    def __init__(self, function: Callable[..., Any], job: str) -> None:
        self._function = function
        self._job = job
        self._reported: set[str] = set()

    def dump(self, value: Any) -> str:
        """Raises `Unstorable`. The job has done its work, so what merely changes is only logged."""
        from tenure._client.corrections import Comparison, identical

        text = stored_json.dump(value)
        try:
            rebuilt = self._validate(text)
            if identical(value, rebuilt):
                return text
            comparison = Comparison()
            checked = self._adapter.validate_python(value)
            comparison.note_narrowing(value, checked, "result")
            correction = comparison.correct(checked, rebuilt, [self._annotation], "result")
            if correction:
                text += "\t" + stored_json.sized(correction, stored_json.RESULT_LIMIT)
        except Exception as error:
            self._report_misfit(error)
        else:
            for difference in comparison.differences:
                self._report(str(difference))
        return text

    def load(self, stored: str) -> Any:
        """The result as the return annotation describes it, or else as plain JSON."""
        text, _, correction = stored.partition("\t")
        try:
            value = self._validate(text)
            if correction:
                from tenure._client.corrections import apply

                return apply(json.loads(correction), value, [self._annotation])
        except Exception as error:  # an application's validator may raise anything
            self._report_misfit(error)
            return json.loads(text)
        return value

    def _validate(self, text: str) -> Any:
        if "\\ud" in text:  # pydantic's own parser refuses a lone surrogate
            return self._adapter.validate_python(json.loads(text), strict=False)
        return self._adapter.validate_json(text)

    @cached_property
    def _annotation(self) -> Any:
        return resolve(signature_of(self._function).return_annotation, self._function)

    @cached_property
    def _adapter(self) -> TypeAdapter[Any]:
        from pydantic import TypeAdapter

        return TypeAdapter(self._annotation)

    def _report_misfit(self, error: Exception) -> None:
        # The error's text may quote the result.
        cause = error if isinstance(error, NameError) else type(error).__name__
        self._report(f"`result` cannot be rebuilt by the return annotation ({cause})")

    def _report(self, problem: str) -> None:
        """Once for each problem, in each process."""
        from tenure._util.logs import log

        if problem not in self._reported and len(self._reported) < 20:
            self._reported.add(problem)
            log.warning("In job %s, %s.", self._job, problem)
