"""Values as ASCII JSON text, which every database returns unchanged."""

from __future__ import annotations

import functools
import gc
import json
from typing import TYPE_CHECKING, Any

from tenure._util.clock import real_date_classes
from tenure._util.value_parts import from_data_urls, with_data_urls

if TYPE_CHECKING:
    from pydantic import TypeAdapter
    from pydantic_core import SchemaSerializer

ARGUMENTS_LIMIT = 1_000_000
RESULT_LIMIT = 8_000_000
DEPTH_LIMIT = 100
_TOO_DEEP = f"is circular, or nested more than {DEPTH_LIMIT} levels deep"

compact = json.JSONEncoder(separators=(",", ":"), allow_nan=False).encode


class Unstorable(ValueError):
    """A value cannot be stored.

    The text completes a sentence that begins "The value", and never quotes the value.
    """


class JsonForm:
    """How an annotation's serializers write a value as JSON, and its validators read it."""

    def __init__(self, annotation: Any) -> None:
        self.annotation = annotation

    @functools.cached_property
    @real_date_classes()
    def adapter(self) -> TypeAdapter[Any]:
        from pydantic import TypeAdapter

        return TypeAdapter(self.annotation)

    @functools.cached_property
    def serializer(self) -> SchemaSerializer:
        from pydantic_core import SchemaSerializer

        schema: Any = {"type": "any"} if self.annotation is Any else self.adapter.core_schema
        # The adapter's own serializer would turn NaN into null wherever the annotation is `Any`.
        return SchemaSerializer(schema, {"ser_json_inf_nan": "constants"})

    @functools.cached_property
    def _checker(self) -> SchemaSerializer:
        from pydantic_core import SchemaSerializer, core_schema

        # Only inside a union does a serializer look at an object's class.
        choices: Any = [self.adapter.core_schema, core_schema.none_schema()]
        return SchemaSerializer(core_schema.union_schema(choices))

    def fits(self, value: Any) -> bool:
        """Whether the value has the annotation's type. No validator runs, as it could alter it."""
        try:
            if self.annotation is not Any:
                self._checker.to_python(value, warnings="error")
        except Exception:
            return False
        return True

    def write(
        self, value: Any, limit: int = RESULT_LIMIT, round_trip: bool = True, by_alias: bool = True
    ) -> tuple[str, bool]:
        """The JSON, and whether it has data URLs in the place of bytes that are not UTF-8."""
        how: dict[str, Any] = {"by_alias": by_alias, "round_trip": round_trip, "warnings": False}
        try:
            try:
                text = self.serializer.to_json(value, **how).decode()
            except ValueError:  # The slower way can write any bytes, and names other causes.
                textual = with_data_urls(value)
                jsonable = self.serializer.to_python(textual, mode="json", fallback=refuse, **how)
                return bounded(sized(jsonable, limit), limit), textual is not value
            if not text.isascii() or "NaN" in text or "Infinity" in text:
                text = sized(parsed(text), limit)
            return bounded(text, limit), False
        except Unstorable:
            raise
        except (ValueError, TypeError, RecursionError) as error:
            text = str(error)
            if isinstance(error, RecursionError) or "Circular" in text or "depth" in text:
                raise Unstorable(_TOO_DEEP) from None
            raise Unstorable("holds a value or a key that JSON cannot store") from None

    def read(self, text: str, binary: bool = False) -> Any:
        if not (binary or "\\ud" in text or self.annotation is Any):
            return self.adapter.validator.validate_json(text)
        value = from_data_urls(parsed(text)) if binary else parsed(text)
        if self.annotation is Any:
            return value
        return self.adapter.validator.validate_python(value, strict=False)


form_of = functools.lru_cache(maxsize=1000)(JsonForm)
PLAIN = JsonForm(Any)


def parsed(text: str) -> Any:
    import pydantic_core

    try:
        # pydantic's parser is the quicker, but refuses a lone surrogate, as in a file's name.
        return json.loads(text) if "\\ud" in text else pydantic_core.from_json(text)
    except ValueError as error:
        deep = "recursion" in str(error)
        raise Unstorable(_TOO_DEEP if deep else "holds a number too long for JSON") from None


def refuse(value: object) -> Any:
    advice = "convert it to a dict, a list or another type that can be stored"
    raise Unstorable(f"holds a {type(value).__name__}, which JSON cannot store; {advice}")


def sized(jsonable: Any, limit: int) -> str:
    try:
        text = compact(jsonable)
    except ValueError:
        raise Unstorable("holds NaN, infinity or a number too long for JSON") from None
    return text if len(text) <= limit else bounded(text, limit)


def bounded(text: str, limit: int) -> str:
    if len(text) > limit:
        raise Unstorable(f"takes {len(text):,} bytes as JSON; the limit is {limit:,}")
    if len(text) > 2 * DEPTH_LIMIT and text.count("[") + text.count("{") > DEPTH_LIMIT:
        level = [parsed(text)]
        for _ in range(DEPTH_LIMIT + 1):
            if not (level := gc.get_referents(*level)):  # the items of its lists and dicts
                return text
        raise Unstorable(_TOO_DEEP)
    return text
