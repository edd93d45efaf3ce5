import os

from tests.support.harness import app

clock = app._runtime.clock
clock.intervals = clock.intervals._replace(encryption_keys=0.3, plain_text=0.3)


@app.job
def echo(ctx, text: str):
    return text


@app.job(on_interrupt="resume")
def approval(ctx, text: str):
    kept = ctx.step("keep", lambda: text)
    ctx.step("file", lambda: write(ctx, text))
    return [kept, ctx.wait_for("answer")]


@app.job(on_interrupt="resume")
async def in_batches(ctx, text: str):
    async for batch in ctx.batches("loop", lambda after, _: [] if after else [text], cursor=str):
        await batch.done()
    return await ctx.step("keep", lambda: text)


def write(ctx, text):
    with ctx.file("letter") as file:
        file.write(text.encode())


if batches := os.environ.get("KILL_REKEY_AFTER"):
    from tenure._features.privacy import rekeying

    rewrite, calls = rekeying._Rewriter._rewrite, []

    def rewrite_and_die(*args):
        """Dies with a transaction open."""
        calls.append(rewrite(*args))
        if len(calls) > int(batches):
            os.kill(os.getpid(), 9)
        return calls[-1]

    rekeying._Rewriter._rewrite = rewrite_and_die
