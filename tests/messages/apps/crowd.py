"""A conversation that completes, restarts and is killed, and a process that sends to it."""

import os
import random
import signal

import sqlalchemy as sa

import tenure
from tests.support.harness import HERE, app, signal_test

RECORD = sa.text(
    "INSERT INTO received (room, sender, n, place) "
    "SELECT :room, :sender, :n, COUNT(*) FROM received WHERE room = :room"
)


def die_once(name):
    if not (HERE / name).exists():
        (HERE / name).touch()
        signal_test("died")
        os.kill(os.getpid(), signal.SIGKILL)


@app.job(key="room:{room}", on_interrupt="resume")
async def talk(ctx, room: int, restarts: int = 0):
    for turn in range(3 + room % 16):
        sender, n = await ctx.receive(f"message:{turn}")
        if n % 200 == 7 and sender % 4 == 0:
            die_once(f"died-{sender}-{n}")

        async def record(db, sender=sender, n=n):
            await db.execute(RECORD, {"room": room, "sender": sender, "n": n})

        await ctx.once(f"record:{turn}", record)
    signal_test("restarted" if n % 2 else "completed")
    if n % 2:
        await ctx.restart(room, restarts + 1)


def send_all(sender, count, rooms):
    """Sends `count` messages that are accepted, and others that roll back."""
    chance, accepted = random.Random(sender), []
    for n in range(count):
        room = chance.randrange(rooms)
        twice, rolls_back, in_a_transaction = (chance.random() < odds for odds in (0.1, 0.1, 0.25))
        job = talk.using(request_id=f"{sender}:{n}") if twice else talk
        if rolls_back:
            insist(send_in_a_transaction, talk, (sender, -1), room, commit=False)
        for _ in range(1 + twice):
            if in_a_transaction:
                insist(send_in_a_transaction, job, (sender, n), room, commit=True)
            else:
                insist(job.send, (sender, n), room)
        accepted.append(f"{room} {sender} {n}")
    signal_test(f"accepted-{sender}", "\n".join(accepted))


def send_in_a_transaction(job, value, room, commit):
    with app.engine.connect() as db:
        job.using(connection=db).send(value, room)
        db.commit() if commit else db.rollback()


def insist(call, *args, **kwargs):
    """A lock that was not free in time, or a deadlock, means that nothing was recorded."""
    while True:
        try:
            return call(*args, **kwargs)
        except (tenure.Busy, sa.exc.OperationalError) as error:
            if not isinstance(error, tenure.Busy) and "deadlock" not in str(error).lower():
                raise
