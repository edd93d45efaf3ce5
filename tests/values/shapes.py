"""Types that applications pass to jobs and get back from them."""

import enum
import uuid
from dataclasses import dataclass, field
from datetime import date
from decimal import Decimal
from typing import Annotated, Any, Generic, NamedTuple, TypeVar

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    PlainSerializer,
    computed_field,
    field_validator,
)
from typing_extensions import TypedDict


@dataclass(frozen=True)
class Charge:
    order: int


@dataclass(frozen=True)
class Refund:
    order: int


@dataclass(frozen=True)
class PartialRefund(Refund):
    share: float


class Patch(BaseModel):
    name: str | None = None
    email: str | None = None


class Price(BaseModel):
    cents: int

    @field_validator("cents")
    @classmethod
    def from_euros(cls, euros):
        return euros * 100


class Aliased(BaseModel):
    model_config = ConfigDict(extra="allow")
    shop_id: int = Field(alias="shopId")
    token: uuid.UUID = Field(default_factory=uuid.uuid4)


class Order(BaseModel):
    model_config = ConfigDict(frozen=True)
    price: Price
    patch: Patch = Patch()
    settled: list[Charge | Refund] = []
    notes: dict[str, Any] = {}


class SpecialPatch(Patch):
    urgent: bool = False


class Colour(enum.StrEnum):
    RED = "red"


class Level(enum.IntEnum):
    HIGH = 1


class Pair(NamedTuple):
    left: Charge | Refund
    right: date | str


class Line(TypedDict):
    amount: Decimal | str
    kind: Charge | Refund


@dataclass
class Document:
    content: bytes
    pages: int = field(init=False, default=0)
    title: str = field(init=False, default="")


def document(content):
    made = Document(content)
    made.pages, made.title = 3, "Invoice"
    return made


@dataclass
class Loose:
    """Its field holds what its annotation does not allow."""

    count: int


class Scan(BaseModel):
    content: Annotated[bytes, Field(max_length=12)]


class Renamed(BaseModel):
    model_config = ConfigDict(extra="forbid")
    shop_id: int = Field(serialization_alias="shopId")

    @computed_field
    def twice(self) -> int:
        return 2 * self.shop_id


T = TypeVar("T")


class Page(BaseModel, Generic[T]):
    items: list[T]


class Holiday(enum.Enum):
    NEW_YEAR = (1, 1)


class Html(str):
    pass


def seal(text):
    return "sealed:" + text[::-1]


def unseal(text):
    return text.removeprefix("sealed:")[::-1] if text.startswith("sealed:") else text


PDF = b"%PDF-1.7\xe2\xe3\x00"
Sealed = Annotated[str, PlainSerializer(seal), BeforeValidator(unseal)]
Doubled = Annotated[int, AfterValidator(lambda number: number * 2)]
