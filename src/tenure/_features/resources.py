"""`@app.resource`: opening one at its first use, sharing it, and closing it at the end.

A synchronous resource is opened once in a process. An async one is opened once for each event loop,
and a runner has one loop.
"""

from __future__ import annotations

import asyncio
import atexit
import contextlib
import inspect
import os
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import Future, wait
from contextvars import Context, ContextVar
from typing import Any, Generic, TypeVar, cast

from tenure._attempt.attempt import Attempt, Extension
from tenure._attempt.error_reports import current_attempt
from tenure._model.messages import AwaitsResource, GotResource
from tenure._model.outcome import AttemptOutcome
from tenure._util.awaiting import lasting_tasks, on_thread, outside_a_loop
from tenure._util.clock import monotonic
from tenure._util.logs import log
from tenure._util.python_insides import running_loop
from tenure._util.units import invalid
from tenure.errors import Misuse

T_co = TypeVar("T_co", covariant=True)

around_opening: Callable[[], contextlib.AbstractContextManager[object]] = contextlib.nullcontext
"""An isolated runner sets this, to keep what a resource sets and starts while it opens."""

_POLL = 0.05
_needed_by: ContextVar[tuple[Resource[Any], ...]] = ContextVar("tenure_resources", default=())
"""The resources whose functions are under way here, outermost first."""
_lock = threading.Lock()
_instances: dict[tuple[Resource[Any], asyncio.AbstractEventLoop | None], _Instance] = {}
"""The instances that are opening or open. The open ones are in the order of their opening."""
_overrides: dict[Resource[Any], Any] = {}


class Resource(Generic[T_co]):
    """Something that is slow to open, such as a model, and that a runner's runs share."""

    def __init__(self, function: Callable[[], Any], timeout: float) -> None:
        self.is_async = inspect.isasyncgenfunction(function)
        if not (self.is_async or inspect.isgeneratorfunction(function)):
            expected = "a function with one `yield`, not decorated with `contextmanager`"
            raise invalid("A resource", function, expected)
        try:
            inspect.signature(function).bind()
        except TypeError:
            raise invalid("A resource", function, "a function that needs no arguments") from None
        self.function = function
        self.name: str = getattr(function, "__name__", repr(function))
        self.timeout = timeout

    def get(self) -> T_co:
        """What the function yields. The first call in a process opens it, and others wait for that.

        Raises what the function raised, and the next call then tries again.
        """
        if self in _overrides:
            return cast(T_co, _overrides[self])
        if self.is_async:
            raise Misuse(f"The resource {self.name} is async. Use `await {self.name}.aget()`.")
        instance, is_new = self._instance(None)
        if not instance.is_open:
            with instance.awaited() as keep_waiting:
                if is_new:
                    instance.context.run(instance.open)
                while keep_waiting():
                    wait([instance.settled], _POLL)
        return cast(T_co, instance.value)

    async def aget(self) -> T_co:
        """`get`, under asyncio. A resource that is not async is opened on a thread."""
        if self in _overrides:
            return cast(T_co, _overrides[self])
        loop = asyncio.get_running_loop()
        instance, is_new = self._instance(loop if self.is_async else None)
        if not instance.is_open:
            with instance.awaited() as keep_waiting:
                if is_new and self.is_async:
                    instance.task = loop.create_task(instance.hold(), context=instance.context)
                elif is_new:
                    on_thread(instance.context.run, instance.open)
                settled = asyncio.wrap_future(instance.settled)
                while keep_waiting():
                    await asyncio.wait([settled], timeout=_POLL)
        return cast(T_co, instance.value)

    def _instance(self, loop: asyncio.AbstractEventLoop | None) -> tuple[_Instance, bool]:
        """Also returns whether the caller is the one who must open it."""
        with _lock:
            found = _instances.get((self, loop))
            if found is not None and found.is_open:
                return found, False
            if self in (chain := _needed_by.get()):
                names = " needs ".join(each.name for each in (*chain, self))
                raise Misuse(f"A resource cannot open, because it needs itself: {names}.")
            if found is not None and not found.is_late:
                return found, False
            made = _instances[self, loop] = _Instance(self, loop)
            return made, True


class _Instance:
    """One call of a resource's function, from its beginning until it has closed."""

    value: Any = None
    is_open = False
    task: asyncio.Task[None] | None = None
    """Holds an async resource open. Task groups must end in the task that began them."""
    _error: BaseException | None = None

    def __init__(self, resource: Resource[Any], loop: asyncio.AbstractEventLoop | None) -> None:
        self._resource = resource
        self._key = (resource, loop)
        self._give_up_at = monotonic() + resource.timeout
        self._pid = os.getpid()
        self._closing = contextlib.ExitStack()
        self.settled: Future[None] = Future()
        """Done once it has opened or failed."""
        self.context = Context()
        """Empty, so that nothing of the run that came first, such as its tenant, stays in it."""
        self.context.run(_needed_by.set, (*_needed_by.get(), resource))

    @property
    def is_late(self) -> bool:
        return not self.is_open and monotonic() >= self._give_up_at

    @contextlib.contextmanager
    def awaited(self) -> Iterator[Callable[[], bool]]:
        """Pauses the caller's budgets during the block, and yields `keep_waiting`.

        That function raises if the opening has failed or timed out, or if the attempt must stop.
        """
        name, timeout = self._resource.name, self._resource.timeout
        message = f"The resource {name} did not open within {timeout:g} s."
        late = AttemptOutcome("timed_out", "resource_timeout", message)
        # If one resource needs another, the run waits only once, under the outer one's timeout.
        attempt = None if _needed_by.get() else current_attempt()

        def keep_waiting() -> bool:
            if self._error is not None:
                raise self._error
            if self.is_open:
                return False
            if self.is_late:
                raise TimeoutError(message) if attempt is None else attempt.abort(late)
            if attempt is not None:
                attempt.raise_if_due()
            return True

        if attempt is None:
            yield keep_waiting
        else:
            with ResourceWaits.of(attempt).waiting(self._give_up_at, late):
                yield keep_waiting

    def open(self) -> None:
        with self._reporting_errors(), contextlib.ExitStack() as stack:
            with around_opening():
                value = stack.enter_context(contextlib.contextmanager(self._resource.function)())
            if self._share(value):
                self._closing = stack.pop_all()

    async def hold(self) -> None:
        """Opens an async resource, and closes it when this task is cancelled."""
        manager = contextlib.asynccontextmanager(self._resource.function)
        with self._reporting_errors():
            async with contextlib.AsyncExitStack() as stack:
                others = asyncio.all_tasks() - {self.task}
                with around_opening():
                    async with asyncio.timeout(self._give_up_at - monotonic()):
                        value = await stack.enter_async_context(manager())
                if self._share(value):
                    lasting_tasks.update(asyncio.all_tasks() - others)
                    with contextlib.suppress(asyncio.CancelledError):
                        await asyncio.Future()
                    self._forget()

    def _share(self, value: object) -> bool:
        """Hands the value to the callers. Returns False if they have already timed out."""
        with _lock:
            if self.is_late or _instances.get(self._key) is not self:
                return False
            self.value, self.is_open = value, True
            _instances[self._key] = _instances.pop(self._key)
        self.settled.set_result(None)
        return True

    @contextlib.contextmanager
    def _reporting_errors(self) -> Iterator[None]:
        """Hands an error to the waiting callers. If the resource had opened, it is logged."""
        name = self._resource.name
        try:
            yield
        except BaseException as error:
            self._forget()
            if self.is_open:
                log.error("The resource %s failed after it had opened.", name, exc_info=error)
            elif not self.is_late:
                if isinstance(error, asyncio.CancelledError):
                    # Raised in a caller, that would look as if the caller had been cancelled.
                    error = RuntimeError("The task was cancelled.")
                error.add_note(f"This was raised while the resource {name} opened.")
                self._error = error
                self.settled.set_result(None)

    def _forget(self) -> None:
        with _lock:
            if _instances.get(self._key) is self:
                del _instances[self._key]

    def close(self) -> None:
        self._forget()
        if self._pid != os.getpid():
            return  # it belongs to the process that forked this one
        if (task := self.task) is None:
            with self._reporting_errors():
                self.context.run(self._closing.close)
            return

        async def end() -> None:
            task.cancel()
            await asyncio.wait([task])

        loop = task.get_loop()
        if loop is running_loop():
            task.cancel()  # to wait here would block the loop that has to close it
        elif loop.is_running():
            asyncio.run_coroutine_threadsafe(end(), loop).result()
        elif not loop.is_closed():
            outside_a_loop(lambda: loop.run_until_complete(end()))


@atexit.register
def close_all() -> None:
    """The last to open is the first to close, so a resource outlasts those that use it."""
    for instance in reversed(list(_instances.values())):
        if instance.is_open:
            instance.close()


@contextlib.contextmanager
def apart() -> Iterator[None]:
    """For a sandbox: the block opens its own resources. They and its overrides end with it."""
    instances, overrides = dict(_instances), dict(_overrides)
    _instances.clear()
    try:
        yield
    finally:
        close_all()
        _instances.clear()
        _instances.update(instances)
        _overrides.clear()
        _overrides.update(overrides)


def override(resource: Resource[Any], value: object) -> None:
    if not isinstance(resource, Resource):
        raise invalid("What is overridden", resource, "a function with `@app.resource`")
    _overrides[resource] = value


class ResourceWaits(Extension):
    """Several of a job's tasks may wait at once. That time counts only once."""

    def __init__(self, attempt: Attempt) -> None:
        super().__init__(attempt)
        self._lock = threading.Lock()
        self._waits: list[AwaitsResource] = []

    @contextlib.contextmanager
    def waiting(self, until: float, late: AttemptOutcome) -> Iterator[None]:
        """If the block is stuck past `until`, the supervisor kills it and records `late`."""
        attempt = self._attempt
        this = AwaitsResource(attempt.id, until, late)
        with self._lock:
            if not self._waits:
                attempt.pause_budgets()
            self._waits.append(this)
            self._report_earliest()
        try:
            yield
        finally:
            with self._lock:
                self._waits.remove(this)
                if self._waits:
                    self._report_earliest()
                else:
                    self._resume()

    def _resume(self) -> None:
        attempt = self._attempt
        if attempt.stages is not None and attempt.paused_at is not None:
            attempt.stages.excuse(attempt.paused_at)
        attempt.host.send(GotResource(attempt.id, attempt.resume_budgets()))

    def _report_earliest(self) -> None:
        self._attempt.host.send(min(self._waits, key=lambda wait: wait.until))
