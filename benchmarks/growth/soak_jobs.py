"""The app of the soak: a little of everything, and every run is soon purged."""

import logging

import tenure

KEEP = 40
TURNS = 3
log = logging.getLogger(__name__)


def make_app(url: str | None = None) -> tenure.App:
    app = tenure.App(url)
    keep = tenure.Keep(status=KEEP, result=KEEP, diagnostics=KEEP)

    @app.job(isolate=False, keep=keep)
    def echo(ctx: tenure.Context, number: int) -> int:
        return number

    @app.job(isolate=False, keep=keep, on_interrupt="resume", key="tree:{number}", budget=600)
    def tree(ctx: tenure.Context, number: int, size: int) -> int:
        parts = ctx.map("children", echo, ({"number": n} for n in range(size)))
        return ctx.call("last", echo, sum(part.result() for part in parts))

    @app.job(isolate=False, keep=keep, on_interrupt="resume", key="chat:{number}")
    async def chat(ctx: tenure.AsyncContext, number: int) -> int:
        words = 0
        for turn in range(TURNS):
            text = await ctx.receive(f"message:{turn}")
            words += await ctx.step(f"count:{turn}", lambda text=text: len(text.split()))
        return words

    @app.job(keep=keep, on_interrupt="resume", retries=1, backoff=0.1)
    def report(ctx: tenure.Context, size: int) -> int:
        """Isolated. Its first attempt fails."""
        for line in range(size):
            ctx.emit({"line": line})
            ctx.progress(line + 1, size)
        log.warning("Wrote %d lines.", size)
        if ctx.attempt == 1:
            raise ConnectionError("As planned.")
        return ctx.once("total", lambda db: size)

    @tree.on_finish
    def finished(run: tenure.Run) -> None:
        run.result()

    return app


app = make_app()
