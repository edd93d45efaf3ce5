"""A FastAPI service with a worker in its lifespan."""

import contextlib
import os
import re
import subprocess

from fastapi import FastAPI

from tests.support.harness import app, signal_test, wait_for_test


@app.job
def square(ctx, number: int):
    return number * number


@app.job(budget=0.2, grace=0.2)
def hang(ctx):
    re.match(r"(a+)+$", "a" * 60 + "b")


@app.job
def hold(ctx):
    with subprocess.Popen(["sleep", "600"], start_new_session=True) as sleeper:
        signal_test("holding", sleeper.pid)
        wait_for_test("go")
        sleeper.kill()


@contextlib.asynccontextmanager
async def lifespan(api):
    signal_test("host", os.getpid())
    async with app.worker(concurrency=1):
        yield


api = FastAPI(lifespan=lifespan)


@api.post("/squares/{number}")
async def start_square(number: int):
    return (await square.astart(number)).id
