"""Where chat servers differ in what they take. Each quirk is learnt from a refusal, so a request that works stays as
it is.

A server that refuses a forced `tool_choice` (DeepSeek, some Claude models, LM Studio) is shown the tool alone, with
"required" and then "auto". One that ignores it (llama.cpp, Ollama) is asked for the arguments as a JSON schema. One
that wants its reasoning back (DeepSeek, OpenRouter, Gemini) gets it, or a placeholder for turns that it didn't make.
"""

from __future__ import annotations

import json
import re
from collections.abc import Collection, Iterator, Mapping
from itertools import product
from typing import Any

from pytest_s1a.core.model_settings import ModelSettings
from pytest_s1a.core.text import printable
from pytest_s1a.http.failures import NAMES_REASONING, NAMES_SIGNATURE, NAMES_TOOL_CHOICE
from pytest_s1a.http.post import Response

Request = dict[str, Any]

IGNORES_NAMED_CHOICE = "obeying a named tool_choice"
NO_NAMED_CHOICE = "a named tool_choice"
NO_FORCED_CHOICE = "a forced tool_choice"
NO_CHOICE_OF_NONE = 'the tool_choice "none"'
NO_RESPONSES = "the Responses route"
WANTS_SIGNATURES = "a tool call without a thought signature"
WANTS_REASONING = "an earlier turn without reasoning_content"

_ARGUMENTS = "s1a_tool_arguments"
_NO_SIGNATURE = {"google": {"thought_signature": "skip_thought_signature_validator"}}  # Gemini's own placeholder
_NO_REASONING = " "  # some take an empty text for a missing one
_PARAMETER = re.compile(
    r"""(?:parameter|argument|value|field|param|name)\W[^'"`]{0,20}['"`]([a-z_][\w.]*)['"`]""", re.I
)
_OURS = ("model", "messages", "tools", "stream", "state", "questions", "input")


def adapted(request: Request, quirks: Collection[str], *, forced: bool) -> Request:
    """Only a choice that the router has `forced` is stepped down: it shows that tool alone, and checks the reply."""
    choice = request.get("tool_choice") if forced else None
    if choice == "none" and NO_CHOICE_OF_NONE in quirks:
        request = {key: value for key, value in request.items() if "tool" not in key}
    elif isinstance(choice, dict) and (NO_NAMED_CHOICE in quirks or NO_FORCED_CHOICE in quirks):
        request = {**request, "tool_choice": "auto" if NO_FORCED_CHOICE in quirks else "required"}
    elif isinstance(choice, dict) and IGNORES_NAMED_CHOICE in quirks:
        request = _as_schema(request)
    if WANTS_SIGNATURES in quirks or WANTS_REASONING in quirks:
        request = {**request, "messages": [_with_placeholders(message, quirks) for message in request["messages"]]}
    return request


def forms(request: Request, *, forced: bool) -> Iterator[tuple[frozenset[str], Request]]:
    """All that a recording may hold for `request`, in the order in which a live run would try them."""
    choices = ("", IGNORES_NAMED_CHOICE, NO_NAMED_CHOICE, NO_FORCED_CHOICE, NO_CHOICE_OF_NONE) if forced else ("",)
    for choice, signatures, reasoning in product(choices, ("", WANTS_SIGNATURES), ("", WANTS_REASONING)):
        quirks = frozenset(filter(None, (choice, signatures, reasoning)))
        if (form := adapted(request, quirks, forced=forced)) != request or not quirks:
            yield quirks, form
    # A cassette may be from before opaque fields went back: it then has the reasoning of tool calls, or none at all.
    for keeps_reasoning in (True, False):
        messages = [_without_opaque(message, keeps_reasoning) for message in request["messages"]]
        if messages != request["messages"]:
            yield frozenset(), {**request, "messages": messages}


def quirk_in_refusal(response: Response, sent: Request) -> str | None:
    if response.status not in (400, 404, 422):
        return None
    if NAMES_SIGNATURE.search(response.body):
        return WANTS_SIGNATURES
    if NAMES_REASONING.search(response.body):
        return WANTS_REASONING
    if is_schema_form(sent):
        return NO_NAMED_CHOICE
    return _next_choice(sent) if NAMES_TOOL_CHOICE.search(response.body) else None


def quirk_in_reply(completion: Mapping[str, Any], sent: Request) -> str | None:
    """Whether the server has ignored a forced choice, which it may obey in another form."""
    message, choice = completion["choices"][0]["message"], sent.get("tool_choice")
    called = [call.get("function", {}).get("name") for call in message.get("tool_calls") or ()]
    if choice == "none":
        return NO_CHOICE_OF_NONE if called and not (message.get("content") or "").strip() else None
    if is_schema_form(sent):
        return None if called else NO_NAMED_CHOICE
    return IGNORES_NAMED_CHOICE if isinstance(choice, dict) and choice["function"]["name"] not in called else None


def is_schema_form(request: Request) -> bool:
    form = request.get("response_format")
    return isinstance(form, dict) and (form.get("json_schema") or {}).get("name") == _ARGUMENTS


def as_tool_call(completion: dict[str, Any], tool: str, call_id: str) -> None:
    """Turn the answer to a schema form into the call that was asked for, if it is a JSON object."""
    choice = completion["choices"][0]
    try:
        arguments = json.loads(text := choice["message"].get("content") or "")
    except (ValueError, RecursionError):
        return
    if isinstance(arguments, dict):
        call = {"id": call_id, "type": "function", "function": {"name": tool, "arguments": text}}
        choice.update(message={**choice["message"], "content": "", "tool_calls": [call]}, finish_reason="tool_calls")


def _as_schema(request: Request) -> Request:
    """Such servers do hold a reply to a JSON schema. Under "required", llama.cpp may write prose without end."""
    tool, (first, *others) = request["tools"][0]["function"], request["messages"]
    task = f"Reply only with the arguments for a call of this tool, as JSON: {json.dumps(tool, ensure_ascii=False)}"
    if first.get("role") == "system" and isinstance(first.get("content"), str):
        messages = [{**first, "content": f"{first['content']}\n\n{task}"}, *others]
    else:
        messages = [{"role": "system", "content": task}, first, *others]
    schema = {"type": "json_schema", "json_schema": {"name": _ARGUMENTS, "schema": tool["parameters"]}}
    kept = {key: value for key, value in request.items() if "tool" not in key}
    return kept | {"messages": messages, "response_format": schema}


def advice(response: Response, sent: Request, settings: ModelSettings) -> str | None:
    """The setting that would mend a request which was refused for one of its parameters."""
    if response.status not in (400, 422):
        return None
    where, said = f"[tool.s1a.models.{printable(settings.name, 80)}]", response.complaint()
    if re.search(r"api.version", said, re.IGNORECASE):
        return f"End url in ?api-version=VERSION in {where}."
    if "reasoning_effort" in said and "reasoning_effort" not in sent:
        return f'Set body = {{ reasoning_effort = "none" }} in {where}.'
    reply = response.json()
    error = reply.get("error") if isinstance(reply, dict) else None
    named = [error.get("param")] if isinstance(error, dict) else []
    named += [key for key in sent if len(key) > 1 and re.search(rf"\b{re.escape(key)}\b", said)]
    named += _PARAMETER.findall(said)
    name = next((name for name in named if isinstance(name, str) and re.split(r"\W", name)[0] not in _OURS), None)
    if not name:
        return None
    if name.partition(".")[0] in settings.body:
        return f"Correct or remove {printable(name, 60)} in the setting body in {where}."
    if name == "temperature" and settings.temperature is not None:
        return f"Correct or remove temperature in {where}."
    return f"Give it a value that the server takes: body = {{ {printable(name, 60)} = … }} in {where}."


def _next_choice(sent: Request) -> str | None:
    choice = sent.get("tool_choice")
    steps = {"required": NO_FORCED_CHOICE, "none": NO_CHOICE_OF_NONE}
    return NO_NAMED_CHOICE if isinstance(choice, dict) else steps.get(str(choice))


def _with_placeholders(message: dict[str, Any], quirks: Collection[str]) -> dict[str, Any]:
    """For a turn that the chat model didn't make, or that another server made."""
    if message.get("role") != "assistant":
        return message
    if WANTS_REASONING in quirks and not message.get("reasoning_content"):
        message = {**message, "reasoning_content": _NO_REASONING}
    calls = message.get("tool_calls") or ()
    # Of parallel calls, Gemini signs only the first.
    if WANTS_SIGNATURES in quirks and calls and not any(call.get("extra_content") for call in calls):
        message = {**message, "tool_calls": [{**call, "extra_content": _NO_SIGNATURE} for call in calls]}
    return message


def _without_opaque(message: dict[str, Any], keeps_reasoning: bool) -> dict[str, Any]:
    calls = [{k: v for k, v in call.items() if k != "extra_content"} for call in message.get("tool_calls") or ()]
    drops_reasoning = message.get("reasoning_content") and not (keeps_reasoning and calls)
    dropped = ("reasoning_details", "extra_content", *(["reasoning_content"] if drops_reasoning else []))
    return {key: calls if key == "tool_calls" and calls else v for key, v in message.items() if key not in dropped}
