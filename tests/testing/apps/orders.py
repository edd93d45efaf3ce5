"""Four jobs that wait. `$RELEASE` picks their code: "old", "careless" or "careful"."""

import os
from decimal import Decimal

import tenure
from tests.support.harness import app, signal_test

RELEASE = os.environ["RELEASE"]
OLD = RELEASE == "old"


def job(**renamed):
    return app.job(on_interrupt="resume", **{"renamed": renamed} if RELEASE == "careful" else {})


def charge(key):
    signal_test("charges", key)


def in_cents() -> int:
    return 1900


def in_euros() -> Decimal:
    return Decimal(19)


@job(charge="pay")
async def pay(ctx: tenure.Context, order: int):
    await ctx.effect(f"charge:{order}" if OLD else f"pay:{order}", charge)
    await ctx.wait_for("approved")


@job(approved="accepted")
async def approve(ctx: tenure.Context, order: int):
    await ctx.effect("charge", charge)
    await ctx.wait_for("approved" if OLD else "accepted")


@job()
async def quote(ctx: tenure.Context, order: int):
    await ctx.step("price", in_euros if RELEASE == "careless" else in_cents)
    await ctx.effect("charge", charge)
    await ctx.wait_for("approved")


@job()
async def ship(ctx: tenure.Context, order: int):
    print("Shipping.")
    await ctx.effect("charge", charge)
    await ctx.wait_for("approved")
    if not OLD:
        await ctx.effect("thank", lambda key: None)
