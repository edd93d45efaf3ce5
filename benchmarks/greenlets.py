"""What an async attempt pays for its greenlet, when that is new and when it is reused.

python -m benchmarks.greenlets
"""

import asyncio
import time

from tenure._util.greenlets import Greenlets, greenlet_spawn

CALLS = 20_000


async def microseconds(spawn):
    began = time.process_time()
    for _ in range(CALLS):
        await spawn(lambda: None)
    return (time.process_time() - began) / CALLS * 1e6


if __name__ == "__main__":
    for name, spawn in {"new": greenlet_spawn, "reused": Greenlets().spawn}.items():
        print(f"{name}: {min(asyncio.run(microseconds(spawn)) for _ in range(3)):.1f} µs a call")
