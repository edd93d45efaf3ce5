"""Holding a key as a worker does, with no worker."""

from tenure._model.attempts import AttemptRecord
from tenure._model.outcome import AttemptOutcome
from tenure._model.start_request import lane_of
from tenure._runs.claiming import claims, lanes
from tenure._runs.ending import attempt_ends


def begin(run):
    """Claims the run, and returns its snapshot."""
    lane = lanes.Lane(lane_of(run.job, run.queue), run.job, run.queue, True, 0, only=run.id)
    assert any(claims.Claimer(run._runtime.database, "worker").fill({lane.number: lane}, 1))
    return run.refresh()


def end(run, kind="completed"):
    record = AttemptRecord(run.id, run.attempt, run.job, AttemptOutcome(kind), 0.0)
    assert run._runtime.database.write(attempt_ends.record, [record])


def states(*runs):
    return [str(run.refresh().status) for run in runs]
