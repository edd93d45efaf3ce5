from contextlib import closing
from http.client import HTTPConnection

import psutil

from tests.support.harness import app, signal_test, wait_for_test

provider = app.limit("provider", rate="24/2 seconds", concurrency=8)
account = app.limit("account", rate="8/2 seconds", per="{account}")


def call(ctx, url: str, account: str, hang: bool = False):
    began = ctx._attempt.claim.attempt_began_at
    # Not `ctx.http`: making a client for each run costs so much that the CPU would be the limit.
    with closing(HTTPConnection(url.removeprefix("http://"))) as connection:
        connection.request("GET", f"/{account}/{began}")
        status = connection.getresponse().status
    if status == 503:
        ctx.pause_limit(limits[1], 3)
        signal_test(
            "paused", f"{account} {began} {app._runtime.database.read(lambda db: db.now())}"
        )
    if hang and ctx.attempt == 1:
        signal_test("hanging", psutil.Process().parent().ppid())
        wait_for_test("never")


limits = [provider, account]
three = [
    app.job(call, name=name, limits=limits[::order], isolate=False, on_interrupt="resume")
    for name, order in (("summarise", 1), ("translate", -1), ("classify", 1))
]
