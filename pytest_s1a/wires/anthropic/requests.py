"""A Messages request as a Chat Completions request."""

from __future__ import annotations

from collections.abc import Collection
from itertools import groupby
from typing import Any

from pytest_s1a.core.text import printable
from pytest_s1a.wires.anthropic.replies import to_message
from pytest_s1a.wires.errors import WireError, laid_out_as, require_text
from pytest_s1a.wires.fields import others, present
from pytest_s1a.wires.wire import Json, Translation

_SAME = ("model", "max_tokens", "temperature", "top_p", "top_k", "stream", "metadata", "service_tier", "thinking")
_TRANSLATED = ("system", "messages", "tools", "tool_choice", "stop_sequences", "output_config", "output_format")
_IGNORED = ("cache_control", "speed")  # these change only a reply's price and time
_DEFAULTS = {
    "inference_geo": "global",
    "defer_loading": False,
    "allowed_callers": ["direct"],
    "caller": {"type": "direct"},
}
_TOOL_FIELDS = ("description", "strict", "input_examples")
_BLOCK_FIELDS = {
    "text": ("text", "citations"),
    "tool_use": ("id", "name", "input"),
    "tool_result": ("tool_use_id", "content", "is_error", "status"),
    "thinking": ("thinking", "signature"),
    "redacted_thinking": ("data",),
}
_BLOCKS_OF = {"assistant": ("text", "tool_use", "thinking", "redacted_thinking"), "user": ("text", "tool_result")}
_CHOICES = {"auto": "auto", "any": "required", "none": "none"}
_FREE_THINKING = ("adaptive", "between_tools", "disabled")
_FAILED = "Error: "  # Chat Completions has only a result's text to say so


def to_chat(request: Json) -> Translation:
    translator = _Translator()
    with laid_out_as("a Messages request"):
        chat = translator.request(request)
    return Translation(chat, tuple(dict.fromkeys(printable(part, 80) for part in translator.lost)))


class _Translator:
    def __init__(self) -> None:
        self.lost: list[str] = []

    def request(self, given: Json) -> Json:
        if not isinstance(given.get("messages"), list) or not (given["messages"] or given.get("thread")):
            raise WireError('"messages" must be a list of at least one message')
        self._lose_others("", given, (*_SAME, *_TRANSLATED, *_IGNORED))
        system = [{"role": "system", "content": given["system"]}] if given.get("system") else []
        messages = [one for message in system + given["messages"] for one in self._messages(message)]
        chat = present(given, _SAME) | {"messages": messages}
        if tools := [tool for flat in given.get("tools") or () if (tool := self._tool(flat))]:
            chat |= {"tools": tools, **self._tool_choice(given.get("tool_choice"))}
        if given.get("stop_sequences"):
            chat["stop"] = given["stop_sequences"]
        if given.get("max_tokens") == 0:  # it warms the cache, and wants no answer
            self.lost.append("max_tokens: 0")
        # With a budget for thinking, a tool loop must begin with a thinking block, which only Claude can sign.
        thinking = (given.get("thinking") or {"type": "disabled"})["type"]
        may_call = bool(tools) and chat.get("tool_choice") != "none"
        if thinking not in _FREE_THINKING and (may_call or thinking != "enabled"):
            self.lost.append(f"thinking: {thinking}")
        return chat | self._output({"format": given.get("output_format")} | (given.get("output_config") or {}))

    def _lose_others(self, where: str, holder: Json, known: Collection[str]) -> None:
        self.lost += [where + key for key in others(holder, known, _DEFAULTS)]

    def _messages(self, message: Json) -> list[Json]:
        """Translate one message. A user's gives one for each of its tool results."""
        role = require_text(message["role"])
        self._lose_others("messages: ", message, ("role", "content"))
        blocks = self._blocks(message.get("content"), role)
        if role == "assistant":
            return [to_message(blocks)]
        messages: list[Json] = []
        for is_result, group in groupby(blocks, lambda block: block["type"] == "tool_result"):
            run = list(group)
            messages += map(self._result, run) if is_result else [{"role": role, "content": _content(run)}]
        return messages or [{"role": role, "content": ""}]

    def _blocks(self, content: Any, role: str) -> list[Json]:
        """Return those of a content's blocks that have an equivalent."""
        kept = []
        for block in [{"type": "text", "text": content}] if isinstance(content, str) else content or ():
            if block["type"] in _BLOCKS_OF.get(role, ("text",)):
                self._lose_others("messages: ", block, ("type", "cache_control", *_BLOCK_FIELDS[block["type"]]))
                kept.append(block)
            else:
                self.lost.append(f"messages: {block['type']}")
        return kept

    def _result(self, block: Json) -> Json:
        status = "failed" if block.get("is_error") else block.get("status") or "completed"
        texts = self._blocks(block.get("content"), "tool")
        if status == "failed":
            texts = [{"text": _FAILED + "\n".join(one["text"] for one in texts)}]
        elif status != "completed":
            self.lost.append(f"messages: a tool_result that is {status}")
        return {"role": "tool", "tool_call_id": require_text(block["tool_use_id"]), "content": _content(texts)}

    def _tool(self, flat: Json) -> Json | None:
        if flat.get("type") not in (None, "custom"):
            self.lost.append(f"tools: {flat['type']}")
            return None
        known = ("type", "name", "input_schema", "cache_control", "eager_input_streaming", *_TOOL_FIELDS)
        self._lose_others("tools: ", flat, known)
        function = {"name": require_text(flat["name"]), "parameters": flat["input_schema"]}
        return {"type": "function", "function": function | present(flat, _TOOL_FIELDS)}

    def _tool_choice(self, choice: Json | None) -> Json:
        if not choice:
            return {}
        self._lose_others("tool_choice.", choice, ("type", "name", "disable_parallel_tool_use"))
        chat: Json = {"parallel_tool_calls": False} if choice.get("disable_parallel_tool_use") else {}
        if choice["type"] == "tool":
            chat["tool_choice"] = {"type": "function", "function": {"name": require_text(choice["name"])}}
        elif choice["type"] in _CHOICES:
            chat["tool_choice"] = _CHOICES[choice["type"]]
        else:
            self.lost.append(f"tool_choice: {choice['type']}")
        return chat

    def _output(self, config: Json) -> Json:
        self._lose_others("output_config.", config, ("format", "effort"))
        chat = {"reasoning_effort": config["effort"]} if config.get("effort") else {}
        if not (form := config["format"]):
            return chat
        if form["type"] != "json_schema":
            self.lost.append(f"output_config.format: {form['type']}")
            return chat
        self._lose_others("output_config.format.", form, ("type", "schema"))
        schema = {"name": "output", "schema": form["schema"], "strict": True}
        return chat | {"response_format": {"type": "json_schema", "json_schema": schema}}


def _content(texts: list[Json]) -> str | list[Json]:
    parts = [{"type": "text", "text": require_text(block["text"])} for block in texts]
    return parts[0]["text"] if len(parts) == 1 else parts or ""
