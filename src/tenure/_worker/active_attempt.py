"""The supervisor's view of one attempt: when it must be killed, and what to record of it."""

from __future__ import annotations

import math
import signal
from collections.abc import Callable

from tenure._attempt.error_reports import is_failure
from tenure._attempt.stops import CANCELLED, LOST, excusing
from tenure._features import hooks
from tenure._model.attempts import (
    STOP_REQUESTS,
    AttemptRecord,
    Claim,
    Report,
    StopRequest,
    time_limit,
)
from tenure._model.hidden_runs import HOOK_KINDS
from tenure._model.job_options import Declaration
from tenure._model.messages import AwaitsResource, RequestStack, RequestStop, SupervisorMessage
from tenure._model.outcome import KILLED, AttemptOutcome, timed_out
from tenure._util.units import micros
from tenure._worker import stacks

LOG_LIMIT = 64_000
_ASK_FOR_STACK_EVERY = 0.25

SHUT_DOWN = AttemptOutcome(
    "interrupted", "worker_lost", "The worker shut down before the run ended."
)
BYSTANDER = AttemptOutcome(
    "interrupted", "worker_lost", "The run shared its runner with one that had to be killed."
)


class ActiveAttempt:
    # Defaults on the class, so that a short run does not pay for setting them.
    stop_request: StopRequest | None = None
    report: Report | None = None
    saved_report = 0
    """The number of the last report that the database has."""
    log = ""
    stage_deadline = math.inf
    known_outcome: AttemptOutcome | None = None
    """What to record if the runner is killed or dies: the first cause that is known."""
    _awaited: AwaitsResource | None = None
    _awaited_since = math.inf
    _forced_at = math.inf
    _forced_outcome = CANCELLED
    _cleanup_deadline = math.inf
    returned = False
    _ignored_stop = _logged = _stack_answered = _stack_is_fresh = False
    _stack = ""
    _stack_asked_at = -math.inf

    def __init__(
        self,
        claim: Claim,
        job: Declaration,
        send: Callable[[SupervisorMessage], None],
        began: float,
    ) -> None:
        self.claim = claim
        self.job = job
        self.began = began
        self._send = send
        if claim.kind in HOOK_KINDS:
            self.stage_deadline = began + hooks.BUDGET

    def request_stop(self, request: StopRequest, now: float) -> None:
        """Passes the request on, unless an equal or a stronger one was made before."""
        if STOP_REQUESTS.index(request) <= STOP_REQUESTS.index(self.stop_request):
            return
        self.stop_request = request
        self._send(RequestStop(self.claim[:2], request))
        if request in ("force", "lost") and self._forced_at == math.inf:
            self._forced_at = now
            self._forced_outcome = CANCELLED if request == "force" else LOST

    def request_yield(self, now: float) -> None:
        """Asks a resumable run to stop at its next safe point, for another worker to go on."""
        if self.job.on_interrupt == "resume":
            self.request_stop("yield", now)

    def cleanup_began(self, outcome: AttemptOutcome, now: float) -> None:
        self.known_outcome = outcome
        self._cleanup_deadline = now + self.job.grace
        self.stage_deadline = math.inf

    def awaits_resource(self, awaited: AwaitsResource, now: float) -> None:
        self._awaited, self._awaited_since = awaited, min(self._awaited_since, now)

    def got_resource(self, seconds: float) -> None:
        self._awaited, self._awaited_since = None, math.inf
        self.claim = excusing(self.claim, seconds)

    def job_returned(self, outcome: AttemptOutcome, *, logged: bool) -> None:
        """The attempt is over, and only what it left running is still to be killed."""
        self.known_outcome = outcome
        self._cleanup_deadline = math.inf
        self._ignored_stop = False
        self.returned = True
        self._logged = logged or not is_failure(outcome)

    def ask_for_stack(self, now: float) -> None:
        if now - self._stack_asked_at >= _ASK_FOR_STACK_EVERY:
            # The stack counts as fresh only if the runner answered the previous request.
            self._stack_asked_at, self._stack_is_fresh = now, self._stack_answered
            self._stack_answered = False
            self._send(RequestStack(self.claim[:2]))

    def set_stack(self, stack: str) -> None:
        self._stack, self._stack_answered, self._stack_is_fresh = stack, True, True

    def before_kill(self, otherwise: AttemptOutcome, now: float) -> None:
        """Decides the outcome before a kill. `otherwise` applies if no stop was due."""
        self._ignored_stop = not self.returned and self.overdue(now) is not None
        self.known_outcome = self.known_outcome or self._reason_to_stop(now) or otherwise

    def overdue(self, now: float) -> AttemptOutcome | None:
        """The outcome to record, if the attempt has ignored a stop for its whole grace."""
        if now >= self._cleanup_deadline:
            return self.known_outcome
        claim, awaited = self.claim, self._awaited
        deadline, limit = time_limit(claim._replace(budget=None) if awaited else claim, self.began)
        stopped_at = min(
            deadline, awaited.until if awaited else self.stage_deadline, self._forced_at
        )
        if now < stopped_at + self.job.grace:
            return None
        if stopped_at == self._forced_at:
            return self._forced_outcome
        if stopped_at == deadline:
            return timed_out(limit)
        return awaited.late if awaited else timed_out("stage_budget")

    def _reason_to_stop(self, now: float) -> AttemptOutcome | None:
        """The cause of a stop that is due, even if its grace has not run out."""
        return self.overdue(now + self.job.grace)

    def record_without_runner(
        self, exit_code: int | None, dump: str, shared: bool, now: float
    ) -> AttemptRecord:
        """`dump` holds the stacks of the runner's threads, if it could write them as it died."""
        outcome = self._outcome_without_runner(exit_code, now)
        if not self.returned and outcome != BYSTANDER:
            stack = self._stack if self._stack_is_fresh else ""
            # Add the dump's threads: an async job may be waiting for a thread, and in an isolated
            # runner every thread is the job's.
            if not stack or not shared or self.job.is_async:
                stack = stacks.from_dump(dump, self.job.function if shared else None, besides=stack)
            outcome = outcome._replace(trace=f"{outcome.trace}\n{stack or self._stack}".lstrip())
        return self.record(outcome, now, True)._replace(unlogged=not self._logged)

    def _outcome_without_runner(self, exit_code: int | None, now: float) -> AttemptOutcome:
        outcome = self.known_outcome or self._reason_to_stop(now)
        if outcome is None:
            message = "The process that held the run died."
            trace = f"The runner {describe_exit(exit_code)}.\n"
            return AttemptOutcome("interrupted", "worker_lost", message, trace=trace)
        if self._cleanup_deadline < math.inf:
            cause = "outlasted its grace" if self._ignored_stop else "lost its runner"
            trace = f"{outcome.trace}\nThe run {cause} during its cleanup, which was cut short.\n"
            return outcome._replace(trace=trace.lstrip())
        if self._ignored_stop:
            return outcome._replace(message=f"{outcome.message or ''} {KILLED}".lstrip())
        return outcome

    def add_log(self, text: str) -> None:
        self.log = (self.log + text)[-LOG_LIMIT:]

    def spent(self, now: float) -> int:
        return (self.claim.spent or 0) + micros(min(now, self._awaited_since) - self.began)

    def record(self, outcome: AttemptOutcome, now: float, killed: bool) -> AttemptRecord:
        claim, seconds = self.claim, now - self.began
        spent = claim.spent or 0
        if outcome.kind != "released":
            spent = max(0, self.spent(now))
        is_child = claim.parent is not None
        rest = (outcome, seconds, self.report, self.log, spent, killed, is_child, False)
        return tuple.__new__(AttemptRecord, claim[:3] + rest)


def describe_exit(code: int | None) -> str:
    if code is None:
        return "ended"
    if -code in signal.valid_signals():
        return f"was ended by a signal: {signal.strsignal(-code)}"
    return f"exited with status {code}"
