import enum
from datetime import date
from decimal import Decimal

import pydantic

import tenure
from tests.support.harness import app, signal_test


class Line(pydantic.BaseModel):
    sku: str
    price: Decimal


class Colour(enum.Enum):
    RED = "red"


@app.job(key="{shop}:{day}:{kind}", queue="imports", aliases="load", keep=tenure.Keep(status=99))
def import_day(ctx, shop: int, day: date, kind: str = "full", token: str = "s3cret") -> list:
    return [shop, day, kind, token]


@app.job
async def price(ctx, lines: list[Line], note=None) -> list:
    return [sum(line.price for line in lines), note]


@app.job(key=lambda shop: f"shop:{shop}")
def by_function(ctx, shop: int): ...


@app.job(key="{colour}")
def by_enum(ctx, colour: Colour): ...


@price.on_finish
def tell(run):
    signal_test("finished", run.job)
