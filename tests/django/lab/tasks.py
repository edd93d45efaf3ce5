import asyncio
import contextlib
import os
import signal
import sys

from asgiref.sync import sync_to_async
from django.db import IntegrityError, connection, transaction
from django.db.backends.signals import connection_created
from django.dispatch import receiver
from django.tasks import task
from django.tasks.signals import task_enqueued, task_finished, task_started
from shop.models import Product
from shop.tasks import count_products

import tenure
from lab.signals import signal_test, signals, wait_for_test
from tenure.django import app, atomic


class OutOfStock(Exception):
    pass


@receiver([task_enqueued, task_started, task_finished])
def record(sender, signal, task_result, **kwargs):
    error = sys.exc_info()[0]
    seen = [sender.__name__, task_result.status, *([error.__name__] if error else [])]
    signal_test(f"signals-{task_result.id}", " ".join(seen))


@receiver(connection_created)
def hold_inserts(connection, **kwargs):
    """The first worker to insert a product named in HOLD_AT waits, with the transaction open."""

    def hold(execute, sql, params, many, context):
        outcome = execute(sql, params, many, context)
        for sku in os.environ["HOLD_AT"].split():
            if sql.startswith("INSERT") and sku in str(params) and not signals(sku):
                signal_test(sku, os.getpid())
                wait_for_test("go")
        return outcome

    if "HOLD_AT" in os.environ and not connection.execute_wrappers:
        connection.execute_wrappers.append(hold)


@task
def echo(*args, **kwargs):
    return {"args": args, "kwargs": kwargs}


@task(takes_context=True)
async def add_later(context, sku):
    await asyncio.sleep(0)
    await Product.objects.acreate(sku=sku)
    return [context.task_result.id, context.attempt, context.task_result.status]


@task
def fail():
    raise OutOfStock("first line\nValueError: second line, password=hunter22")


@task
def unstorable():
    return object()


@task(backend="mail", queue_name="mail", takes_context=True)
def flaky(context):
    if context.attempt == 1:
        raise KeyError("once")
    return [error.exception_class_path for error in context.task_result.errors]


@task
def die():
    os.kill(os.getpid(), signal.SIGKILL)


@task
def note(text):
    signal_test("notes", text)


@task
def session():
    function = "pg_backend_pid" if connection.vendor == "postgresql" else "CONNECTION_ID"
    with connection.cursor() as cursor:
        cursor.execute(f"SELECT {function}()")
        return cursor.fetchone()[0]


@app.job(key="{name}")
def keyed(ctx, name: str):
    return name


@app.job
def export(ctx):
    with ctx.file("big.bin") as file:
        file.write(bytes(range(256)) * 4096)


@app.job
def nested(ctx):
    called = []

    def after_commit():
        called.append(ctx.step(f"after {len(called)}", lambda: ctx.counts["kept"]))

    for batch in ctx.batches("all", ["a", "b"], size=1):
        (name,) = batch.items
        with atomic(batch):
            kept = Product.objects.create(sku=f"nested-{name}")
            batch.count(kept=1)
            transaction.on_commit(after_commit)
            with contextlib.suppress(IntegrityError), transaction.atomic():
                Product.objects.create(sku="nested-undone")
                transaction.on_commit(lambda: called.append("undone"))
                note.enqueue("undone")
                Product.objects.create(pk=kept.pk)
            note.enqueue(f"nested-{name}")
    return called


@app.job
def misuse(ctx, how: str):
    outer = transaction.atomic() if how == "inside" else contextlib.nullcontext()
    with outer, atomic(ctx):
        made = Product.objects.create(sku=f"misuse-{how}")
        transaction.on_commit(lambda: signal_test("misuse-committed"))
        if how == "swallow":
            with contextlib.suppress(IntegrityError):
                Product.objects.create(pk=made.pk)
        elif how == "rollback":
            transaction.set_rollback(True)
        elif how == "commit":
            connection.cursor().execute("COMMIT")
        elif how == "twice":
            with atomic(ctx):
                pass
        elif how == "step":
            ctx.step("inside", list)
        elif how == "raise":
            count_products.enqueue(prefix="misuse")
            raise tenure.Failure("No.")


@app.job(budget=1, grace=30)
def endless_query(ctx):
    queries = {
        "sqlite": "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n) "
        "SELECT count(*) FROM n",
        "postgresql": "SELECT pg_sleep(600)",
        "mysql": "SELECT SLEEP(600)",
    }
    with atomic(ctx):
        Product.objects.create(sku="endless")
        connection.cursor().execute(queries[connection.vendor])


@app.job
def copy_while_reading(ctx):
    rows = Product.objects.filter(sku="source").values_list("pk", flat=True).order_by("pk")
    for batch in ctx.batches("copy", rows.iterator(chunk_size=1), size=1):
        ctx.step(f"write elsewhere {batch.items}", list)
        with atomic(batch):
            Product.objects.create(sku="copy")


@app.job
def reports_meanwhile(ctx):
    """Another connection changes the run's row after this transaction's first read."""
    with atomic(ctx):
        Product.objects.count()
        ctx.progress(7)
        while app.get(ctx.run_id).progress.done != 7:
            ctx.sleep(0.05)
        Product.objects.create(sku="meanwhile")
    for batch in ctx.batches("one", [1]):
        with atomic(batch):
            Product.objects.count()
            ctx.progress(1, 5)
            while app.get(ctx.run_id).progress.total != 5:
                ctx.sleep(0.05)


@app.job(on_interrupt="resume")
def loses_its_connection(ctx, when: str):
    for batch in ctx.batches("one", [1]):
        if when == "before":
            end_session(session.call())
        with atomic(batch):
            Product.objects.create(sku=f"cut-{when}")
            if when == "during" and not signals("cut"):
                signal_test("cut")
                end_session(session.call())
                Product.objects.count()


@app.job
async def async_import(ctx, on_the_loop: bool = False):
    def write(batch):
        with atomic(batch):
            Product.objects.bulk_create(Product(sku=f"aio-{item}") for item in batch.items)
            batch.count(rows=len(batch.items))

    async for batch in ctx.batches("all", range(4), size=2):
        write(batch) if on_the_loop else await sync_to_async(write)(batch)
    async with ctx.transaction() as db:
        await db.exec_driver_sql("INSERT INTO shop_product (sku, name) VALUES ('aio-sql', '')")
    return [ctx.counts, await Product.objects.filter(sku__startswith="aio").acount()]


@app.job
def unfenced_import(ctx):
    for batch in ctx.batches("all", ["a", "b"], size=1):
        Product.objects.create(sku=batch.items[0])
        batch.done()


def end_session(number):
    postgres = connection.vendor == "postgresql"
    with app.engine.connect() as other:
        other.exec_driver_sql(
            f"SELECT pg_terminate_backend({number}, 5000)" if postgres else f"KILL {number}"
        )


@app.job(on_interrupt="resume")
def add_product(ctx, sku: str):
    with atomic(ctx):
        Product.objects.get_or_create(sku=sku)


@app.job(on_interrupt="resume")
def add_approved_products(ctx):
    return len(ctx.map("add", add_product, [{"sku": sku} for sku in ctx.wait_for("skus")]))


@app.job(on_interrupt="resume", retries=1, backoff=0.01)
def export_in_parts(ctx):
    for batch in ctx.batches("rows", "abc", size=1):
        with atomic(batch):
            Product.objects.create(sku=batch.items[0])
            batch.file("skus").write(batch.items[0].encode())
            ctx.emit(batch.items[0])
            if ctx.attempt == 1 and batch.items == ["b"]:
                raise OutOfStock
