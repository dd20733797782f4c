"""One question to whichever model is under test: the decision model, the chat model, or the two in turn."""

from __future__ import annotations

import json
from collections.abc import Awaitable, Callable, Collection, Mapping
from dataclasses import dataclass, replace
from typing import Any

from pytest_s1a.core.episode import Call, Role
from pytest_s1a.core.errors import ModelError, WrongAnswer
from pytest_s1a.core.fallbacks import FALLBACK
from pytest_s1a.core.keys import find_key
from pytest_s1a.core.questions import Question
from pytest_s1a.core.text import printable
from pytest_s1a.models.client import ModelClient
from pytest_s1a.models.fallback import FellBack
from pytest_s1a.wires import CHAT_COMPLETIONS
from pytest_s1a.wires.message import ToolCall, parse_arguments, read_message, text_of
from pytest_s1a.wires.wire import ChatRequest

QUESTION = "decision"  # the same for every case, since a case's id can give its answer away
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
    calls: tuple[Call, ...] = ()


async def decide(
    client: ModelClient,
    state: Any,
    question: Question,
    *,
    purpose: str,
    retries: bool = True,
    rule: Callable[[], Awaitable[Any]] | None = None,
) -> Decision:
    """Ask a question, and return a failure as a decision. `rule` gives the key if the model is the rule."""
    if not client.decides:
        return await ask_chat(client, state, question, purpose, retries)

    async def rule_keys() -> dict[str, Any]:
        label = await rule() if rule else None
        return {QUESTION: find_key(label, question.options) or label}

    try:
        with client.turn():
            reply = await client.ask(
                state, {QUESTION: question}, purpose=purpose, rule=rule_keys if rule else None, retries=retries
            )
    except FellBack as failure:
        chat = await ask_chat(client, state, question, FALLBACK, retries)
        return replace(chat, note=f"fell back: {failure.cause}", calls=failure.calls + chat.calls)
    except ModelError as error:
        return Decision(None, error=error, calls=error.calls)
    answer = reply.answers[QUESTION]
    decision = Decision(answer.key, answer.probabilities, confidence=answer.confidence, calls=reply.calls)
    if not client.escalates(answer):
        return replace(decision, state_was_cut=any("state" in part for part in reply.calls[-1].cut))
    chat = await ask_chat(client, state, question, "escalation", retries)
    return replace(
        decision, key=chat.key, by="chat", error=chat.error, note="escalated", calls=reply.calls + chat.calls
    )


async def write(client: ModelClient, system: str, prompt: str, *, purpose: str) -> str:
    """Get text from the chat model, outside the agent's transcript."""
    answered = await client.chat(_request(system, prompt), purpose=purpose)
    return text_of(answered.value["choices"][0]["message"])


def read_key(given: Any, options: Collection[str]) -> str | None:
    """Find the option that a chat model means, also in another case or as the JSON value that the key spells."""
    return find_key("null" if given is None else given, options)


def question_request(state: Any, question: Question) -> ChatRequest:
    """Return the request that puts a question to a chat model."""
    options = question.options
    prompt = json.dumps({"state": state, "question": question.instructions, "options": options}, ensure_ascii=False)
    schema = {"type": "object", "properties": {"key": {"type": "string", "enum": list(options)}}, "required": ["key"]}
    tool = {"type": "function", "function": {"name": _TOOL, "description": "Give the answer.", "parameters": schema}}
    return _request(_SYSTEM, prompt, tools=[tool], tool_choice={"type": "function", "function": {"name": _TOOL}})


async def ask_chat(client: ModelClient, state: Any, question: Question, purpose: str, retries: bool) -> Decision:
    try:
        answered = await client.chat(question_request(state, question), purpose=purpose, retries=retries, forced=True)
    except ModelError as error:
        return Decision(None, by="chat", error=error, calls=error.calls)
    message = read_message(answered.value["choices"][0]["message"])
    # Where a server can't force the call, the key may come as text, bare or as the call's arguments.
    in_text = ToolCall(_TOOL, parse_arguments(message.text) or {"key": message.text.strip()})
    call = message.calls[0] if message.calls else in_text
    if call.name == _TOOL and (key := read_key((call.arguments or {}).get("key", ()), question.options)) is not None:
        return Decision(key, by="chat", calls=answered.calls)
    said = printable(f"{call.name}({call.arguments or {}})" if message.calls else repr(message.text), 120)
    wrong = WrongAnswer(f"the chat model chose none of the options: {said}")
    return Decision(None, by="chat", error=wrong, calls=answered.calls)


def _request(system: str, prompt: str, **more: Any) -> ChatRequest:
    messages = [{"role": "system", "content": system}, {"role": "user", "content": prompt}]
    return ChatRequest.of(CHAT_COMPLETIONS, {"stream": False, "messages": messages, **more})
