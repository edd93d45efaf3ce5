"""Resources that hold memory, start things and change their process."""

import asyncio
import os
import signal
import subprocess
import sys
import threading
import time

from tests.support.harness import HERE, app

HOLDS = "import sys; held = b'x' * 150_000_000; print(flush=True); sys.stdin.read()"


@app.resource
def weights():
    yield b"x" * 150_000_000


@app.resource
def server():
    held = weights.get()
    os.environ["MODEL_HOME"] = "here"
    os.umask(0o027)
    (HERE / "models").mkdir(exist_ok=True)
    os.chdir(HERE / "models")
    signal.signal(signal.SIGUSR1, signal.SIG_IGN)
    stop = threading.Event()
    threading.Thread(target=stop.wait).start()
    command = [sys.executable, "-c", HOLDS]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        process.stdout.readline()
        yield process, held
    stop.set()


@app.job(memory="180MB")
def look(ctx, allocate: int = 0, leave: bool = False):
    found = [os.environ.get("RUNS_OWN")]
    os.environ["RUNS_OWN"] = "set"
    process, _ = server.get()
    found += [os.environ["MODEL_HOME"], os.umask(0o027), os.path.basename(os.getcwd())]
    found += [signal.getsignal(signal.SIGUSR1) == signal.SIG_IGN, process.poll()]
    held = b"x" * allocate
    time.sleep(30 if held else 0.25)
    if leave:
        subprocess.Popen(["sleep", "60"])
    return [os.getpid(), found]


@app.resource
async def connection():
    async with asyncio.TaskGroup() as tasks:
        reader = tasks.create_task(asyncio.sleep(600))
        yield reader
        reader.cancel()
    (HERE / "disconnected").touch()


@app.job
async def ask(ctx):
    return [os.getpid(), (await connection.aget()).done()]
