"""What the third format added. It is loaded after every_wait.py.

The flag `storing` is on only while the fixture is made. `called` lists the calls to the outside.
"""

# ruff: noqa: F821

import tenure
from tenure._features.files import files, storage
from tests.support.harness import HERE, app, signal_test

STORING = (HERE / "storing").exists()
if STORING:
    # The fixture is made on SQLite, whose files would lie outside the dump.
    storage.Files.locate = lambda self, run_id, file_id: f"{files.IN_DATABASE}{file_id}"

limit = app.limit("account", rate="100/hour", concurrency=1, per="{account}")


def calls(what, error=None):
    """A function for an effect or an undo. It raises `error` while the fixture is made."""

    def call(*given):
        signal_test("called", what)
        if error and STORING:
            raise error
        return what

    return call


@app.job(key="caught", **lasting)
def pay(ctx):
    try:
        way = ctx.effect("card", calls("card", tenure.NotApplied("Declined")))
    except tenure.NotApplied as error:
        way = f"{error}: {ctx.effect('wallet', calls('wallet'))}"
    patched = ctx.patched("a patch")
    ctx.wait_for("go")
    return [way, patched]


@app.job(key="diverged", **lasting)
def stray(ctx):
    paid = ctx.effect("pay" if STORING and ctx.attempt > 1 else "charge", calls("charge"))
    ctx.wait_for("go")
    return paid


@app.job(key="{how}", **lasting)
def order(ctx, how: str):
    ctx.once("reserve", lambda db: 7, undo=lambda db, n: signal_test("called", f"{how}: free {n}"))
    refund = calls(f"{how}: refund", TimeoutError() if how == "undo failed" else None)
    ctx.effect("charge", calls("charge"), undo=refund)
    if how in ("undo failed", "undone"):
        raise tenure.Failure("Turned down")
    ctx.wait_for("go")


@app.job(key="{name}", **lasting)
def chat(ctx, name: str, earlier: str = ""):
    if name == "unread" and not earlier:
        ctx.wait_for("go")
    if name == "left unread" and STORING:
        raise tenure.Failure("Closed")
    said = ctx.receive("message")
    ctx.emit(said)
    if not earlier:
        ctx.restart(name=name, earlier=said)
    return [earlier, said]


@app.job(key="first", **lasting)
def choose(ctx):
    early = ctx.first("early", signals=["yes", "no"])
    child = ctx.start("child", answer, name="rival")
    late = ctx.first("late", signals=["never"], children=[child], message=True, timeout=YEARS)
    return [early.signal, late.child.result()]


@app.job(key="part {n}", queue="held", max_pending=1, **lasting)
def part(ctx, n: int):
    return n


@app.job(key="room", **lasting)
def spread(ctx):
    return [run.result() for run in ctx.map("parts", part, [{"n": 1}, {"n": 2}])]


@app.job(key="{name}", retries=1, backoff=0.01, **lasting)
def export(ctx, name: str):
    def stream():
        ctx.emit(f"try {ctx.attempt}")
        if ctx.attempt == 1:
            raise ConnectionError

    ctx.step("stream", stream)
    with ctx.file("whole.txt") as file:
        file.write("ä\n".encode())
    for batch in ctx.batches("rows", range(4), size=2):
        if name == "exporting" and 2 in batch.items:
            ctx.wait_for("go")
        ctx.emit(batch.items)
        with batch.file("parts.txt") as file:
            file.writelines(b"%d\n" % n for n in batch.items)
        batch.done()


@app.job(key="{name}", limits=[limit], **lasting)
def limited(ctx, name: str, account: int):
    ctx.throttle(limit, 5)
    if name == "pausing":
        ctx.pause_limit(limit, YEARS)


def start_the_rest():
    """Returns the keys of the runs, by the status in which a worker first leaves them."""
    app.pause("held"), part.start(0)
    pay.start(), stray.start(), spread.start(), choose.start().signal("no")
    for how in ("owes undos", "undoing", "undone", "undo failed"):
        order.start(how)
    for name in ("unread", "left unread"):
        chat.send("one", name=name).send("twö", by="bo", request_id="second")
    chat.using(request_id="hello").send("hello", name="restarted")
    export.start("exported"), export.start("exporting"), limited.start("pausing", 1)
    return {
        "waiting": [
            *("caught", "room", "first", "rival", "owes undos", "undoing", "diverged"),
            *("unread", "restarted", "exporting"),
        ],
        "needs_review": ["undo failed"],
        "failed": ["undone", "left unread"],
        "completed": ["exported", "pausing"],
    }


def move_the_rest():
    """Called once the worker has gone."""
    app.runs(key="undoing")[0].cancel(by="bo")
    limited.start("held back", 1)
