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
    from tenure._runs.ending import transitions

    true_facts = transitions.Facts
    transitions.Facts = lambda **known: true_facts(**known | {"live_children": False})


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


# Replays


def _no_caught_errors():
    from tenure._attempt.journal.caught import Caught

    Caught.note = lambda self, *about: None
    _no_stop_for_straying()  # It would stop the replay on its way to the card.


def _no_order_of_results():
    from tenure._attempt.journal.async_order import AsyncOrder

    AsyncOrder._goes_at_once = lambda self, position, queue: True


def _no_stop_for_straying():
    from tenure._attempt.journal.replay import Replay

    Replay.refuse_to_stray = lambda self, name, kind: None


def _no_record_of_a_patch():
    _never_record("patch")


def _no_record_of_a_first():
    from tenure._features.messages import receiving

    _never_record("first")
    receiving.min = max  # While the earliest wins, a replay mostly finds the same winner anyway.


def _never_record(unwanted):
    from tenure._runs import records

    save = records.save
    records.save = lambda db, hold, name, kind, state, *rest: (
        (kind, state) == (unwanted, "done") or save(db, hold, name, kind, state, *rest)
    )


# Undos


def _no_undos():
    from tenure._runs.ending import transitions

    true_facts = transitions.Facts
    transitions.Facts = lambda **known: true_facts(**known | {"owes_undos": False})


def _no_order_of_undos():
    from tenure._features import undos

    undos.sorted = lambda names, key: sorted(names, key=key, reverse=True)


def _no_record_of_an_undo():
    from tenure._features.undos import Undos

    Undos._is_owed = lambda self, name: (
        (self._records[name].undo_role, self._records[name].state) == ("has_undo", "done")
    )


# Messages and restarts


def _no_removal_from_the_inbox():
    from tenure._features.messages import inbox

    remove, seen = inbox.remove, set()

    def remove_the_second_time(db, found):
        remove(db, [each for each in found if each.at in seen])
        seen.update(each.at for each in found)

    inbox.remove = remove_the_second_time


def _no_order_of_messages():
    from tenure._db.schema import messages
    from tenure._features.messages import inbox

    oldest = inbox._first
    inbox._first = lambda *about: oldest(*about).order_by(None).order_by(messages.c.seq.desc())


def _no_request_id():
    from tenure._features.messages import sending

    new = sending._new_message
    sending._new_message = lambda *about: new(*about)._replace(request_key=None)


def _no_joining_the_sender():
    from tenure._features.messages import sending

    send = sending._send
    sending._send = lambda runtime, connection, *rest: send(runtime, None, *rest)


def _no_passing_on():
    from tenure._features.messages import inbox

    inbox.note_receiver = lambda db, hold: True


def _no_new_lineage():
    from tenure._runs.ending import restarts

    restarts.digest = lambda run_id, attempt: run_id


# Output, files, limits and keys


def _no_withdrawal():
    from tenure._features.output.emitter import Emitter

    Emitter._withdraw = lambda self, work, reached: None


def _no_silence_in_a_replay():
    from tenure._features.output.emitter import Emitter

    Emitter._said_before = lambda self: False


def _no_commit_with_the_batch():
    from tenure._features.files.batch_files import BatchFiles

    save, around = BatchFiles.save, BatchFiles.around_transaction

    def save_beforehand(self):
        self.store()
        self._attempt.database.write(lambda db: save(self, db))
        return around(self)

    BatchFiles.save, BatchFiles.around_transaction = lambda self, db: None, save_beforehand


def _no_count_of_starts():
    from tenure._features.limits.usage import Usage

    Usage.record = lambda self, begun: None


def _no_count_of_holders():
    from tenure._features.limits.usage import Usage

    Usage.running = lambda self, limit, value: 0


def _no_throttle():
    from tenure._features.limits import throttling

    throttling._take = lambda *about: (True, 0)


def _no_rekey_of_records():
    from tenure._features.privacy.rekeying import _Rewriter

    stale = _Rewriter._stale
    _Rewriter._stale = lambda self, column: (
        () if column.table.name == "tenure_records" else stale(self, column)
    )
