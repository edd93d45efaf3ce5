"""A job with a result file. It uses only what the first release had."""

from tests.support.harness import app


@app.job
def export(ctx):
    with ctx.file("réport.bin") as file:
        file.write(bytes(range(256)) * 5000)


def start():
    app.migrate()
    return export.start().id
