"""Takes one safeguard out of Tenure, in this process only, to show that the checker notices."""

import sqlalchemy as sa


def apply(safeguard):
    # The unique key is an index, which the run drops from the database.
    if safeguard not in (None, "", "key"):
        globals()[f"_no_{safeguard}"]()


def _no_fence():
    from tenure._db.connection import number_param, text_param
    from tenure._db.schema import runs
    from tenure._runs import fence, workers
    from tenure._worker.active_attempt import ActiveAttempt

    def holds(which=None, number=None):
        named = runs.c.id == text_param("run") if which is None else which
        return sa.and_(named, (number_param("number") if number is None else number) > 0)

    fence.holds = holds
    # These two usually stop a stale holder before the fence has to.
    workers.evict = lambda db, marks: None
    ask = ActiveAttempt.request_stop
    ActiveAttempt.request_stop = lambda self, what, now: (
        None if what == "lost" else ask(self, what, now)
    )


def _no_intent():
    from tenure._attempt.journal.journal import Journal

    save = Journal.save

    def save_all_but_intents(self, name, kind, state, *args, **kwargs):
        if state != "in_doubt":
            save(self, name, kind, state, *args, **kwargs)

    Journal.save = save_all_but_intents


def _no_wait_for_children():
    from tenure._runs.ending import moves

    true_facts = moves.Facts
    moves.Facts = lambda **known: true_facts(**known | {"live_children": False})


def _no_wake_ups():
    from tenure._features.children.endings import TreeRevisits

    TreeRevisits.after = lambda self, db, moves: None


def _no_follower():
    import tenure

    declare = tenure.App.job

    def joining(self, *function, **options):
        joins = {"if_running": "join"} if options.get("if_running") == "follow" else {}
        return declare(self, *function, **options | joins)

    tenure.App.job = joining


def _no_order():
    from tenure._features.keys import lines

    def tails(db, keys):
        return list(
            {each.key_hash: each for each in lines._entries(db, "key_hash", keys, 99)}.values()
        )

    lines.heads = tails


def _no_schedule_lock():
    from tenure._features.schedules import table

    def read_without_lock(db, source, ids, wait=True):
        return [row for id in ids if (row := table.find(db, source, id))]

    table.lock = read_without_lock


def _no_look_for_reruns():
    from tenure._runs.reading import reads

    reads.latest_reruns = lambda db, ids: {}
