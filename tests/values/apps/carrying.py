"""Jobs that hand back what they were given."""

from tests.support.harness import app
from tests.values.shapes import Charge, Patch, Price, Refund


@app.job
def settle(ctx, x: Charge | Refund) -> Charge | Refund:
    return x


@app.job
def update(ctx, patch: Patch, price: Price | None = None) -> dict:
    return {"set": patch.model_dump(exclude_unset=True), "cents": price and price.cents}


def start_update():
    return update.start(Patch(name="A")).id


def start_refund():
    return settle.using(request_id="refund").start(Refund(7)).id
