"""A run's output over HTTP. One feed reads for all the followers, however many there are."""

from __future__ import annotations

import asyncio
import contextlib
import copy
import json
import time
from collections.abc import AsyncGenerator
from dataclasses import dataclass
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


@dataclass
class _Step:
    """One read, for all the followers that have got to the same item of a run."""

    task: asyncio.Task[tuple[Reader, str] | None]
    followers: int = 0


class Feed:
    """Runs while anyone follows, so it needs no lifespan events.

    It keeps everything by event loop, since under WSGI each request has its own.
    """

    def __init__(self, app: App) -> None:
        self._runtime = runtime_of(app)
        self._steps: dict[tuple[asyncio.AbstractEventLoop, str, int], _Step] = {}
        self._waiting: dict[asyncio.AbstractEventLoop, dict[Reader, asyncio.Future[News]]] = {}
        self._tasks: set[asyncio.Task[None]] = set()

    async def advance(self, reader: Reader) -> tuple[Reader, str] | None:
        """Waits for more items. Returns a reader that is past them, and their events.

        Followers share both, so a reader is never changed. `None` means that the output is gone.
        """
        key = asyncio.get_running_loop(), reader.run_id, reader.after
        step = self._steps.get(key)
        if step is None or step.task.done():
            step = self._steps[key] = _Step(asyncio.create_task(self._read(copy.copy(reader))))
        step.followers += 1
        try:
            return await asyncio.shield(step.task)
        finally:
            step.followers -= 1
            if not step.followers:
                step.task.cancel()
                if self._steps.get(key) is step:
                    del self._steps[key]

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


async def stream(context: RequestContext, run: Run[Any], after: int) -> Response:
    seen = context.request.headers.get("last-event-id") or str(after)
    if seen == events.END and run.status in FINAL:
        return Response(status_code=204)  # the only answer that stops a browser reconnecting
    if not (seen.isascii() and seen.isdigit() and len(seen) < 19):
        raise InvalidArguments("Last-Event-ID must be the id of an event of this stream.")
    events.require_room(context)
    reader = Reader(runtime_of(run), run.id, int(seen), follow=True, load=codec.plain_json)
    # Read before the status is sent, so that output which has expired is a 410.
    first = await run_in_threadpool(lambda: _as_events(reader.read()))
    return events.EventStream(_events(context, run, reader, first), headers=events.HEADERS)


def _as_events(items: list[OutputItem]) -> str:
    return "".join(f"id: {item.seq}\ndata: {reading.item_json(item)}\n\n" for item in items)


async def _events(
    context: RequestContext, run: Run[Any], reader: Reader, text: str
) -> AsyncGenerator[str, None]:
    state = context.request.app.state
    with state.poller.watching(context, run) as watch:
        while not watch.over:
            yield text or ":\n\n"  # With no items, the comment keeps the connection open.
            if reader.head is not None and reader.ended:
                last = f"id: {events.END}\n" if reader.head.status in FINAL else ""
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
