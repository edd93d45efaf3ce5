"""Run by `manage.py test`: the undo of a `once` writes through Django's ORM."""

from django.test import TransactionTestCase
from shop.models import Product

import tenure
from tenure.django import app
from tenure.testing import Sandbox


@app.job(on_interrupt="resume")
def list_product(ctx):
    def add(db):
        return Product.objects.create(sku="A").pk

    ctx.once("add", add, undo=lambda db, pk: Product.objects.get(pk=pk).delete())
    raise tenure.Failure("Turned down.")


class Undoing(TransactionTestCase):
    def test_the_product_is_removed_again(self):
        with Sandbox(app) as sandbox:
            run = sandbox.run(list_product)
            assert (run.reason, Product.objects.count()) == ("failure", 0), run.diagnostics()
            assert [each.name for each in run.records()] == ["add", "tenure:undo:add"]
