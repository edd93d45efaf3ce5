"""A known principal's request. The API and the panel reach runs only through this."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from datetime import datetime
from typing import Annotated, Any
from urllib.parse import quote

from fastapi import Depends, Request
from starlette.concurrency import run_in_threadpool
from starlette.requests import ClientDisconnect

from tenure._api import loading, run_reads
from tenure._api.job import Job
from tenure._api.run import Run
from tenure._api.run_json import as_json
from tenure._features.messages import sending
from tenure._features.monitoring import overview
from tenure._model.states import Action as Recovery
from tenure._runs.rows import no_such_run
from tenure._runs.runtime import runtime_of
from tenure._runs.starting.requests import Call, checked_call
from tenure._runs.starting.starter import Starter, declaration_of, starter_of
from tenure._util.text import digest
from tenure._web.auth.access import Access, Action, Principal, about_run
from tenure._web.auth.authorizer import Authorizer, refuse_cross_site
from tenure._web.problems import Problem
from tenure.errors import AlreadyRunning, Busy, InvalidArguments, InvalidTransition, NotFound

BODY_LIMIT = 2_000_000
"""Twice the limit on arguments, which leaves room for a client's spaces and escapes."""
SEARCH_LIMIT = 2_000
"""How many runs one list asks `authorize` about, while it looks for runs that may be read."""
_START_TRIES = 20
_SEARCH_PAGE = 500


class RequestContext:
    def __init__(self, request: Request, authorizer: Authorizer, principal: Principal) -> None:
        self.request = request
        self.authorizer = authorizer
        self.app = authorizer.app
        self.runtime = runtime_of(self.app)
        self.principal = principal
        self.name = principal.name

    async def now(self) -> datetime:
        return await run_in_threadpool(overview.now, self.runtime)

    async def allowed(self, run: Run[Any] | None, *actions: Action) -> set[Action]:
        """Those of the actions that the principal may do to the run, or in general."""
        found = await self.authorizer.filter(actions, lambda a: about_run(self.principal, a, run))
        return set(found)

    async def sendable(self, run: Run[Any], signals: Sequence[str]) -> list[str]:
        return await self.authorizer.filter(
            signals, lambda name: about_run(self.principal, "signal", run, name)
        )

    async def require(self, action: Action) -> None:
        if not await self.allowed(None, action):
            raise _forbidden(action)

    async def readable(self, runs: Sequence[Run[Any]]) -> list[Run[Any]]:
        return await self.permitted("read", runs)

    async def permitted(self, action: Action, runs: Sequence[Run[Any]]) -> list[Run[Any]]:
        return await self.authorizer.filter(runs, lambda r: about_run(self.principal, action, r))

    async def runs_by_id(self, ids: Sequence[str]) -> list[Run[Any]]:
        """In the order of `ids`, without those that are gone or that the principal may not read."""
        found = await run_in_threadpool(run_reads.get_many, self.app, ids)
        return await self.readable([found[id] for id in ids if id in found])

    async def run(self, run_id: str, action: Action = "read") -> Run[Any]:
        run = await run_in_threadpool(self.app.get, run_id)
        allowed = await self.allowed(run, *dict.fromkeys(("read", action)))
        if "read" not in allowed:
            raise no_such_run(run_id)  # The same words as for a wrong id, so that ids stay secret.
        if action not in allowed:
            raise _forbidden(action)
        return run

    async def runs(
        self,
        *,
        limit: int,
        owner: str | None = None,
        before: Any = None,
        **filters: Any,
    ) -> list[Run[Any]]:
        def page(owner: str | None, size: int) -> list[Run[Any]]:
            return self.app.runs(owner=owner, before=before, limit=size, **filters)

        if not self.authorizer.has_rule:
            if self.principal.operator:
                return await run_in_threadpool(page, owner, limit)
            own = owner in (None, self.name)
            return await run_in_threadpool(page, self.name, limit) if own else []
        # A host's rule cannot be put in a query. So that others' runs cannot crowd out a
        # person's own, the search goes on among those alone once it has reached its limit.
        found: list[Run[Any]] = []
        for whose in [owner] if owner else [None, self.name]:
            for _ in range(SEARCH_LIMIT // _SEARCH_PAGE):
                seen = await run_in_threadpool(page, whose, _SEARCH_PAGE)
                found += await self.readable(seen)
                if len(found) >= limit or len(seen) < _SEARCH_PAGE:
                    return found[:limit]
                before = seen[-1].id
        return found

    def job(self, name: str) -> Job[..., Any]:
        if (job := loading.find(self.app, name)) is None:
            raise NotFound(f"There is no job {name!r:.200}.")
        return job

    def offered(self) -> list[Job[..., Any]]:
        """The jobs that the built-in rule lets this principal start."""
        everything = self.principal.operator
        return [
            job
            for job in loading.all_jobs(self.app)
            if everything or job.name in self.authorizer.exposed
        ]

    def offered_job(self, name: str) -> Job[..., Any]:
        """For a form, which reveals the job's parameters and their defaults."""
        job = self.job(name)
        if job.name not in [each.name for each in self.offered()]:
            raise _forbidden("start")
        return job

    async def start(self, name: str, args: Mapping[str, Any], request_id: str | None) -> Run[Any]:
        job = self.job(name)
        await self.require_start(job, ((), args))
        owned = job.using(owner=self.name, request_id=request_id)
        return await self._if_readable(await self.start_permitted(owned, ((), args)))

    async def _if_readable(self, run: Run[Any]) -> Run[Any]:
        """A repeated request may return another person's run, which the rule no longer shows."""
        if run.owner != self.name and not await self.readable([run]):
            raise await self._conflict(AlreadyRunning(""))
        return run

    async def require_start(self, job: Job[..., Any], call: Call) -> Access:
        """Raises unless the principal may make this start. Returns the question that was asked."""
        arguments = declaration_of(job).arguments
        default = self.principal.operator or job.name in self.authorizer.exposed
        try:
            # The rule sees converted values. Otherwise "7" would pass a rule that refuses 7.
            values, _ = await run_in_threadpool(checked_call, declaration_of(job), call)
        except InvalidArguments:
            if default or self.authorizer.has_rule:
                raise
            raise _forbidden("start") from None
        question = Access(
            principal=self.principal,
            action="start",
            job=job.name,
            args=arguments.with_defaults(values),
            default=default,
        )
        await self._require_yes(question)
        return question

    async def _require_yes(self, question: Access) -> None:
        if not await self.authorizer.allows(question):
            raise _forbidden(question.action)

    async def start_permitted(self, job: Job[..., Any], call: Call) -> Run[Any]:
        """Makes a start that `require_start` has allowed. A busy key may still forbid it."""
        if starter_of(job).options.get("if_running", declaration_of(job).if_running) == "refuse":
            return await self._creating(lambda: starter_of(job).start([call])[0])
        return await self._on_a_shared_key(job, lambda starter: starter.start([call])[0])

    async def _on_a_shared_key(
        self, job: Job[..., Any], start: Callable[[Starter], Run[Any]], value: Any = None
    ) -> Run[Any]:
        """Makes a start that may read, cancel or send to another run, which has the same key.

        The store calls `may` for that run while it holds locks, and a host's rule cannot be called
        there. So `may` refuses at first, the rule is asked, and the start is tried again.
        """
        granted: set[tuple[str, str]] = set()
        asked: list[Any] = []

        def may(action: str, run_id: str, owner: str | None) -> bool:
            asked.append(action)
            if self.authorizer.has_rule:
                return (action, run_id) in granted
            return self.principal.operator or owner == self.name

        for _ in range(_START_TRIES):
            try:
                asked.clear()
                return await run_in_threadpool(start, starter_of(job).using({"may": may}))
            except AlreadyRunning as error:
                if error.run is None or not asked:
                    raise await self._conflict(error) from None
                question = about_run(self.principal, asked[-1], error.run)
                question = replace(question, value=value) if asked[-1] == "send" else question
                if not await self.authorizer.allows(question):
                    raise await self._conflict(error) from None
                granted.add((asked[-1], error.run.id))
        raise Busy("The key keeps being taken and freed. Try again.")

    async def cancel(self, run_id: str, note: str | None, force: bool) -> Run[Any]:
        run = await self.run(run_id, "force_cancel" if force else "cancel")
        return await run_in_threadpool(run.cancel, by=self.name, note=note, force=force)

    async def recover(
        self, run_id: str, action: Recovery, attempt: int | None, note: str | None, force: bool
    ) -> Run[Any]:
        """`attempt` is the one that the person saw when they decided."""
        run = await self.run(run_id, "recover")
        if attempt not in (None, run.attempt):
            raise InvalidTransition(
                f"Run {run.id} has moved on to attempt {run.attempt}. Look at it again first."
            )
        return await run_in_threadpool(run.recover, action, by=self.name, note=note, force=force)

    async def resolve(self, run_id: str, effect: str, applied: bool, result: Any) -> Run[Any]:
        run = await self.run(run_id, "resolve")
        return await run_in_threadpool(
            run.resolve, effect, applied=applied, by=self.name, result=result
        )

    async def rerun(self, run_id: str, resume: bool, request_id: str | None = None) -> Run[Any]:
        run = await self.run(run_id, "rerun")
        return await self._creating(
            lambda: run.rerun(by=self.name, resume=resume, request_id=request_id)
        )

    async def run_to_signal(self, run_id: str) -> Run[Any]:
        """The check before the body is read. `signal` asks a host's rule later, with the value."""
        return await self.run(run_id, "read" if self.authorizer.has_rule else "signal")

    async def signal(self, run_id: str, name: str, value: Any) -> Run[Any]:
        run = await self.run(run_id)
        await self._require_yes(about_run(self.principal, "signal", run, name, value))
        return await run_in_threadpool(run.signal, name, value, by=self.name)

    async def send(self, run: Run[Any], value: Any, request_id: str | None) -> Run[Any]:
        """Sends a message. The caller has checked that the principal may read the run."""
        await self._require_yes(about_run(self.principal, "send", run, value=value))
        # The id includes the sender's name, since two people may choose the same one.
        request_id = request_id and digest(self.name, request_id)
        return await run_in_threadpool(run.send, value, by=self.name, request_id=request_id)

    async def send_by_key(
        self, name: str, args: Mapping[str, Any], value: Any, request_id: str | None
    ) -> Run[Any]:
        job = self.job(name)
        start = await self.require_start(job, ((), args))
        # There may be no run yet, and the rule must see that message too.
        await self._require_yes(replace(start, action="send", value=value, default=True))
        run = await self._on_a_shared_key(
            job.using(owner=self.name, request_id=request_id),
            lambda starter: sending.to_key(starter, value, ((), args), None),
            value,
        )
        return await self._if_readable(run)

    async def wake(self, run_id: str) -> Run[Any]:
        run = await self.run(run_id, "wake")
        return await run_in_threadpool(run.wake, by=self.name)

    async def erase(self, run_id: str) -> None:
        run = await self.run(run_id, "erase")
        await run_in_threadpool(run.erase, by=self.name)

    async def _creating(self, create: Callable[[], Run[Any]]) -> Run[Any]:
        try:
            return await run_in_threadpool(create)
        except AlreadyRunning as error:
            raise await self._conflict(error) from None

    async def _conflict(self, error: AlreadyRunning) -> Problem:
        # The error's own text names the other run and its key, which not everyone may read.
        if error.run is not None and await self.readable([error.run]):
            return Problem(409, "already_running", str(error), run=as_json(error.run))
        detail = "This work is already under way. Try again when it has ended."
        return Problem(409, "already_running", detail)


def _forbidden(action: Action) -> Problem:
    return Problem(403, "forbidden", f"You do not have the permission `{action}` here.")


async def authenticate_request(request: Request) -> RequestContext:
    authorizer: Authorizer = request.app.state.authorizer
    principal = await authorizer.identify(request)
    if principal is None:
        detail = "A valid token is needed." if authorizer.uses_tokens else "Sign in first."
        raise Problem(401, "unauthenticated", detail, headers={"WWW-Authenticate": "Bearer"})
    # Refused before it is counted, so that another site cannot use up a person's rate limit.
    refuse_cross_site(request)
    authorizer.count_request(principal)
    request.state.tenure_context = context = RequestContext(request, authorizer, principal)
    return context


Authenticated = Annotated[RequestContext, Depends(authenticate_request)]


def prefix(request: Request) -> str:
    """Where the app is mounted, with no slash at the end."""
    return quote(request.scope.get("root_path", "").rstrip("/"))


async def read_body(request: Request) -> bytes:
    too_large = Problem(413, "too_large", f"The body is over the limit of {BODY_LIMIT:,} bytes.")
    declared = request.headers.get("content-length", "")
    if declared.isdecimal() and int(declared[:20]) > BODY_LIMIT:
        raise too_large
    body = bytearray()
    try:
        async for chunk in request.stream():
            body += chunk
            if len(body) > BODY_LIMIT:
                raise too_large
    except ClientDisconnect:
        raise Problem(400, "incomplete", "The body was cut short.") from None
    return bytes(body)
