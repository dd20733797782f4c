"""One question to whichever model is under test: the decision model, the chat model, or the two in turn."""

from __future__ import annotations

import json
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

from pytest_s1a.core.episode import Role
from pytest_s1a.core.errors import ModelError
from pytest_s1a.core.questions import Question
from pytest_s1a.core.text import printable
from pytest_s1a.data.case import find_key
from pytest_s1a.turns.turn import Tool

if TYPE_CHECKING:
    from pytest_s1a.models.client import ModelClient

_QUESTION = "decision"  # the same for every case, since a case's id can give its answer away
_TOOL = "answer"
_SYSTEM = f"Answer the question about the state. Call the tool {_TOOL} once, with the key of the option that is right."


@dataclass(frozen=True)
class Decision:
    key: str | None  # None for a tie or a failure
    probabilities: Mapping[str, float] | None = None
    by: Role = "decision"
    error: ModelError | None = None
    state_was_cut: bool = False
    note: str | None = None
    confidence: float | None = None  # the decision model's, raw


async def decide(
    client: ModelClient,
    state: Any,
    question: Question,
    *,
    purpose: str,
    retries: bool = True,
    rule: Callable[[], Awaitable[Any]] | None = None,
) -> Decision:
    """A failed or invalid answer is returned, not raised. `rule` gives the key if the model is the rule."""
    if not client.decides:
        return await _ask_chat(client, state, question, purpose, retries)

    async def rule_keys() -> dict[str, Any]:
        label = await rule() if rule else None
        return {_QUESTION: find_key(label, question.options) or label}

    try:
        reply = await client.ask(
            state, {_QUESTION: question}, purpose=purpose, rule=rule_keys if rule else None, retries=retries
        )
    except ModelError as error:
        return Decision(None, error=error)
    answer = reply.answers[_QUESTION]
    if client.escalates(answer):
        escalated = await _ask_chat(client, state, question, "escalation", retries)
        return replace(escalated, probabilities=answer.probabilities, confidence=answer.confidence, note="escalated")
    # Nothing was awaited since the answer came, so the ledger's last call is this one.
    was_cut = any("state" in part for part in client.calls[-1].cut)
    return Decision(answer.key, answer.probabilities, state_was_cut=was_cut, confidence=answer.confidence)


async def _ask_chat(client: ModelClient, state: Any, question: Question, purpose: str, retries: bool) -> Decision:
    from pytest_s1a.integrations.openjiuwen import (
        chat,
    )  # it brings openJiuwen, which a decision model alone doesn't need

    options = question.options
    prompt = json.dumps({"state": state, "question": question.instructions, "options": options}, ensure_ascii=False)
    schema = {"type": "object", "properties": {"key": {"type": "string", "enum": list(options)}}, "required": ["key"]}
    try:
        move = await chat.pick(
            client, _SYSTEM, prompt, Tool(_TOOL, "Give the answer.", schema), purpose=purpose, retries=retries
        )
    except ModelError as error:
        return Decision(None, by="chat", error=error)
    key = find_key(move.arguments.get("key"), options) if move.tool == _TOOL else None
    if key is None:
        said = printable(f"{move.tool}({dict(move.arguments)})" if move.tool else repr(move.text), 120)
        return Decision(None, by="chat", error=ModelError(f"the chat model chose none of the options: {said}"))
    return Decision(key, by="chat")
