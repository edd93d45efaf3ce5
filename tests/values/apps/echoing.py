"""A job with no annotations, in a module that has loaded the class which it is given."""

from tests.support.harness import app
from tests.values.shapes import Refund  # noqa: F401


@app.job
def echo(ctx, x):
    return x
