"""Server-sent events: a run whenever it changes, and a run's output, which also comes in pages.

One `Poller` reads the runs and tokens of all open streams at once, and one `Feed` their output.
"""

from __future__ import annotations

import asyncio
import contextlib
import copy
import json
import time
from collections import Counter
from collections.abc import AsyncGenerator, Iterator
from dataclasses import dataclass, field
from typing import Any

from fastapi import Request, Response
from fastapi.responses import StreamingResponse
from pydantic import BaseModel, Field
from starlette.concurrency import run_in_threadpool
from starlette.types import Receive, Scope, Send

from tenure._api import run_reads
from tenure._api.app import App
from tenure._api.run import Run
from tenure._api.run_json import as_json
from tenure._db.errors import Outage
from tenure._features.output import reading
from tenure._features.output.reading import News, Reader
from tenure._model.reports import OutputItem
from tenure._model.states import AT_REST, FINAL
from tenure._model.values import codec
from tenure._runs.runtime import runtime_of
from tenure._util.logs import warn_sparingly
from tenure._web.auth import tokens
from tenure._web.auth.access import Principal
from tenure._web.auth.authorizer import token_in
from tenure._web.problems import Problem
from tenure._web.request_context import RequestContext
from tenure.errors import Busy, InvalidArguments, NoResult, NotFound

RECHECK = 15.0
"""Seconds between the times that a stream asks the host's `authenticate` and `authorize` again."""
STREAM_LIMIT = 1_000
"""Open streams for one principal, in one process."""
END = "end"
HEADERS = {"X-Accel-Buffering": "no"}


@dataclass(eq=False)
class Watch:
    """One open stream. It holds only the run's latest snapshot, so no backlog can build up."""

    context: RequestContext
    run: Run[Any]
    token: str | None
    """`None` if the host has its own sign-in."""
    check_at: float
    changed: asyncio.Event = field(default_factory=asyncio.Event)
    over: bool = False
    """Whether the run is gone, or the reader is no longer let in."""

    async def recheck(self) -> bool:
        """Every `RECHECK` seconds, asks whether the reader is still let in. True if it asked."""
        if time.monotonic() < self.check_at:
            return False
        context = self.context
        # An outage need not end the stream, which has nothing new to show meanwhile.
        with contextlib.suppress(Outage, Busy):
            if self.token is not None:  # The poller looks after tokens.
                principal: Principal | None = context.principal
            else:
                principal = await context.authorizer.identify(context.request)
            asking = principal and RequestContext(context.request, context.authorizer, principal)
            if not (asking and await asking.readable([self.run])):
                self.over = True
        self.check_at = time.monotonic() + RECHECK
        return True


class Poller:
    """Updates all watches. Its task runs only while there are any, so it needs no lifespan."""

    def __init__(self, app: App) -> None:
        self._app = app
        self._watches: dict[asyncio.AbstractEventLoop, set[Watch]] = {}
        """By loop, since under WSGI each request has its own."""
        self._tasks: dict[asyncio.AbstractEventLoop, asyncio.Task[None]] = {}
        self.open: Counter[str] = Counter()

    @contextlib.contextmanager
    def watching(self, context: RequestContext, run: Run[Any]) -> Iterator[Watch]:
        token = token_in(context.request) if context.authorizer.uses_tokens else None
        watch = Watch(context, run, token, time.monotonic() + RECHECK)
        loop, name = asyncio.get_running_loop(), context.name
        watches = self._watches.setdefault(loop, set())
        if not watches:
            self._tasks[loop] = loop.create_task(self._poll(watches))
        watches.add(watch)
        self.open[name] += 1
        try:
            yield watch
        finally:
            self.open -= Counter([name])
            watches.discard(watch)
            if not watches:
                del self._watches[loop]
                self._tasks.pop(loop).cancel()

    async def _poll(self, watches: set[Watch]) -> None:
        while True:
            await asyncio.sleep(runtime_of(self._app).clock.intervals.events)
            # A watch that is added during the read is left alone: its snapshot may be the newer.
            asked = list(watches)
            ids = sorted({watch.run.id for watch in asked})
            given = {watch.token for watch in asked if watch.token is not None}
            try:
                # Not in Starlette's threads, where a burst of requests would go first.
                revoked = await asyncio.to_thread(tokens.revoked, self._app, given)
                found = await asyncio.to_thread(run_reads.get_many, self._app, ids)
            except (Outage, Busy) as error:
                warn_sparingly("Event streams get no updates for now. %s", error)
                continue
            except Exception as error:
                warn_sparingly("The watched runs could not be read: %r", error)
                continue
            for watch in asked:
                if (run := found.get(watch.run.id)) is None or watch.token in revoked:
                    watch.over = True
                    watch.changed.set()
                elif run != watch.run:
                    watch.run = run
                    watch.changed.set()


class EventStream(StreamingResponse):
    media_type: str = "text/event-stream"
    body_iterator: AsyncGenerator[str, None]

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        # Starlette leaves the generator to the garbage collector when a reader goes away.
        async with contextlib.aclosing(self.body_iterator):
            await super().__call__(scope, receive, send)


def run_stream(context: RequestContext, run: Run[Any]) -> Response:
    if _has_seen_the_end(context, run):
        return Response(status_code=204)
    _require_room(context)
    return EventStream(_run_events(context, run), headers=HEADERS)


def _has_seen_the_end(context: RequestContext, run: Run[Any]) -> bool:
    """Such a client gets a 204, the only answer that stops a browser from reconnecting."""
    return run.status in FINAL and context.request.headers.get("last-event-id") == END


def wants_stream(request: Request) -> bool:
    return EventStream.media_type in request.headers.get("accept", "")


def _require_room(context: RequestContext) -> None:
    if context.request.app.state.poller.open[context.name] >= STREAM_LIMIT:
        raise Problem(429, "rate_limited", f"You have {STREAM_LIMIT:,} streams open: the limit.")


def try_again(request: Request, problem: Problem) -> Response | None:
    """The answer to a stream that cannot begin just now, or `None` if the problem should be sent.

    After any status but 200, a browser's `EventSource` gives up for good.
    """
    route, from_browser = request.scope.get("route"), wants_stream(request)
    asks_for_output = from_browser and getattr(route, "name", None) == "get_output"
    if getattr(route, "response_class", None) is not EventStream and not asks_for_output:
        return None
    if problem.status != 503 and not (problem.status == 429 and from_browser):
        return None
    wait = int(problem.headers["Retry-After"]) * 1000
    return Response(f": {problem.code}\nretry: {wait}\n\n", media_type=EventStream.media_type)


async def _run_events(context: RequestContext, run: Run[Any]) -> AsyncGenerator[str, None]:
    with context.request.app.state.poller.watching(context, run) as watch:
        watch.changed.set()
        while not watch.over:
            if watch.changed.is_set():
                watch.changed.clear()
                run = watch.run
                last = f"id: {END}\n" if run.status in FINAL else ""
                yield f"{last}data: {json.dumps(as_json(run))}\n\n"
                if run.status in AT_REST:
                    return
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(watch.check_at - time.monotonic()):
                    await watch.changed.wait()
            if await watch.recheck():
                yield ":\n\n"  # The comment keeps the connection open.


# A run's output


class OutputPage(BaseModel):
    items: list[OutputItem]
    after: int = Field(description="Pass it as `after` for the next page.")
    more: bool = Field(description="Whether the next page is there already.")
    ended: bool = Field(description="Whether that was all, and the run has ended or needs review.")


def output_page(run: Run[Any], after: int) -> Response:
    reader = Reader(runtime_of(run), run.id, after, load=codec.plain_json)
    items = ", ".join(map(reading.item_json, reader.read()))
    rest = json.dumps({"after": reader.after, "more": reader.behind, "ended": reader.ended})
    return Response(f'{{"items": [{items}], {rest[1:]}', media_type="application/json")


@dataclass
class _SharedRead:
    """One read, for all the followers that have got to the same item of a run."""

    task: asyncio.Task[tuple[Reader, str] | None]
    followers: int = 0


class Feed:
    """Reads output for all followers. Its task runs only while any wait, so it needs no lifespan.

    It keeps everything by event loop, since under WSGI each request has its own.
    """

    def __init__(self, app: App) -> None:
        self._runtime = runtime_of(app)
        self._reads: dict[tuple[asyncio.AbstractEventLoop, str, int], _SharedRead] = {}
        self._waiting: dict[asyncio.AbstractEventLoop, dict[Reader, asyncio.Future[News]]] = {}
        self._tasks: set[asyncio.Task[None]] = set()

    async def advance(self, reader: Reader) -> tuple[Reader, str] | None:
        """Waits for more items. Returns a reader that is past them, and their events.

        Followers share both, so a reader is never changed. `None` means that the output is gone.
        """
        key = asyncio.get_running_loop(), reader.run_id, reader.after
        shared = self._reads.get(key)
        if shared is None or shared.task.done():
            task = asyncio.create_task(self._read(copy.copy(reader)))
            shared = self._reads[key] = _SharedRead(task)
        shared.followers += 1
        try:
            return await asyncio.shield(shared.task)
        finally:
            shared.followers -= 1
            if not shared.followers:
                shared.task.cancel()
                if self._reads.get(key) is shared:
                    del self._reads[key]

    async def _read(self, reader: Reader) -> tuple[Reader, str] | None:
        try:
            if not reader.behind or reader.hindered:
                head, chunks = await self._news(reader)
                if head is not None and chunks is not None:
                    return reader, _as_events(reader.take(head, chunks))
            return reader, await asyncio.to_thread(lambda: _as_events(reader.read()))
        except (NoResult, NotFound):
            return None

    async def _news(self, reader: Reader) -> News:
        """Waits until there is something new for a reader that has caught up."""
        loop = asyncio.get_running_loop()
        if loop not in self._waiting:
            self._waiting[loop] = {}
            self._tasks.add(task := loop.create_task(self._poll(loop)))
            task.add_done_callback(self._tasks.discard)
        waiting = self._waiting[loop]
        waiting[reader] = loop.create_future()
        try:
            return await waiting[reader]
        finally:
            del waiting[reader]

    async def _poll(self, loop: asyncio.AbstractEventLoop) -> None:
        waiting, read = self._waiting[loop], self._runtime.database.read
        try:
            while True:
                await asyncio.sleep(self._runtime.clock.intervals.output_read)
                if not (asked := waiting.copy()):
                    return
                try:
                    # Not in Starlette's threads, where a burst of requests would go first.
                    found = await asyncio.to_thread(read, reading.news, list(asked))
                except Exception as error:
                    warn_sparingly("Followers of output get no updates for now. %r", error)
                    continue
                for reader, news in found.items():
                    if not asked[reader].done():
                        asked[reader].set_result(news)
        finally:
            del self._waiting[loop]


async def output_stream(context: RequestContext, run: Run[Any], after: int) -> Response:
    if _has_seen_the_end(context, run):
        return Response(status_code=204)
    seen = context.request.headers.get("last-event-id") or str(after)
    if not (seen.isascii() and seen.isdigit() and len(seen) < 19):
        raise InvalidArguments("Last-Event-ID must be the id of an event of this stream.")
    _require_room(context)
    reader = Reader(runtime_of(run), run.id, int(seen), follow=True, load=codec.plain_json)
    # Read before the status is sent, so that output which has expired is a 410.
    first = await run_in_threadpool(lambda: _as_events(reader.read()))
    return EventStream(_output_events(context, run, reader, first), headers=HEADERS)


def _as_events(items: list[OutputItem]) -> str:
    return "".join(f"id: {item.seq}\ndata: {reading.item_json(item)}\n\n" for item in items)


async def _output_events(
    context: RequestContext, run: Run[Any], reader: Reader, text: str
) -> AsyncGenerator[str, None]:
    state = context.request.app.state
    with state.poller.watching(context, run) as watch:
        while not watch.over:
            yield text or ":\n\n"  # With no items, the comment keeps the connection open.
            if reader.head is not None and reader.ended:
                last = f"id: {END}\n" if reader.head.status in FINAL else ""
                yield f"{last}event: end\ndata: {json.dumps({'status': reader.head.status})}\n\n"
                return
            found = reader, ""
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(watch.check_at - time.monotonic()):
                    found = await state.feed.advance(reader)
            if found is None:
                return  # It has been purged. A browser connects again, and is told so.
            reader, text = found
            await watch.recheck()
