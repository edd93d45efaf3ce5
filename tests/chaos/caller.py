"""A user and an operator: starts and steers runs, and writes down what it was told.

python -m tests.chaos.caller SEED NAME [WORK...]

Its standard input tells it to `leave` at once, or to `finish`: to start nothing more, and to exit
once every run has ended.
"""

import contextlib
import itertools
import json
import os
import random
import sys
import threading
import time
import uuid
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta

import httpx
import sqlalchemy as sa

import tenure
from tests.chaos import decisions, release, shop, streams, workflows
from tests.chaos.rollouts import has_strayed
from tests.chaos.terms import BACKLOG, CALLERS, SHOPS

app = shop.app
ACTIVE = ["pending", "waiting", "running", "cancel_requested", "needs_review"]
IMPORTS = [shop.load, shop.careful, shop.shared, workflows.load_orm, workflows.load_async]
NEVER_STOPPED = ("sync", "in_line", "tick", "chat")
"""What the checker expects of these holds only if nobody cancels or fails them."""
NEVER_RERUN = ("checkout", "race", "choose", "order", "shared_order", "subscribe")
SIGNALS = {"race": ["yes", "no", "go"], "choose": ["yes", "no"]}
SIGNALS |= {job: ["go"] for job in ("tree", "order", "shared_order", "subscribe")}


class Caller:
    """Each kind of work has its turn, and is passed over while enough of its runs are active."""

    def __init__(self, seed, name, answers, client):
        self._rng = random.Random(f"{seed}:{name}")
        self._name, self._answers, self._client = name, answers, client
        self._writing = threading.Lock()
        self._numbers = itertools.count()
        self._followed = {}
        """By run: the run, the number of the last item that was read, and the items that stand."""
        self.active, self.finishing = [], False

    def look(self):
        self.active = app.runs(status=ACTIVE, limit=500)

    def _fewer(self, most, *jobs):
        counts = Counter(run.job for run in self.active)
        return sum(counts[job.name] for job in jobs) < most

    def _write(self, **told):
        with self._writing:
            print(json.dumps(told), file=self._answers, flush=True)

    def _start(self, job, **arguments):
        token, run = uuid.uuid4().hex, None
        try:
            run = job.start(token=token, **arguments)
            told = {"answer": "accepted", "run": run.id}
        except tenure.Unconfirmed as error:
            told = {"answer": "unconfirmed", "run": error.run_id}
        except (tenure.AlreadyRunning, tenure.NotAccepted, tenure.Busy) as error:
            told = {"answer": type(error).__name__}
        self._write(about="start", token=token, **told, **arguments)
        return run

    # The kinds of work

    def imports(self):
        if self._fewer(5, *IMPORTS):
            job, mode = self._rng.choice(IMPORTS), self._rng.choice(["plain", "again", "verify"])
            arguments = {"shop": self._rng.randrange(SHOPS), "mode": mode}
            with ThreadPoolExecutor(3) as clicks:  # an impatient admin
                list(clicks.map(lambda _: self._start(job, **arguments), range(3)))

    def troubles(self):
        job = self._rng.choice([shop.stubborn, shop.slow])
        if self._rng.random() < 0.3 and self._fewer(1, job):
            self._start(job)

    def failures(self):
        since = datetime.now(UTC) - timedelta(minutes=2)
        failed = app.select(job="leaky", status="failed", since=since, was_rerun=False)
        if self._fewer(1, shop.leaky):
            if failed.count() < 2:
                self._start(shop.leaky)
            else:
                app.select(job="leaky", status="failed", since=since).rerun(by="operator")

    def trees(self):
        if self._fewer(2, workflows.tree):
            self._start(workflows.tree, shop=self._rng.randrange(3))

    def edits(self):
        if self._fewer(3, workflows.sync):
            # Only a row's last edit can be shown to be missed, so each row gets a few and no more.
            row = f"row-{time.time() // 2:.0f}"
            workflows.edit(row)
            time.sleep(self._rng.uniform(0, 0.3))
            workflows.edit(row)

    def lines(self):
        for _ in range(3 * self._fewer(BACKLOG // 2, workflows.in_line)):
            self._start(workflows.in_line, line=self._name, n=next(self._numbers))

    def ticks(self):
        cron = f"*/{self._rng.choice([1, 2])} * * * * *"
        workflows.tick.schedule("ticks", cron=cron, args={"token": "tick"})

    def checkouts(self):
        for _ in range(2 * self._fewer(3, decisions.checkout)):
            self._start(decisions.checkout, refusals=self._rng.choice([0, 1, 1]))

    def races(self):
        for job in (decisions.race, decisions.choose):
            if self._fewer(2, job):
                self._start(job)

    def subscriptions(self):
        for _ in range(2 * self._fewer(6, release.subscribe)):
            self._start(release.subscribe)

    def orders(self):
        jobs, rng = (decisions.order, decisions.shared_order), self._rng
        begun = [run for run in self.active if run.job.endswith("order") and run.attempt]
        if begun and rng.random() < 0.3:
            rng.choice(begun).cancel(by="user", force=rng.random() < 0.3)
        if self._fewer(4, *jobs):
            self._start(
                rng.choice(jobs).using(deadline=rng.choice([None, None, None, rng.uniform(1, 4)])),
                shop=rng.randrange(SHOPS),
                fate=rng.choice(["complete", "fail", "fail", "wait"]),
                refusals=rng.choice([0] * 8 + [1, 1, 5]),
            )

    def exports(self):
        flaky = self._rng.random() < 0.3
        if self._fewer(2, streams.export) and (run := self._start(streams.export, flaky=flaky)):
            self._followed[run.id] = run, 0, {}

    def limits(self):
        jobs = streams.call_api, streams.call_api_slowly
        for _ in range(2 * self._fewer(5, *jobs)):
            self._start(self._rng.choice(jobs), account=self._rng.randrange(3))

    def messages(self):
        room = self._rng.randrange(3)
        holders = [run for run in self.active if run.key == f"chat:{room}"]
        if not holders or len(holders[0].messages()) < 6:
            for way in self._rng.choices(["plain", "request_id", "committed", "rolled back"], k=5):
                said = {"sender": f"{self._name} in {room}", "n": next(self._numbers)}
                (said["tone"],) = self._rng.choices(["plain", "farewell", "rude"], [82, 15, 3])
                self._write(about="message", way=way, answer=self._send(room, said, way), **said)

    def _send(self, room, said, way):
        """The answer is `accepted`, `refused` or `unconfirmed`."""
        chat, arguments = streams.chat, {"token": "chat", "room": room}
        if way == "request_id":
            chat, confirmed = chat.using(request_id=f"{said['sender']} {said['n']}"), 0
            while confirmed < 2:  # like a webhook that is delivered twice
                try:
                    chat.send(said, **arguments)
                    confirmed += 1
                except (tenure.NotAccepted, tenure.Unconfirmed, *PASSING):
                    time.sleep(0.2)
            return "accepted"
        try:
            if way == "plain":
                chat.send(said, **arguments)
                return "accepted"
            with app.engine.connect() as db:
                row = {"token": said["sender"], "kind": "sent", "n": said["n"]}
                db.execute(shop.WRITE, row | {"run": "", "attempt": 0})
                chat.using(connection=db).send(said, **arguments)
                if way == "committed":
                    db.commit()
                    return "accepted"
        except tenure.Unconfirmed:
            return "unconfirmed"
        except sa.exc.DBAPIError:
            return "unconfirmed" if way == "committed" else "refused"
        except (tenure.NotAccepted, *PASSING):
            pass
        return "refused"

    # What it does with the runs

    def meddle(self):
        roll, runs = self._rng.random(), self.active
        if roll < 0.05:
            runs = app.runs(status="cancelled", limit=8)
        elif roll < 0.15:
            runs = [run for run in runs if run.status == "running"]
        if roll > 0.2 or not runs or (run := self._rng.choice(runs)).job in NEVER_STOPPED:
            return
        if run.status == "cancelled":
            if run.job not in NEVER_RERUN:
                run.rerun(by="operator", resume=True)
        # A subscription may have strayed since the look, and resuming it would accept that.
        elif roll < 0.09 and run.job not in ("slow", "subscribe"):
            run.recover("resume", by="operator", force=True)
        else:
            run.cancel(by="user", force=self._rng.random() < 0.3)

    def approve(self):
        """Before, during and after the wait, and again and again."""
        runs = [run for run in self.active if run.job in SIGNALS and self._is_ripe(run)]
        for run in self._rng.sample(runs, min(3, len(runs))):
            if run.status == "waiting" or self._rng.random() < 0.3:
                with contextlib.suppress(tenure.InvalidTransition):
                    run.signal(self._rng.choice(SIGNALS[run.job]), by="operator")

    def _is_ripe(self, run):
        """Most subscriptions are left waiting until the next deploy has begun, or has ended."""
        if run.job == "choose":
            return self._rng.random() < 0.3  # Its child and its timeout must win sometimes.
        if run.job != "subscribe" or self.finishing or self._rng.random() < 0.02:
            return True
        signs = shop.FOLDER.glob("rolled_out_*" if int(run.id, 16) % 3 else "release_*.py")
        deployed = max((sign.stat().st_mtime for sign in signs), default=0)
        return run.status == "waiting" and run.started_at.timestamp() < deployed

    def follow(self):
        for run, after, items in list(self._followed.values()):
            ended = run.id not in {each.id for each in self.active} and run.refresh().finished_at
            for item in run.output(after=after):
                for seq in item.withdraws:
                    items.pop(seq, None)
                if not item.withdraws:
                    items[item.seq] = item.value
                self._followed[run.id] = run, item.seq, items
            if ended:
                self._write(about="output", run=run.id, items=list(items.values()))
                del self._followed[run.id]

    def review(self):
        for run in self.active:
            # Two operators race over an import. Elsewhere, one's stale word could undo the other's.
            mine = int(run.id, 16) % CALLERS == int(self._name.partition(".")[0])
            if run.status == "needs_review" and (mine or run.job not in NEVER_RERUN):
                with contextlib.suppress(tenure.InvalidTransition):
                    self._review(run)

    def _review(self, run):
        for effect in run.effects():
            if effect.state == "in_doubt":
                asked = {"key": effect.key, "run": run.id, "attempt": run.attempt + 1}
                applied = self._client.post(f"{shop.SUPPLIER}/verify", params=asked).json()
                run.resolve(effect.name, applied=applied, by="operator", result=True)
        if self._rng.random() < 0.05 and run.job not in NEVER_STOPPED and not run.ending:
            run.recover("fail", by="operator")
        elif not has_strayed(run):  # Whoever deploys resumes those.
            run.recover("resume", by="operator")


PASSING = (tenure.Busy, tenure.DatabaseUnavailable)
WORK = ["imports", "troubles", "failures", "trees", "edits", "lines", "ticks", "checkouts"]
WORK += ["races", "subscriptions", "orders", "exports", "limits", "messages"]


def main(seed, name, *work):
    order = ThreadPoolExecutor(1).submit(sys.stdin.read)
    with (shop.FOLDER / f"answers-{name}.jsonl").open("w") as answers, httpx.Client() as client:
        caller = Caller(seed, name, answers, client)
        turns = itertools.cycle(random.Random(name).sample(work or WORK, len(work or WORK)))
        while not (order.done() and order.result() != "finish"):
            time.sleep(0.15)
            finishing = caller.finishing = order.done()
            try:
                for schedule in app.schedules() if finishing else ():
                    schedule.delete()
                caller.look()
            except tenure.TenureError:
                continue
            new = [] if finishing else ["meddle", *{next(turns), next(turns)}]
            for action in ("review", "approve", "follow", *new):
                with contextlib.suppress(tenure.TenureError):
                    getattr(caller, action)()
            if finishing and not caller.active:
                return


if __name__ == "__main__":
    try:
        main(*sys.argv[1:])
    except Exception:
        sys.excepthook(*sys.exc_info())
        os._exit(1)  # A plain exit would wait for the thread that reads the order.
