from django.db import connection, connections
from django.db.models import F, Value
from django.db.models.functions import Concat
from lab.signals import signal_test, wait_for_test
from shop.models import Product

from tenure.django import app, atomic


@app.job(retries=2, backoff=0)
def ask_the_warehouse(ctx):
    with atomic(ctx):
        Product.objects.create(sku=f"attempt-{ctx.attempt}")
        if ctx.attempt < 3:
            connections["warehouse"].ensure_connection()


@app.job(on_interrupt="resume")
def rename(ctx):
    with atomic(ctx), connection.cursor() as cursor:
        Product.objects.update(name=Concat(F("name"), Value(str(ctx.attempt))))
        if ctx.attempt == 1:
            cursor.execute("SELECT session_user, current_user")
            signal_test("inside", " ".join(cursor.fetchone()))
            wait_for_test("never")


@app.job
def count_pooled(ctx):
    connection.pool.open(wait=True)
    return Product.objects.count()


@app.job
async def ask_for_the_role(ctx):
    async with ctx.transaction() as db:
        return (await db.exec_driver_sql("SELECT current_user::text")).scalar()
