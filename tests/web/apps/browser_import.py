import logging

from tests.support.harness import HERE, app


@app.job
def load(ctx, name: str):
    for batch in ctx.batches("import", range(4), size=1, total=4):
        logging.getLogger("load").warning("At row %s", batch.items[0])
        while batch.items == [2] and not (HERE / name).exists():
            ctx.sleep(0.05)
        batch.count(imported=1)
        batch.done()
