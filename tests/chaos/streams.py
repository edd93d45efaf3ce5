"""The fault run's jobs that receive messages, restart, emit, write files or share limits."""

import time

import tenure
from tests.chaos.shop import app, note, resumes, write
from tests.chaos.terms import AT_ONCE, EXPORTED, STARTS, THROTTLED

TURNS = 3


@app.job(key="chat:{room}", isolate=False, **resumes)
def chat(ctx, token: str, room: int, life: int = 0):
    ctx.effect("greet", lambda key: note(ctx, token, "greeting", [life, key]), idempotent=True)
    for turn in range(TURNS):
        try:
            if turn % 2:
                said = ctx.first(f"first:{turn}", signals=["never"], message=True, timeout=1).value
            else:
                said = ctx.receive(f"message:{turn}", timeout=1)
        except tenure.WaitTimeout:
            ctx.sleep(0.4)  # so that some messages arrive as the run ends
            return

        def hear(db, said=said):
            ctx.emit(said["n"])
            write(ctx, db, said["sender"], "heard", [said["n"]])

        ctx.once(f"hear:{turn}", hear)
        if said["tone"] == "farewell":
            return
        if said["tone"] == "rude":
            raise tenure.Failure("The chat was closed.")
    ctx.once("sum up", lambda db: write(ctx, db, token, "life", [life]))
    ctx.restart(token=token, room=room, life=life + 1)


@app.job(**resumes)
def export(ctx, token: str, flaky: bool):
    """A flaky one fails in the middle of its step, and then in the middle of a batch."""

    def stream():
        for word in ("one", "two", "three"):
            ctx.emit(word)
            time.sleep(0.05)
            if flaky and ctx.attempt == 1:
                raise ConnectionError

    ctx.emit("begin")
    ctx.step("words", stream)
    ctx.emit("rows")
    for batch in ctx.batches("rows", range(EXPORTED), size=10):
        with batch.file("rows.txt") as file:
            for n in batch.items:
                file.write(f"{token} {n}\n".encode())
                ctx.emit(n)
        with batch.transaction():
            time.sleep(0.03)
            if flaky and ctx.attempt == 2 and batch.items[0]:
                raise ConnectionError
    ctx.emit("end")


provider = app.limit("provider", rate="{}/{} seconds".format(*STARTS), concurrency=AT_ONCE)
per_account = app.limit("account", concurrency=1, per="{account}")
credit = app.limit("credit", rate="{}/{} seconds".format(*THROTTLED))
limited = {"limits": [provider, per_account], "isolate": False, **resumes}


@app.job(**limited)
def call_api(ctx, token: str, account: int):
    ctx.sleep(0.3)


@app.job(**limited)
def call_api_slowly(ctx, token: str, account: int):
    asked = time.monotonic()
    ctx.throttle(credit)
    note(ctx, token, "throttled", asked)
