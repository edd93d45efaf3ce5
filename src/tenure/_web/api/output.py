"""A run's output over HTTP. One feed reads for all the followers, however many there are."""

from __future__ import annotations

import asyncio
import contextlib
import json
import time
from collections import Counter
from collections.abc import AsyncGenerator
from typing import Any

from fastapi import Response
from pydantic import BaseModel, Field
from starlette.concurrency import run_in_threadpool

from tenure._api.app import App
from tenure._api.run import Run
from tenure._features.output import reading
from tenure._features.output.reading import News, Reader
from tenure._model.reports import OutputItem
from tenure._model.states import FINAL
from tenure._model.values import codec
from tenure._runs.runtime import runtime_of
from tenure._util.logs import warn_sparingly
from tenure._web.api import events
from tenure._web.request_context import RequestContext
from tenure.errors import InvalidArguments, NoResult, NotFound


class OutputPage(BaseModel):
    items: list[OutputItem]
    after: int = Field(description="Pass it as `after` for the next page.")
    more: bool = Field(description="Whether the next page is there already.")
    ended: bool = Field(description="Whether that was all, and the run has ended or needs review.")


def page(run: Run[Any], after: int) -> Response:
    reader = Reader(runtime_of(run), run.id, after, load=codec.plain_json)
    items = ", ".join(map(reading.item_json, reader.read()))
    rest = json.dumps({"after": reader.after, "more": reader.behind, "ended": reader.ended})
    return Response(f'{{"items": [{items}], {rest[1:]}', media_type="application/json")


class Feed:
    """Runs while anyone follows, so it needs no lifespan events."""

    def __init__(self, app: App) -> None:
        self._runtime = runtime_of(app)
        self._waiting: dict[asyncio.AbstractEventLoop, dict[Reader, asyncio.Future[News]]] = {}
        """By loop, since under WSGI each request has its own."""
        self._tasks: set[asyncio.Task[None]] = set()

    async def news(self, reader: Reader) -> News:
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
        waiting = self._waiting[loop]
        try:
            while True:
                await asyncio.sleep(self._runtime.clock.intervals.output_read)
                if not (asked := waiting.copy()):
                    return
                try:
                    found = await run_in_threadpool(
                        self._runtime.database.read, reading.news, list(asked)
                    )
                except Exception as error:
                    warn_sparingly("Followers of output get no updates for now. %r", error)
                    continue
                for reader, news in found.items():
                    if not asked[reader].done():
                        asked[reader].set_result(news)
        finally:
            del self._waiting[loop]


async def stream(context: RequestContext, run: Run[Any], after: int) -> Response:
    seen = context.request.headers.get("last-event-id") or str(after)
    if seen == events.END and run.status in FINAL:
        return Response(status_code=204)  # the only answer that stops a browser reconnecting
    if not (seen.isascii() and seen.isdigit() and len(seen) < 19):
        raise InvalidArguments("Last-Event-ID must be the id of an event of this stream.")
    events.require_room(context)
    reader = Reader(runtime_of(run), run.id, int(seen), follow=True, load=codec.plain_json)
    # Read before the status is sent, so that output which has expired is a 410.
    first = await run_in_threadpool(reader.read)
    return events.EventStream(_events(context, run, reader, first), headers=events.HEADERS)


async def _events(
    context: RequestContext, run: Run[Any], reader: Reader, items: list[OutputItem]
) -> AsyncGenerator[str, None]:
    state = context.request.app.state
    state.poller.open[context.name] += 1
    try:
        check_at = time.monotonic() + events.RECHECK
        while True:
            # With no items, the comment keeps the connection open.
            yield (
                "".join(f"id: {i.seq}\ndata: {reading.item_json(i)}\n\n" for i in items) or ":\n\n"
            )
            if reader.head is not None and reader.ended:
                last = f"id: {events.END}\n" if reader.head.status in FINAL else ""
                yield f"{last}event: end\ndata: {json.dumps({'status': reader.head.status})}\n\n"
                return
            items = await _next(state.feed, reader, check_at)
            if time.monotonic() >= check_at:
                if not await events.still_allowed(context, run):
                    return
                check_at = time.monotonic() + events.RECHECK
    except (NoResult, NotFound):
        return  # It has been purged. A browser connects again, and is told so.
    finally:
        state.poller.open -= Counter([context.name])


async def _next(feed: Feed, reader: Reader, until: float) -> list[OutputItem]:
    if not reader.behind or reader.hindered:
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(until - time.monotonic()):
                head, chunks = await feed.news(reader)
            if head is not None and chunks is not None:
                return reader.take(head, chunks)
            return await run_in_threadpool(reader.read)
        return []
    return await run_in_threadpool(reader.read)
