"""Jobs that end up in every state that the panel shows."""

import enum
from datetime import date, datetime, timedelta
from decimal import Decimal
from typing import Annotated, Literal

from pydantic import BaseModel, Field

import tenure
from tests.support.harness import HERE, app, signal_test, wait_for_test


@app.job
def sync(ctx, shop: int):
    """Fetches one shop's stock from its supplier."""
    signal_test("synced", shop)
    if not (HERE / "mended").exists():
        if shop >= 100:
            raise KeyError("price")
        raise ConnectionError("https://ana:hunter22@supplier.example/ refused the connection")


@app.job
def charge(ctx):
    return ctx.effect("pay", lambda key: 1 / 0)


@app.job(on_interrupt="resume")
def publish(ctx, name: str = "approved"):
    return ctx.wait_for(name)


@app.job(on_interrupt="resume")
def remind(ctx):
    ctx.wait_until("first", timedelta(days=1))
    ctx.wait_until("second", timedelta(days=1))


@app.job(on_interrupt="resume")
def refresh(ctx):
    for shop in (1, 2):
        ctx.start(f"shop {shop}", sync, shop)
    ctx.call("publish", publish)


PAYING = ["charge"]
"""The name of an effect, which a test changes as a deploy would."""


@app.job(on_interrupt="resume")
def checkout(ctx):
    ctx.step("basket", lambda: [{"sku": f"tea-{n}", "price": Decimal("4.90")} for n in range(9)])
    ctx.effect(PAYING[0], lambda key: {"id": "ch_7"})
    ctx.wait_for("packed")


@app.job
def backup(ctx):
    with app.lock("nightly"):
        signal_test("locked")
        wait_for_test("backed up")


class Speed(enum.Enum):
    SLOW = "slow"
    FAST = "fast"


class Address(BaseModel):
    city: str
    floor: int = Field(0, ge=0, description="0 is the ground floor.")


@app.job
def ship(
    ctx: tenure.Context,
    parcels: Annotated[int, Field(ge=1, le=99, description="How many parcels there are.")],
    day: date,
    to: Address,
    speed: Speed = Speed.SLOW,
    insured: bool = True,
    value: Decimal | None = Decimal("9.90"),
    label: str = "Fragile",
    extras: set[Literal["gift wrap", "cooling"]] = frozenset(),
    weights: list[float] | None = None,
    pickup: datetime | None = None,
):
    """Books a delivery with the carrier."""
