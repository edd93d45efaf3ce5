import contextlib

import sqlalchemy as sa

from tests.support.harness import app


@app.job
async def connections(ctx):
    """Returns the server's id of the connection that each transaction got."""
    on_postgres = app.engine.dialect.name == "postgresql"
    query = sa.text("SELECT pg_backend_pid()" if on_postgres else "SELECT CONNECTION_ID()")
    ids = []
    for roll_back in (False, True, False, False):
        with contextlib.suppress(KeyError):
            async with ctx.transaction() as db:
                ids.append(await db.scalar(query))
                if roll_back:
                    raise KeyError
    return ids
