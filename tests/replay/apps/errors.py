"""Jobs that catch errors."""

# ruff: noqa: F821

import socket

import tenure
from tests.support.harness import app, signal_test

job = app.job(on_interrupt="resume", retries=3)


@job
async def falls_back(ctx, kind: str):
    card = fails_until("card works", "card", tenure.NotApplied("declined"))
    try:
        paid = await getattr(ctx, kind)("card", card)
    except tenure.NotApplied as error:
        signal_test("caught", str(error))
        paid = await ctx.effect("wallet", does("wallet"))
    await ctx.wait_for("go")
    return paid


@job
async def catches_and_goes_on(ctx, by: str):
    try:
        await ctx.step("rate", fails_until("mended", "rate", KeyError("EUR")))
    except KeyError:
        signal_test("caught")
    if by == "transaction":
        async with ctx.transaction():
            pass
    if by == "wait":
        await ctx.wait_for("go")
    elif ctx.attempt == 1:
        raise tenure.Later(60)


@job
async def handles(ctx, how: str, record: bool):
    try:
        await ctx.step("rate", fails_until("mended", "rate", KeyError("EUR")))
    except KeyError as error:
        if record:
            await ctx.effect("alert", does("alert"))
        if how == "again":
            raise
        if how == "cause":
            raise RuntimeError from error
        if how == "group":
            raise ExceptionGroup("all", [error, ValueError()]) from None
        if how == "after a wait":
            await ctx.wait_until("pause", 60)
            raise
        raise tenure.Later(60) from None
    await ctx.effect("ship", does("ship"))


@job
async def tries(ctx):
    seen = []
    for turn in range(5):
        try:
            seen.append(await ctx.step("rate", fails_until("mended", "rate", KeyError(turn))))
            break
        except KeyError as error:
            seen.append(error.args[0])
            await ctx.wait_until(f"pause:{turn}", 60)
    await ctx.wait_for("go")
    return seen


@job
async def leaves_a_doubt(ctx, verify: str | None):
    def look(key):
        if verify == "applied":
            return "found"
        raise tenure.NotApplied if verify == "not_applied" else ConnectionError

    try:
        await ctx.effect("card", fails_until("up", "card", TimeoutError()), verify=verify and look)
    except TimeoutError:
        await ctx.effect("invoice", does("invoice"))
    await ctx.wait_for("go")


@job
async def reads_a_socket(ctx):
    def connect():
        error = ConnectionError("refused")
        with socket.socket() as error.socket:
            raise error

    try:
        await ctx.step("connect", connect)
    except ConnectionError as error:
        signal_test("caught", error.socket.family)
    await ctx.wait_for("go")


@job
async def skips_bad_rows(ctx):
    async for batch in ctx.batches("rows", range(3), size=1):
        try:
            await ctx.effect("look", fails_until("mended", "look", tenure.NotApplied()))
        except tenure.NotApplied:
            await ctx.effect(f"skip:{batch.items[0]}", does(f"skip:{batch.items[0]}"))
        if batch.items == [1]:
            await ctx.wait_for("go")
        await batch.done()


@job
async def runs_out_of_time(ctx, at: str):
    got = []
    for turn in range(2):
        try:
            with ctx.stage("quote", budget=600):
                got.append(await ctx.step(f"first:{turn}", does("first")))
                if turn == 1 and not is_on("fast"):
                    ctx._attempt.runtime.clock.skip(601)
                if at == "step":
                    got.append(await ctx.step(f"second:{turn}", does("second")))
                if at == "check":
                    await ctx.check()
                    got.append("checked")
        except tenure.StageTimeout:
            got.append("timeout")
    await ctx.wait_for("go")
    return got


@job
async def waits_in_stages(ctx, times: int):
    for turn in range(times):
        with ctx.stage(f"round {turn}"):
            await ctx.wait_until(f"pause:{turn}", 0.05)
