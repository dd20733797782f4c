"""openJiuwen's names, imported without its side effects, and the private details that we rely on.

Import openJiuwen through this module. tests/integrations/test_openjiuwen.py fails when one of these details changes.
"""

from __future__ import annotations

import gc
import logging
import os
import sys
import warnings
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache
from types import SimpleNamespace
from typing import Any
from unittest.mock import patch

from pytest_s1a.core.errors import ModelError, S1AError
from pytest_s1a.core.text import printable

Send = Callable[[dict[str, Any]], Awaitable[dict[str, Any]]]

_NOT_IN_BODY = (
    *("extra_body", "extra_headers", "extra_query", "custom_headers", "timeout", "parser", "output_parser"),
    *("request_purpose", "context_operation_id", "session_id", "parent_session_id", "tracer_record_data"),
)
_caller: ContextVar[tuple[Any, Any]] = ContextVar("caller", default=(None, None))  # a model, and its agent's parameters
_send: ContextVar[Send] = ContextVar("send")


class _LogTap(logging.Filter):
    """Takes each record for the episode, and keeps it from every handler, pytest's too."""

    lines: list[str] | None = None

    def filter(self, record: logging.LogRecord) -> bool:
        message = record.getMessage()
        # Every agent reports that the optional redis is missing.
        if self.lines is not None and "No module named 'redis'" not in message and len(self.lines) < _MAX_LOG_LINES:
            self.lines.append(f"{record.levelname} {record.name}: {message[:_MAX_LOG_LINE]}")
        return False


_MAX_LOG_LINES = 200
_MAX_LOG_LINE = 2000
_tap = _LogTap()


@cache
def silence() -> None:
    """Keep openJiuwen's log off the terminal and out of the working directory, for the rest of the process."""
    from openjiuwen.core.common import logging as theirs
    from openjiuwen.core.common.logging.log_config import configure_log_config

    configure_log_config({"level": "WARNING", "output": [], "interface_output": [], "performance_output": []})
    for lazy in [value for value in vars(theirs).values() if isinstance(value, theirs.LazyLogger)]:
        lazy.logger().addFilter(_tap)


@contextmanager
def logging_to(lines: list[str]) -> Iterator[None]:
    _tap.lines = lines
    try:
        yield
    finally:
        _tap.lines = None


@contextmanager
def _quick_and_quiet() -> Iterator[None]:
    # In an application's process, openJiuwen's log and the garbage collector are left alone.
    if "PYTEST_VERSION" not in os.environ or "pytest" not in sys.modules:
        yield
        return
    # Four thousand modules are about to load, and stay. Searching them for garbage, now and in every later
    # collection, would be a large part of the start-up and a pause in some episode's clock.
    collecting = gc.isenabled()
    gc.disable()
    try:
        silence()
        yield
    finally:
        gc.freeze()
        if collecting:
            gc.enable()


# One of its dependencies loads the project's .env, which would switch real keys on. Others warn of deprecations.
with patch.dict(os.environ, PYTHON_DOTENV_DISABLED="1"), warnings.catch_warnings(action="ignore"), _quick_and_quiet():
    from openai.types.chat import ChatCompletion
    from openjiuwen.core.context_engine import ContextEngineConfig
    from openjiuwen.core.foundation.llm import (
        AssistantMessage,
        AssistantMessageChunk,
        Model,
        ModelClientConfig,
        ModelRequestConfig,
        ToolCall,
        ToolMessage,
    )
    from openjiuwen.core.foundation.tool import LocalFunction, ToolCard
    from openjiuwen.core.multi_agent import BaseTeam
    from openjiuwen.core.runner import Runner
    from openjiuwen.core.session.agent import create_agent_session
    from openjiuwen.core.session.checkpointer import CheckpointerFactory
    from openjiuwen.core.session.stream import BaseStreamMode, StreamEmitter, StreamWriterManager
    from openjiuwen.core.single_agent import ReActAgent
    from openjiuwen.core.single_agent.rail.base import AgentCallbackEvent, AgentRail
    from openjiuwen.harness import create_deep_agent
    from openjiuwen.harness.image_modality_probe import probe_cache_key, set_cached_image_support

__all__ = [
    "AgentCallbackEvent",
    "AgentRail",
    "AssistantMessage",
    "AssistantMessageChunk",
    "CheckpointerFactory",
    "ContextEngineConfig",
    "Model",
    "ModelRequestConfig",
    "Runner",
    "ToolCall",
    "ToolCard",
    "ToolMessage",
    "create_deep_agent",
]


class ClientlessModel(Model):
    """A Model that answers by itself. The stock constructor demands a client's configuration."""

    def __init__(self) -> None:
        self.model_config = ModelRequestConfig(model="slot")
        self.model_client_config = self._client = None

    def own_parameters(self) -> dict[str, Any]:
        """Return the temperature, limits and the like that this model or the agent that is calling it was given."""
        model, of_agent = _caller.get()
        configs = filter(None, (of_agent if model is self else None, self.model_config))
        given = (config.model_dump(exclude={"model_name", "context_window"}, exclude_none=True) for config in configs)
        return {name: value for parameters in given for name, value in parameters.items()}


def _set_llm(agent: Any, llm: Any, stock: Any = ReActAgent.set_llm) -> None:
    """Keep a ReActAgent's ModelRequestConfig, which the stock method overwrites with the model's."""
    own = agent._config.model_config_obj
    stock(agent, llm)
    if isinstance(llm, ClientlessModel) and own is not None:
        agent._config.model_config_obj = own


def _get_llm(agent: Any, stock: Any = ReActAgent._get_llm) -> Any:
    """Tell a model which agent is about to call it: that passes on none of its parameters itself."""
    llm = stock(agent)
    _caller.set((llm, agent._config.model_config_obj))
    return llm


ReActAgent.set_llm = _set_llm
ReActAgent._get_llm = _get_llm


def in_body(options: dict[str, Any]) -> dict[str, Any]:
    """Return those of a call's options that openJiuwen's client sends to the provider."""
    sent = {name: value for name, value in options.items() if name not in _NOT_IN_BODY}
    return sent | (options.get("extra_body") or {})


class DirectFunction(LocalFunction):
    """Passes the arguments on as one dict. The stock tool builds a pydantic class on every call, which takes 3 ms."""

    async def invoke(self, inputs: Any, **kwargs: Any) -> Any:
        return await self._func(inputs)


async def through_chat_client(model: str, send: Send, messages: Any, options: dict[str, Any]) -> Any:
    """The AssistantMessage of openJiuwen's own OpenAI model, whose request goes to `send` as plain data."""
    token = _send.set(send)
    try:
        return await _chat_model(model).invoke(messages, **options)
    except Exception as error:
        cause: BaseException = error
        while not isinstance(cause, S1AError) and cause.__cause__ is not None:  # openJiuwen wraps it
            cause = cause.__cause__
        if isinstance(cause, S1AError):
            raise cause from None
        raise ModelError(f"openJiuwen can't use the chat model's reply: {printable(repr(cause), 300)}") from error
    finally:
        _send.reset(token)


@cache
def _chat_model(model: str) -> Any:
    """It gets neither the real address nor the key: its requests are the same for every provider, and its log can't
    hold a secret."""

    async def create(**request: Any) -> Any:
        return ChatCompletion.construct(**await _send.get()(in_body(request)))

    chat = Model(
        ModelClientConfig(client_provider="OpenAI", api_key="none", api_base="http://chat.invalid/v1"),
        ModelRequestConfig(model=model),
    )
    sdk = SimpleNamespace(chat=SimpleNamespace(completions=SimpleNamespace(create=create)))
    chat._client._create_async_openai_client = lambda timeout=None: sdk
    return chat


def skip_image_probe(model: Any) -> None:
    """A DeepAgent asks its model about a picture, in the background and once a process. That request would land in
    whichever episode came first, and in its cassette."""
    set_cached_image_support(probe_cache_key(model), False)


async def untraced_session(agent: Any, conversation: str) -> Any:
    """A session that writes no trace. Being the caller's own, it is checkpointed only after an error."""
    writers = StreamWriterManager(StreamEmitter(), [BaseStreamMode.OUTPUT])
    session = create_agent_session(session_id=conversation, card=agent.card, stream_writer_manager=writers)
    await session.pre_run()
    return session


async def forget(agent: Any, conversation: str) -> None:
    """Drop what a DeepAgent keeps of one conversation."""
    await CheckpointerFactory.get_checkpointer().release(conversation)
    await agent.react_agent.context_engine.clear_context(session_id=conversation)


async def free_topics(agent: Any) -> None:
    """After a run, a team shuts its conversation's topics but keeps their names taken, and so fails on a second."""
    if isinstance(agent, BaseTeam):
        queue = agent.runtime._message_bus._mq
        for topic in [topic for topic, subscription in queue._subscribers.items() if not subscription.is_active()]:
            await queue.unsubscribe(topic)


async def stop_message_bus(agent: Any) -> None:
    """A team's bus runs in tasks of its own, which would outlive the episode. Its next message starts it again."""
    if isinstance(agent, BaseTeam):
        await agent.runtime.stop()


async def dismantle(agent: Any) -> None:
    """Take a DeepAgent's tools and rails out of openJiuwen's global registries."""
    agent.ability_manager.teardown_tools()
    await agent.agent_callback_manager.clear()
    await agent.react_agent.agent_callback_manager.clear()
