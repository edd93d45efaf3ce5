"""A user and an operator: starts, cancels, recovers and reruns, and prints what it was told.

It stops starting runs when its standard input closes, and exits once every run has ended.
"""

import contextlib
import json
import random
import sys
import threading
import time
import uuid
from concurrent.futures import ThreadPoolExecutor

import httpx

import tenure
from tests.chaos import shop
from tests.chaos.terms import SHOPS

app = shop.app
ACTIVE = ["pending", "running", "cancel_requested", "needs_review"]
printing = threading.Lock()


def start(job, **arguments):
    token = uuid.uuid4().hex
    try:
        told = {"answer": "accepted", "run": job.start(token=token, **arguments).id}
    except tenure.Unconfirmed as error:
        told = {"answer": "unconfirmed", "run": error.run_id}
    except (tenure.AlreadyRunning, tenure.NotAccepted, tenure.Busy) as error:
        told = {"answer": type(error).__name__}
    with printing:
        print(json.dumps(told | {"token": token}), flush=True)


def use(rng, clicks):
    roll = rng.random()
    if roll < 0.85:
        job = rng.choice([shop.load, shop.load, shop.careful, shop.shared])
        arguments = {"shop": rng.randrange(SHOPS), "mode": rng.choice(["plain", "again", "verify"])}
        list(clicks.map(lambda _: start(job, **arguments), range(3)))  # an impatient admin
    elif roll < 0.88:
        job = rng.choice([shop.stubborn, shop.leaky, shop.slow])
        if not app.runs(job=job, status="pending", limit=1):
            start(job)
    elif runs := app.runs(status=[*ACTIVE, "cancelled"], limit=8):
        run = rng.choice(runs)
        if run.status == "cancelled":
            run.rerun(by="operator", resume=True)
        elif roll < 0.96 or run.job == "slow":
            run.cancel(by="user", force=rng.random() < 0.3)
        else:
            run.recover("resume", by="operator", force=True)


def review(rng, client):
    for run in app.runs(status="needs_review"):
        for effect in run.effects():
            if effect.state == "in_doubt":
                applied = client.post(f"{shop.SUPPLIER}/verify", params={"key": effect.key}).json()
                run.resolve(effect.name, applied=applied, by="operator", result=True)
        run.recover("resume" if rng.random() < 0.95 else "fail", by="operator")


def main(seed):
    rng = random.Random(seed)
    winding_down = threading.Thread(target=sys.stdin.read, daemon=True)
    winding_down.start()
    with ThreadPoolExecutor(3) as clicks, httpx.Client() as client:
        while True:
            time.sleep(0.15)
            with contextlib.suppress(tenure.TenureError):
                review(rng, client)
                if winding_down.is_alive():
                    use(rng, clicks)
                elif not app.runs(status=ACTIVE, limit=1):
                    return


if __name__ == "__main__":
    main(sys.argv[1])
