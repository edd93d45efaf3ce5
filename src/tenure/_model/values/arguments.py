"""A job's arguments and its result: checked against its annotations, stored, and rebuilt.

Arguments are stored as the codec stores a dict, but with each parameter's note under its name.
"""

from __future__ import annotations

import contextlib
import inspect
import json
import marshal
import sys
import typing
from collections.abc import Callable, Mapping
from functools import cached_property
from typing import Annotated, Any

from tenure._model.values import codec
from tenure._model.values.stored_json import (
    ARGUMENTS_LIMIT,
    PLAIN,
    JsonForm,
    Unstorable,
    bounded,
    compact,
)
from tenure._util.clock import real_date_classes
from tenure._util.text import cleaned, digest
from tenure.errors import InvalidArguments


def signature_of(function: Callable[..., Any]) -> inspect.Signature:
    """Leaves unresolved an annotation that names something imported only for typing."""
    if sys.version_info >= (3, 14):
        from annotationlib import Format

        return inspect.signature(function, annotation_format=Format.FORWARDREF)
    return inspect.signature(function)


def resolve(annotation: Any, function: Callable[..., Any]) -> Any:
    """Resolves one annotation, so that the context's need not resolve. Raises `NameError`."""
    if annotation is inspect.Parameter.empty:
        return Any
    holder = type("Holder", (), {"__annotations__": {"value": annotation}})
    scope = getattr(inspect.unwrap(function), "__globals__", {})
    return typing.get_type_hints(holder, scope, scope, include_extras=True)["value"]


_Parameter = inspect.Parameter
_SPREAD = (_Parameter.VAR_POSITIONAL, _Parameter.VAR_KEYWORD)


class Arguments:
    """Checks, stores and rebuilds a job's arguments.

    Its methods pass the values as a dict by parameter name, without the defaults.
    """

    def __init__(self, function: Callable[..., Any], job: str) -> None:
        self._function = function
        self._job = job
        signature = signature_of(function)
        parameters = list(signature.parameters.values())
        if not parameters or parameters[0].kind > _Parameter.POSITIONAL_OR_KEYWORD:
            raise InvalidArguments(f"The first parameter of job {job} must be its context.")
        field = getattr(sys.modules.get("pydantic.fields"), "FieldInfo", ())
        self._fields = {p.name: p.default for p in parameters if isinstance(p.default, field)}
        """The parameters whose default is pydantic's `Field(…)`."""
        self._signature = signature.replace(parameters=parameters[1:])
        self.parameters = self._signature.parameters
        by_name = (_Parameter.POSITIONAL_OR_KEYWORD, _Parameter.KEYWORD_ONLY)
        self._all_named = all(parameter.kind in by_name for parameter in parameters[1:])
        self._positional = [each.name for each in parameters[1:] if each.kind is by_name[0]]

    def check(self, args: tuple[Any, ...], kwargs: Mapping[str, Any]) -> tuple[dict[str, Any], str]:
        """The values as the job will get them, and their stored text."""
        if not isinstance(kwargs, (dict, Mapping)):
            raise self._error(f"expected a dict of keywords, not a {type(kwargs).__name__}")
        if args and not kwargs and len(args) <= len(self._positional) and self._all_named:
            kwargs = dict(zip(self._positional, args, strict=False))
        elif args or not self._all_named:
            try:
                kwargs = self._signature.bind(*args, **kwargs).arguments
            except TypeError as error:
                raise self._error(str(error)) from None
        form = self._form
        try:
            values = form.adapter.validator.validate_python(kwargs)
        except ValueError as error:
            raise self._error(codec.problems(error)) from None
        try:
            sent = marshal.dumps(values, 2)  # As `identical` does. Only built-in types pass.
            text, binary = form.write(values, ARGUMENTS_LIMIT)
            if not binary and marshal.dumps(rebuilt := form.read(text), 2) == sent:
                return rebuilt, text
        except ValueError:
            pass  # `_dump` can store more, and its errors name the parameter.
        text = self._dump(values)
        # Rebuilding them now means that an accepted run can always begin.
        return self.load(text), text

    def _dump(self, values: dict[str, Any]) -> str:
        entries, notes, subject = [], {}, ""
        try:
            for name, value in values.items():
                subject = f"`{name}`"
                plain, notes[name] = codec.split(value, self._forms[name], ARGUMENTS_LIMIT, True)
                entries.append(f"{compact(name)}:{plain}")
            subject = "the set of arguments"
            text = bounded(f"{{{','.join(entries)}}}", ARGUMENTS_LIMIT)
            if not any(notes.values()):
                # Leave out the notes only if the arguments can be read as one dict. There, a
                # dataclass refuses a field that its `__init__` lacks, as with `init=False`.
                with contextlib.suppress(ValueError):
                    self._form.read(text)
                    return text
            return codec.joined(text, notes)
        except Unstorable as error:
            raise self._error(f"{subject} {error}") from None

    def load(self, text: str) -> dict[str, Any]:
        """Raises `InvalidArguments`. If a class is missing, its cause is `Unreadable`."""
        form, (plain, notes) = self._form, codec.halves(text) if "\t" in text else (text, {})
        values: dict[str, Any] = json.loads(plain) if notes else {}
        if not notes or not self._required <= values.keys() <= self.parameters.keys():
            try:
                return dict(form.read(plain))
            except ValueError as error:
                raise self._error(codec.problems(error)) from None
        for name, value in values.items():
            try:
                values[name] = codec.rebuild(compact(value), notes.get(name, {}), self._forms[name])
            except codec.Unreadable as error:
                raise self._error(f"`{name}` {error}") from error
        return values

    def digest(self, text: str) -> str:
        """A digest that is the same in every process for equal arguments, types included."""
        try:
            return codec.digest(self.load(text))
        except Unstorable:  # Only its annotation knows how to write some class in them.
            return digest(text)

    def untyped(self, text: str) -> dict[str, Any]:
        """The plain JSON of each argument whose type comes from a note, and not an annotation."""
        plain, notes = codec.halves(text)
        return {
            name: value
            for name, value in json.loads(plain).items()
            if (note := notes.get(name, {})).get("plain")
            and (self._forms[name].annotation in (Any, object) or "kind" not in note)
        }

    def unknown_names(self, text: str) -> list[str]:
        """The stored arguments for which this version of the job has no parameter."""
        return [name for name in json.loads(codec.plain_json(text)) if name not in self.parameters]

    def with_defaults(self, values: dict[str, Any]) -> dict[str, Any]:
        bound = inspect.BoundArguments(self._signature, dict(values))
        for name in self._fields.keys() - values.keys():
            bound.arguments[name] = self.default_of(name)
        bound.apply_defaults()
        return bound.arguments

    def spread(self, values: dict[str, Any]) -> tuple[tuple[Any, ...], dict[str, Any]]:
        if self._all_named and not self._fields:
            return (), values
        bound = inspect.BoundArguments(self._signature, self.with_defaults(values))
        return bound.args, bound.kwargs

    def type_of(self, name: str) -> Any:
        _ = self._form  # It raises if an annotation does not describe JSON.
        return self._forms[name].annotation

    def default_of(self, name: str) -> Any:
        """The parameter's default, or `Parameter.empty` if it has none."""
        if (field := self._fields.get(name)) is None:
            return self.parameters[name].default
        required = field.is_required()
        return _Parameter.empty if required else field.get_default(call_default_factory=True)

    def from_text(self, name: str, text: str) -> Any:
        """A command line's value: text where the parameter takes that, and otherwise JSON."""
        annotation = self.annotation_of(name) if name in self.parameters else Any
        with contextlib.suppress(ValueError):
            if annotation is not Any:
                return JsonForm(annotation).adapter.validate_python(text)
        try:
            return json.loads(text)
        except (ValueError, RecursionError):
            return text

    @cached_property
    @real_date_classes()
    def _form(self) -> JsonForm:
        """The form of all the arguments together, as one dict."""
        from pydantic import ConfigDict, with_config
        from typing_extensions import TypedDict

        try:
            fields = {name: form.annotation for name, form in self._forms.items()}
            for name in fields.keys() - self._required:
                fields[name] = typing.NotRequired[fields[name]]
            shape = TypedDict("Arguments", fields)  # type: ignore[misc]
            config = ConfigDict(extra="forbid", ser_json_inf_nan="constants")
            form = JsonForm(with_config(config)(shape))
            len(form.adapter.core_schema)  # raises if a class in it names something undefined
            return form
        except (NameError, TypeError, RuntimeError) as error:
            cause = str(error).partition(". ")[0]
            raise self._error(f"its annotations do not describe JSON ({cause})") from None

    @cached_property
    def _forms(self) -> dict[str, JsonForm]:
        """What each parameter holds: for `*args` a tuple, and for `**kwargs` a dict."""
        found = {}
        for name, parameter in self.parameters.items():
            annotation = self.annotation_of(name)
            if parameter.kind is _Parameter.VAR_POSITIONAL:
                annotation = tuple[annotation, ...]  # type: ignore[valid-type]
            elif parameter.kind is _Parameter.VAR_KEYWORD:
                annotation = dict[str, annotation]  # type: ignore[valid-type]
            found[name] = JsonForm(annotation)
        return found

    @cached_property
    def _required(self) -> set[str]:
        named = (name for name, each in self.parameters.items() if each.kind not in _SPREAD)
        return {name for name in named if self.default_of(name) is _Parameter.empty}

    def annotation_of(self, name: str) -> Any:
        from pydantic import Field

        try:
            annotation = resolve(self.parameters[name].annotation, self._function)
        except (NameError, AttributeError) as error:
            raise self._error(
                f"the annotation of `{name}` cannot be resolved ({error}). Tenure reads it when "
                "the program runs, so import it at the top of the module, outside TYPE_CHECKING"
            ) from None
        if (field := self._fields.get(name)) is None:
            return annotation
        # Without its default, which would be stored as if the caller had given it.
        described = Field(description=field.description, discriminator=field.discriminator)
        return Annotated[annotation, *field.metadata, described]

    def _error(self, problem: str) -> InvalidArguments:
        return InvalidArguments(cleaned(f"Bad arguments for {self._job}: {problem}.", 1000))


class Results:
    """A job's result is converted by its return annotation, if pydantic knows that."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self._function = function

    def dump(self, value: Any) -> str:
        """Raises `Unstorable`. The job has done its work, so a result that does not fit is kept."""
        if self._form is not PLAIN:
            with contextlib.suppress(Exception):  # An application's validator may raise anything.
                value = self._form.adapter.validator.validate_python(value)
        return codec.dump(value, form=self._form)

    def load(self, stored: str) -> Any:
        """Raises `Unreadable`. If the result no longer fits its annotation, that is ignored."""
        try:
            return codec.rebuild(*codec.halves(stored), self._form)
        except Exception as error:
            if type(error) is codec.Unreadable:
                raise
            return codec.load(stored)

    @cached_property
    def _form(self) -> JsonForm:
        # An annotation that cannot be resolved, or that pydantic does not know, says nothing.
        with contextlib.suppress(Exception):
            form = JsonForm(resolve(signature_of(self._function).return_annotation, self._function))
            if form.annotation is not Any and form.serializer:
                return form
        return PLAIN
