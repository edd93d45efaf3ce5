"""Pydantic AI agents in jobs. Needs the `pydantic-ai` extra.

Model requests and tool calls are steps, a tool may be an effect, an approval waits for a signal,
and the model's text is the run's output. This module uses only the public names of both libraries.
"""

from __future__ import annotations

import asyncio
import concurrent.futures
import contextlib
import hashlib
import inspect
import threading
import uuid
from collections import Counter
from collections.abc import AsyncIterable, Awaitable, Callable, Coroutine, Iterator, Mapping
from contextvars import ContextVar, copy_context
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime, timedelta
from functools import partial
from typing import Any, TypeVar, overload

from pydantic import JsonValue

from tenure import AsyncContext, Context, Misuse, Stop, WaitTimeout

try:
    from pydantic_ai import AgentRunResult, RunContext, ToolDefinition, durable_exec, messages
    from pydantic_ai.agent import AbstractAgent, EventStreamHandler
    from pydantic_ai.models import Model
except ModuleNotFoundError as error:
    raise ImportError(
        f"{error.name} is missing. Install Tenure with its `pydantic-ai` extra."
    ) from error

__all__ = ["TenureDurability", "effect", "effect_key", "run_agent"]

Deps = TypeVar("Deps")
Output = TypeVar("Output")

_METADATA = "tenure"
_TOOL_RESULT = "tenure_tool_result"
"""Marks what an effect's tool returned, as opposed to a value from `verify` or from a person."""


@overload
def run_agent(
    ctx: Context, name: str, agent: AbstractAgent[Any, Output], /, *args: Any, **options: Any
) -> AgentRunResult[Output]: ...
@overload
def run_agent(
    ctx: AsyncContext, name: str, agent: AbstractAgent[Any, Output], /, *args: Any, **options: Any
) -> Coroutine[Any, Any, AgentRunResult[Output]]: ...
def run_agent(
    ctx: Context | AsyncContext,
    name: str,
    agent: AbstractAgent[Any, Any],
    /,
    *args: Any,
    **options: Any,
) -> Any:
    """Calls `agent.run(*args, **options)` so that a replay repeats none of its finished work.

    In an async job, await it. Like a step's name, `name` may be used once in a run.
    """
    if TenureDurability.from_agent(agent) is None:
        raise Misuse(
            f"The agent {agent.name!r} would repeat its work at each replay. "
            "Create it with capabilities=[TenureDurability()]."
        )
    if isinstance(ctx, Context):
        with _entering(_Scope(ctx, name, ctx.step(name, lambda: uuid.uuid4().hex))):
            return agent.run_sync(*args, **options)

    async def run() -> Any:
        with _entering(_Scope(ctx, name, await ctx.step(name, lambda: uuid.uuid4().hex))):
            return await agent.run(*args, **options)

    return run()


def effect(
    *, idempotent: bool = False, verify: Callable[[str], object] | None = None
) -> dict[str, Any]:
    """A tool's `metadata` that makes each of its calls an effect. See `Context.effect`."""
    return {_METADATA: {"idempotent": idempotent, "verify": verify}}


def effect_key() -> str:
    """In a tool that is an effect, the key of this call. It is the same in every attempt."""
    scope = _scope.get()
    if scope is None or scope.key is None:
        raise Misuse("Only a tool that is an effect has a key. Give the tool metadata=effect().")
    return scope.key


@dataclass(frozen=True)
class _Scope:
    """Where in a job an agent's code is running."""

    ctx: Context | AsyncContext
    name: str
    """What the names of records begin with."""
    id: str
    """Random and recorded. After `ctx.restart` the names come round again, but this does not."""
    counts: Counter[str] = field(default_factory=Counter)
    run_names: dict[str | None, str] = field(default_factory=dict)
    """The name of each agent run, by Pydantic AI's id. There are several if a tool delegates."""
    call: _ToolCall | None = None
    depth: int = 0
    """How many steps and effects are around this code. Only the outermost is recorded."""
    key: str | None = None

    def numbered(self, name: str) -> str:
        self.counts[name] += 1
        return name if self.counts[name] == 1 else f"{name}:{self.counts[name]}"

    def position(self, run: RunContext[Any] | None) -> str:
        """Names a turn of the agent, or a tool call in it, whatever order the calls run in."""
        if run is None:
            return self.name
        turn = f"{self.run_names.get(run.run_id, self.name)}:{run.run_step}"
        # The model chooses a call's id, which may be of any length.
        return f"{turn}:{_digest(run.tool_call_id, 12)}" if run.tool_call_id else turn

    async def step(self, name: str, body: Callable[[], Awaitable[Any]]) -> Any:
        return await self.use(self.ctx.step, name, lambda: self.inside(body))

    async def inside(self, body: Callable[[], Awaitable[Any]], key: str | None = None) -> Any:
        with _entering(replace(self, depth=self.depth + 1, key=key)):
            return await body()

    async def use(self, method: Callable[..., Any], *args: Any, **options: Any) -> Any:
        """Awaits a method of the job's context, of either kind."""
        if isinstance(self.ctx, Context):
            return await _on_a_thread(self.ctx, partial(method, **options), *args)
        return await method(*args, **options)


@dataclass
class _ToolCall:
    effect_options: Mapping[str, Any] | None
    recorded: bool = False


class _Settled(Exception):
    """Carries a result from `verify` or a person past Pydantic AI's decoding of records."""


_scope: ContextVar[_Scope | None] = ContextVar("tenure_agent", default=None)


@contextlib.contextmanager
def _entering(scope: _Scope) -> Iterator[None]:
    token = _scope.set(scope)
    try:
        yield
    finally:
        _scope.reset(token)


def _current() -> _Scope:
    scope = _scope.get()
    assert scope is not None
    return scope


def _digest(text: str, length: int) -> str:
    return hashlib.sha256(text.encode(errors="replace")).hexdigest()[:length]


async def _on_a_thread(ctx: Context, method: Callable[..., Any], *args: Any) -> Any:
    """Calls a blocking method of a `def` job's context. Its function runs on the agent's loop."""
    loop, cancelled = asyncio.get_running_loop(), threading.Event()

    def on_the_loop(function: Callable[..., Any], *given: Any) -> Any:
        future = asyncio.run_coroutine_threadsafe(function(*given), loop)
        try:
            while not concurrent.futures.wait([future], timeout=0.05).done:
                if cancelled.is_set():
                    raise asyncio.CancelledError
                ctx.check()
            return future.result()
        finally:
            future.cancel()

    blocking = [partial(on_the_loop, each) if callable(each) else each for each in args]
    # A thread of its own: parallel tool calls could fill a shared pool that the tools need too.
    thread = concurrent.futures.ThreadPoolExecutor(1)
    done = loop.run_in_executor(thread, partial(copy_context().run, method, *blocking))
    try:
        return await asyncio.shield(done)
    finally:
        cancelled.set()
        await asyncio.gather(done, return_exceptions=True)
        thread.shutdown()


async def _emit_text(
    run: RunContext[Any], events: AsyncIterable[messages.AgentStreamEvent]
) -> None:
    scope = _scope.get()
    async for event in events:
        match event:
            case (
                messages.PartStartEvent(part=messages.TextPart(content=text))
                | messages.PartDeltaEvent(delta=messages.TextPartDelta(content_delta=text))
            ) if text and scope is not None and scope.depth == 1:
                scope.ctx.emit(text)


class TenureDurability(durable_exec.BaseDurabilityCapability[Deps]):
    """The capability that an agent needs for `run_agent`. Elsewhere the agent runs as usual.

    By default the model's text is emitted as the run's output. `event_stream_handler` replaces
    that, and `None` turns streaming off. `models` names the other models that a run may choose.
    """

    engine_spec = durable_exec.DurabilityEngineSpec(
        engine_name="Tenure",
        durable_unit_noun="step",
        durable_container_noun="job",
        codec=durable_exec.JSON_CODEC,
        serialization_failure=lambda error: Misuse(f"An agent's value cannot be stored: {error}"),
        toolset_lifecycles={
            "function": "enter-always",
            "mcp": "enter-in-durable-unit",
            "dynamic": "enter-never",
        },
        # These would not be recorded, so each replay would call their tools again.
        unsupported_runtime_toolset_kinds=frozenset({"function", "mcp", "dynamic"}),
        control_flow_error_types=(Stop,),
    )

    def __init__(
        self,
        *,
        models: Mapping[str, Model] | None = None,
        event_stream_handler: EventStreamHandler[Deps] | None = _emit_text,
        name: str | None = None,
    ) -> None:
        super().__init__(models=models, event_stream_handler=event_stream_handler, name=name)
        self._only_emits = event_stream_handler is _emit_text

    @property
    def in_durable_context(self) -> bool:
        return _scope.get() is not None

    @property
    def has_wrap_run_event_stream(self) -> bool:
        # Outside a job there is no output, and so no reason to make the model stream.
        return self.in_durable_context if self._only_emits else super().has_wrap_run_event_stream

    def get_durable_operation_backend(self) -> durable_exec.DurableOperationBackend[None]:
        return _Backend(records_events=not self._only_emits)

    def external_event_waiter(self) -> durable_exec.ExternalEventWaiter:
        return _Signals()

    def get_default_run_id(self) -> str | None:
        if (scope := _scope.get()) is None or scope.depth:
            return None
        name = scope.numbered(scope.name)
        run_id = _digest(scope.id + name, 32)
        scope.run_names[run_id] = name
        return run_id

    def get_default_conversation_id(self, run_id: str) -> str | None:
        return durable_exec.conversation_id_from_run_id(run_id) if self.in_durable_context else None

    async def get_run_start_time(self, run_id: str) -> datetime | None:
        async def now() -> datetime:
            return datetime.now(UTC)

        if (scope := _scope.get()) is None or scope.depth:
            return None
        began: datetime = await scope.step(scope.numbered(f"{scope.name}:began"), now)
        return began

    async def durable_sleep(self, seconds: float) -> None:
        scope = _current()
        name = scope.numbered(f"{scope.name}:sleep")
        await scope.use(scope.ctx.wait_until, name, max(seconds, 0))

    async def wrap_tool_execute(
        self, ctx: RunContext[Deps], *, tool_def: ToolDefinition, **details: Any
    ) -> Any:
        execute = partial(super().wrap_tool_execute, ctx, tool_def=tool_def, **details)
        scope, declared = _scope.get(), (tool_def.metadata or {}).get(_METADATA)
        if declared is not None and (scope is None or scope.depth or tool_def.durable is False):
            raise _unprotected(tool_def)
        if scope is None or scope.depth:
            return await execute()
        # One approval is for one call, so an approved call is an effect even if none was declared.
        call = _ToolCall({} if declared is None and ctx.tool_call_approved else declared)
        try:
            with _entering(replace(scope, name=scope.position(ctx), call=call)):
                result = await execute()
        except _Settled as settled:
            return settled.args[0]
        if declared is not None and not call.recorded:
            raise _unprotected(tool_def)
        return result


def _unprotected(tool: ToolDefinition) -> Misuse:
    return Misuse(
        f"The tool {tool.name!r} is an effect, but this call of it cannot be recorded. Run its "
        "agent with run_agent, outside any other tool's step, and make it a function or MCP tool "
        "without durable=False."
    )


class _WholeParameters(durable_exec.CacheIdentity[Any]):
    """Hands an operation's parameters to `execute`, which names the record after them."""

    def project(self, params: Any) -> tuple[object, ...]:
        return (params,)


class _Backend(durable_exec.JournalCallableOperationBackend[None]):
    def __init__(self, *, records_events: bool) -> None:
        config = durable_exec.RoleBasedOperationConfig(
            model=None, event=None, capability=None, tool=None
        )
        super().__init__(agent_name="", config=config)
        self._records_events = records_events

    def bind(self, operation: durable_exec.DurableOperation[Any, Any, Any]) -> Any:
        return super().bind(replace(operation, cache_identity=_WholeParameters()))

    def execution_attempt(self) -> int:
        return _current().ctx.attempt

    async def execute(
        self,
        *,
        operation_id: durable_exec.DurableOperationId,
        name: str,
        body: Callable[[], Awaitable[object]],
        cache_key: tuple[Any, ...],
        config: None,
    ) -> object:
        scope, (params,) = _current(), cache_key
        if scope.depth:
            return await scope.inside(body, scope.key)
        position = scope.position(getattr(params, "ctx", None) or params.run_context)
        match operation_id:
            case durable_exec.EventStreamHandlerId() if not self._records_events:
                return await body()
            case durable_exec.ModelRequestId():
                # The name leaves out the model. Otherwise a deploy that changed it would ask anew,
                # and the new answer's tool calls would repeat those that were already made.
                name = "model"
            case durable_exec.ToolsetCallToolId():
                name = params.name
                if scope.call is not None and scope.call.effect_options is not None:
                    scope.call.recorded = True
                    name = scope.numbered(f"{position}:{name}")
                    return await _as_effect(scope, name, body, **scope.call.effect_options)
        return await scope.step(scope.numbered(f"{position}:{name.removeprefix('__')}"), body)


async def _as_effect(
    scope: _Scope,
    name: str,
    body: Callable[[], Awaitable[object]],
    idempotent: bool = False,
    verify: Callable[[str], Any] | None = None,
) -> object:
    async def call(key: str) -> object:
        return {_TOOL_RESULT: await scope.inside(body, key)}

    if isinstance(scope.ctx, Context) and inspect.iscoroutinefunction(verify):
        verify = partial(lambda function, key: asyncio.run(function(key)), verify)
    result = await scope.use(scope.ctx.effect, name, call, idempotent=idempotent, verify=verify)
    if isinstance(result, dict) and _TOOL_RESULT in result:
        return result[_TOOL_RESULT]
    raise _Settled(result)


class _Signals(durable_exec.ExternalEventWaiter):
    """Waits for an approval, or any other answer. The token is the name of a signal."""

    async def wait(
        self, name: str, *, ask: Callable[[str], Awaitable[JsonValue]], timeout: timedelta | None
    ) -> JsonValue:
        scope = _current()
        question = scope.numbered(f"{scope.name}:{name}")
        token = f"{name}:{_digest(scope.id + question, 16)}"
        with durable_exec.durable_unit_scope():
            answer: JsonValue = await scope.step(question, lambda: ask(token))
        if answer is None:
            try:
                answer = await scope.use(scope.ctx.wait_for, token, timeout=timeout)
            except WaitTimeout:
                raise durable_exec.ExternalEventError(f"Nobody answered in {timeout}.") from None
        return answer
