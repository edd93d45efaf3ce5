"""The moments at which an attempt calls a feature."""

import contextlib

import pytest

from tenure._attempt.attempt import Extension


class Listener(Extension):
    def __init__(self, attempt):
        super().__init__(attempt)
        self.heard = []
        self.holds_run = True

    def before_record(self):
        self.heard.append("record")

    def in_commit(self, db):
        self.heard.append("commit")
        return self.holds_run

    def after_commit(self):
        self.heard.append("committed")

    def before_end(self, error):
        self.heard.append(error)


@pytest.mark.parametrize("error", [None, LookupError()])
def test_an_extension_hears_of_records_commits_and_the_end(sandbox, error):
    listeners = []

    @sandbox.app.job
    def work(ctx):
        assert Listener.find(ctx._attempt) is None
        listeners.extend(Listener.of(ctx._attempt) for _ in range(2))
        ctx.step("step", int)
        ctx.once("once", lambda db: None)
        with contextlib.suppress(OSError), ctx.transaction():
            raise OSError
        if error:
            raise error

    sandbox.run(work)
    assert listeners[0] is listeners[1]
    assert listeners[0].heard == ["record", "commit", "committed", error]


def test_a_failed_fence_in_an_extension_prevents_the_commit(sandbox):
    listeners = []

    @sandbox.app.job
    def work(ctx):
        listeners.append(Listener.of(ctx._attempt))
        listeners[0].holds_run = False
        ctx.once("once", lambda db: None)

    assert sandbox.run(work).reason == "worker_lost"
    assert listeners[0].heard == ["commit"]
