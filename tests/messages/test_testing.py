"""Conversations under `assert_interruptible`, in a long sandbox test, and under `tenure check`."""

import pytest

from tenure._api import deploy_check


@pytest.mark.slow
def test_every_cut_of_a_conversation_with_a_restart(sandbox, either):
    def check(run):
        assert run.result() == 1 and run.messages() == []
        assert list(dict.fromkeys(either.heard)) == ["a", "b", "bye"]

    cuts = sandbox.assert_interruptible(
        either.chat, {"user": 7}, messages=["a", "b", "bye"], check=check, reset=either.heard.clear
    )
    assert "after the record of the end of wait 'message:1'" in cuts


def test_every_cut_of_a_race(sandbox, jobs):
    def check(run):
        assert run.result() == ("rejected", None, 1)
        assert [child.status for child in run.children()] == ["cancelled"]

    arguments = {"delays": [60], "cancel_rest": True}
    sandbox.assert_interruptible(jobs.decide, arguments, signals={"rejected": 1}, check=check)


def test_a_conversation_without_an_end_passes_only_if_it_was_given_messages(sandbox, jobs):
    sandbox.assert_interruptible(jobs.chat, {"user": 7}, messages=["a"], check=lambda run: True)
    with pytest.raises(AssertionError, match=r"waiting\. Waiting for a message"):
        sandbox.assert_interruptible(jobs.chat, {"user": 8}, check=lambda run: True)


def test_a_job_that_drops_a_message_on_a_replay_is_caught(sandbox):
    @sandbox.app.job(on_interrupt="resume")
    def careless(ctx):
        ctx.receive(f"message:{ctx.attempt}")

    with pytest.raises(AssertionError):
        sandbox.assert_interruptible(careless, messages=["a"], check=lambda run: True)


def test_a_long_conversation_is_not_taken_for_an_endless_loop(sandbox, monkeypatch):
    monkeypatch.setattr("tenure._testing.inline._WAITS_LIMIT", 5)

    @sandbox.app.job(on_interrupt="resume")
    def forever(ctx, listens: bool):
        if listens:
            ctx.receive("message")
        ctx.restart(listens)

    run = forever.start(True)
    for n in range(10):
        run.send(n)
    assert [each.status for each in sandbox.work()] == ["waiting"]
    with pytest.raises(AssertionError, match="keeps putting itself back"):
        sandbox.run(forever, False)


def test_the_check_before_a_deploy_takes_no_message(sandbox):
    name = ["message"]

    @sandbox.app.job(on_interrupt="resume")
    def waiting(ctx):
        ctx.receive(name[0])

    run = sandbox.run(waiting).send("kept")
    assert deploy_check.check(sandbox.app).groups == []
    name[0] = "another"
    assert [group.kind for group in deploy_check.check(sandbox.app).groups] == ["other_wait"]
    assert len(run.messages()) == 1
