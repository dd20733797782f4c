"""The work of a DeepAgent that only rails, front ends and resumed conversations ever read.

An agent without rails of the user's is spared it. No model's request depends on any of it, which
tests/integrations/test_bookkeeping.py shows by playing with a rail and without.
"""

from __future__ import annotations

from contextlib import nullcontext
from typing import Any

from pytest_s1a.integrations.openjiuwen import jiuwen


def drop(agent: Any) -> None:
    """Each replacement is on this agent's own objects, so other agents of the process stay as they are."""
    react, engine = agent.react_agent, agent.react_agent.context_engine
    make_context = react._init_context
    token_counter = engine._select_token_counter(engine._config)

    async def init_context(session: Any) -> Any:
        context = await make_context(session)
        _replace(
            context,
            build_context_usage_report=None,
            _stat_context_window=lambda window: window.statistic,
            _guarded_processor_lock=lambda caller: nullcontext(),  # it has no processors, and one caller
        )
        return context

    _replace(
        react,
        _init_context=init_context,
        _build_preview_messages=lambda context: [],  # a copy of the transcript
        _emit_context_usage=_nothing,
        _begin_context_usage_request=lambda ctx: None,  # it would keep a counter for every conversation, for good
        _context_usage_attribution=lambda ctx, session: {},
        _messages_contain_image_input=lambda messages: False,  # our tools return text
        _sync_prompt_attachments=_nothing,
    )
    _replace(
        engine,
        _select_token_counter=lambda config: token_counter,
        _save_state_to_session=lambda session, states: None,  # another copy, from which to resume
    )
    _replace(agent, _build_online_training_rail_from_env=lambda: None)  # an import that it would try in every episode
    for manager in (agent.agent_callback_manager, react.agent_callback_manager):
        _skip_unheard_events(manager)


def _skip_unheard_events(manager: Any) -> None:
    execute, heard = manager.execute, {event for event in jiuwen.AgentCallbackEvent if manager.has_hooks(event)}
    _replace(manager, execute=lambda event, ctx: execute(event, ctx) if event in heard else _nothing())


def _replace(owner: Any, **methods: Any) -> None:
    for name, method in methods.items():
        getattr(owner, name)  # fails if openJiuwen has renamed it
        setattr(owner, name, method)


async def _nothing(*args: Any, **kwargs: Any) -> None:
    pass
