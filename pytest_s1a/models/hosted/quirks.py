"""Where chat servers differ in what they take. Each quirk is learnt from a refusal, so a request that works stays as
it is.

A server that refuses a forced `tool_choice` (DeepSeek, some Claude models, LM Studio) is shown the tool alone, with
"required" and then "auto". One that ignores it (llama.cpp, Ollama) is asked for the arguments as a JSON schema. One
that wants its reasoning back (DeepSeek, OpenRouter, Gemini) gets it, or a placeholder for turns that it didn't make.
A model that calls functions only on Responses (OpenAI's newest) is asked there.
"""

from __future__ import annotations

import json
import re
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping
from itertools import product
from typing import Any

from pytest_s1a.core.model_settings import ModelSettings
from pytest_s1a.core.text import printable
from pytest_s1a.http.failures import NAMES_REASONING, NAMES_RESPONSES, NAMES_SIGNATURE, NAMES_TOOL_CHOICE, lacks_route
from pytest_s1a.http.post import Response
from pytest_s1a.wires import CHAT_COMPLETIONS

Request = dict[str, Any]

IGNORES_NAMED_CHOICE = "obeying a named tool_choice"
NO_NAMED_CHOICE = "a named tool_choice"
NO_FORCED_CHOICE = "a forced tool_choice"
NO_RESPONSES = "the Responses route"
NEEDS_RESPONSES = "functions on Chat Completions"
WANTS_SIGNATURES = "a tool call without a thought signature"
WANTS_REASONING = "an earlier turn without reasoning_content"

_ARGUMENTS = "s1a_tool_arguments"
_NO_SIGNATURE = {"google": {"thought_signature": "skip_thought_signature_validator"}}  # Gemini's own placeholder
_NO_REASONING = " "  # some take an empty text for a missing one
_PARAMETER = re.compile(
    r"""(?:parameter|argument|value|field|param|name)\W[^'"`]{0,20}['"`]([a-z_][\w.]*)['"`]""", re.I
)
_OURS = ("model", "messages", "tools", "stream", "state", "questions", "input")


class KnownQuirks:
    """What has been learnt of each server, for as long as a run or an application lasts."""

    def __init__(self) -> None:
        self._quirks: dict[str, set[str]] = defaultdict(set)

    def quirks(self, server: str) -> list[str]:
        return sorted(self._quirks.get(server, ()))

    def learn(self, server: str, quirk: str) -> None:
        self._quirks[server].add(quirk)


def adapted(request: Request, quirks: Collection[str], *, forced: bool) -> Request:
    """Return a Chat Completions request as a server with these quirks takes it. An app's own choice isn't `forced`."""
    choice = request.get("tool_choice") if forced else None
    if isinstance(choice, dict) and (NO_NAMED_CHOICE in quirks or NO_FORCED_CHOICE in quirks):
        request = {**request, "tool_choice": "auto" if NO_FORCED_CHOICE in quirks else "required"}
    elif isinstance(choice, dict) and IGNORES_NAMED_CHOICE in quirks:
        request = _as_schema(request)
    if WANTS_SIGNATURES in quirks or WANTS_REASONING in quirks:
        request = {**request, "messages": [_with_placeholders(message, quirks) for message in request["messages"]]}
    return request


def combinations(*, forced: bool) -> Iterator[set[str]]:
    """Yield every set of quirks that a request may have been adapted to, in the order in which they are met."""
    choices = ("", IGNORES_NAMED_CHOICE, NO_NAMED_CHOICE, NO_FORCED_CHOICE) if forced else ("",)
    for found in product(("", NO_RESPONSES, NEEDS_RESPONSES), choices, ("", WANTS_SIGNATURES), ("", WANTS_REASONING)):
        yield set(filter(None, found))


def quirk_in_refusal(response: Response, sent: Request) -> str | None:
    if response.status not in (400, 404, 422):
        return None
    if NAMES_RESPONSES.search(response.body) and response.wire is CHAT_COMPLETIONS:
        return NEEDS_RESPONSES
    if NAMES_SIGNATURE.search(response.body):
        return WANTS_SIGNATURES
    if NAMES_REASONING.search(response.body):
        return WANTS_REASONING
    if is_schema_form(sent):
        return NO_NAMED_CHOICE
    return _next_choice(sent) if NAMES_TOOL_CHOICE.search(response.body) else None


def quirk_in_reply(completion: Mapping[str, Any], sent: Request) -> str | None:
    """Return the quirk of a server that has ignored a forced choice, which it may obey in another form."""
    message = completion["choices"][0]["message"]
    choice = sent.get("tool_choice")
    called = [call.get("function", {}).get("name") for call in message.get("tool_calls") or ()]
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
    """Ask for a forced call's arguments as a JSON schema. Under "required", llama.cpp may write prose without end."""
    tool = request["tools"][0]["function"]
    first, *others = request["messages"]
    task = f"Reply only with the arguments for a call of this tool, as JSON: {json.dumps(tool, ensure_ascii=False)}"
    if first.get("role") == "system" and isinstance(first.get("content"), str):
        messages = [{**first, "content": f"{first['content']}\n\n{task}"}, *others]
    else:
        messages = [{"role": "system", "content": task}, first, *others]
    schema = {"type": "json_schema", "json_schema": {"name": _ARGUMENTS, "schema": tool["parameters"]}}
    kept = {key: value for key, value in request.items() if "tool" not in key}
    return kept | {"messages": messages, "response_format": schema}


def advice(response: Response, sent: Request, settings: ModelSettings) -> str | None:
    """Name the setting that would mend a request which was refused for one of its parameters."""
    if lacks_route(response):
        return "The request has parts that only the Responses route takes. Check the chat model's URL."
    if response.status not in (400, 422):
        return None
    where = f"[tool.s1a.models.{printable(settings.name, 80)}]"
    said = response.complaint()
    if re.search(r"api.version", said, re.IGNORECASE):
        return f"End url in ?api-version=VERSION in {where}."
    if "reasoning_effort" in settings.body and re.search(r"reasoning.effort", said):
        return f"Correct or remove reasoning_effort in the setting body in {where}."
    if NAMES_RESPONSES.search(said):
        return "Have the app use the Responses API for this model."
    if "reasoning_effort" in said and "reasoning_effort" not in sent:
        return f'Set body = {{ reasoning_effort = "none" }} in {where}.'
    reply = response.json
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
    return NO_NAMED_CHOICE if isinstance(choice, dict) else NO_FORCED_CHOICE if choice == "required" else None


def _with_placeholders(message: dict[str, Any], quirks: Collection[str]) -> dict[str, Any]:
    """Add what the server demands of its own turns to one that it didn't make."""
    if message.get("role") != "assistant":
        return message
    if WANTS_REASONING in quirks and not message.get("reasoning_content"):
        message = {**message, "reasoning_content": _NO_REASONING}
    calls = message.get("tool_calls") or ()
    # Of parallel calls, Gemini signs only the first.
    if WANTS_SIGNATURES in quirks and calls and not any(call.get("extra_content") for call in calls):
        message = {**message, "tool_calls": [{**call, "extra_content": _NO_SIGNATURE} for call in calls]}
    return message
