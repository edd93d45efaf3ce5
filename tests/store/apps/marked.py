"""Jobs that hand their argument to every feature that stores anything."""

import tenure
from tests.support.harness import app

heard, refusing = [], []


@app.job
def echo(ctx, text: str):
    return text


@app.job
def refuse(ctx, text: str):
    raise tenure.Failure(text)


@refuse.on_finish
def hear(run):
    heard.append(run.message)


@app.on_start
def refuse_ticks(start):
    if refusing:
        raise ValueError(refusing[0])


@app.job(on_interrupt="resume")
def doubtful(ctx):
    ctx.effect("charge", lambda _: 1 / 0)


@app.job(on_interrupt="resume")
def impatient(ctx, text: str):
    """Its end, with its message, is stored until its child has been reviewed."""
    ctx.start("child", doubtful)
    ctx.wait_for("go")
    raise tenure.Failure(text)


@app.job(on_interrupt="resume")
def undone(ctx, text: str):
    ctx.effect("book", lambda _: text, undo=lambda _, booking: heard.append(f"undid {booking}"))
    raise tenure.Failure(text)


@app.job(on_interrupt="resume")
def everything(ctx, text: str):
    ctx.emit(text)

    def fail():
        raise KeyError(text)

    kept = [ctx.step("step", lambda: text), ctx.effect("effect", lambda _: text)]
    kept.append(ctx.once("once", lambda _: text))
    try:
        ctx.step("raises", fail)
    except KeyError as error:
        kept.append(error.args[0])
    with ctx.file("whole") as file:
        file.write(text.encode())
    for batch in ctx.batches("loop", lambda after, _: [] if after else [text], cursor=str):
        batch.file("parts").write(text.encode())
        batch.done()
    echo.start(text)
    kept.append(ctx.call("call", echo, text))
    kept += [each.result() for each in ctx.map("map", echo, [{"text": text}] * 2)]
    return [*kept, ctx.wait_for("answer", note=text)]
