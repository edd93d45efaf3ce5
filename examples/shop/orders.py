"""An order that reserves, charges and ships, and takes back what it did if it cannot finish.

tenure -A orders.py start fulfil_order order=1 sku=SUP-0000007 url=http://127.0.0.1:8001
"""

from datetime import timedelta

import products
import sqlalchemy as sa
from app import app

import tenure


@app.job(key="order:{order}", on_interrupt="resume", retries=3)
def fulfil_order(ctx: tenure.Context, order: int, sku: str, url: str) -> dict[str, int]:
    """Sells one of a product. The supplier takes the payment, and reports it to a webhook."""
    table = products.table
    product = table.c.sku == sku

    def reserve(db: sa.Connection) -> str:
        on_sale = product & (table.c.stock > 0) & table.c.price.is_not(None)
        if not db.execute(table.update().where(on_sale).values(stock=table.c.stock - 1)).rowcount:
            raise tenure.Failure(f"{sku} is not in stock.")
        return str(db.scalar(sa.select(table.c.price).where(product)))

    def release(db: sa.Connection, price: str) -> None:
        db.execute(table.update().where(product).values(stock=table.c.stock + 1))

    def post(what: str, key: str, **details: object) -> int:
        headers, body = {"Idempotency-Key": key}, {"order": order, **details}
        response = ctx.http.post(f"{url}/{what}", json=body, headers=headers)
        return response.raise_for_status().json()["number"]

    def look_up(key: str) -> int:
        """After a cancel, this tells whether an unanswered call needs its undo."""
        response = ctx.http.get(f"{url}/ledger/{key}")
        if response.status_code == 404:
            raise tenure.NotApplied
        return response.raise_for_status().json()["number"]

    products.create_table(app.engine)
    price = ctx.once("reserve", reserve, undo=release)
    charge = ctx.effect(
        "charge",
        lambda key: post("charges", key, amount=price),
        undo=lambda key, number: post("refunds", key, charge=number),
        verify=look_up,
        idempotent=True,
    )
    # Named after the charge, so that late news of an earlier run's charge cannot pay for this one.
    if not ctx.wait_for(f"payment:{charge}", timeout=timedelta(days=1), type=bool):
        raise tenure.Failure("The payment was declined.")
    shipment = ctx.effect(
        "ship",
        lambda key: post("shipments", key, sku=sku),
        undo=lambda key, number: post("recalls", key, shipment=number),
        verify=look_up,
        idempotent=True,
    )
    return {"charge": charge, "shipment": shipment}


def report_payment(order: int, charge: int, paid: bool) -> bool:
    """Passes the news to the order's latest run. Returns false if that can no longer use it."""
    for run in app.runs(key=f"order:{order}", limit=1):
        try:
            return run.signal(f"payment:{charge}", paid, by="supplier").ending is None
        except tenure.InvalidTransition:
            break
    return False
