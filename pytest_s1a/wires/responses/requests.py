"""A Responses request as a Chat Completions request."""

from __future__ import annotations

import re
from collections.abc import Collection
from itertools import groupby
from typing import Any

from pytest_s1a.core.text import printable
from pytest_s1a.wires.errors import laid_out_as, require_text
from pytest_s1a.wires.fields import others, present
from pytest_s1a.wires.responses.items import is_assistants, to_message
from pytest_s1a.wires.wire import Translation

_SAME = (
    *("model", "temperature", "top_p", "stream", "user", "metadata", "store", "service_tier", "safety_identifier"),
    *("prompt_cache_key", "prompt_cache_retention", "moderation", "seed", "frequency_penalty", "presence_penalty"),
    "prompt_cache_options",
)
_TRANSLATED = (
    *("input", "instructions", "tools", "tool_choice", "parallel_tool_calls", "text", "reasoning"),
    *("max_output_tokens", "top_logprobs", "include"),
)
# These say how a reply is stored, delivered or annotated, or limit what is already reported as lost.
_IGNORED = ("stream_options", "truncation", "storage_routing", "max_tool_calls")
_DEFAULTS = {
    **dict.fromkeys(("background", "defer_loading", "async"), False),
    "allowed_callers": ["direct"],
    "caller": {"type": "direct"},
}
_LOGPROBS = "message.output_text.logprobs"
_INCLUDABLE = re.compile(r"reasoning\.encrypted_content|message\.input_image\.image_url|\w+_call(_output)?\..+")
_ITEM_FIELDS = ("type", "id", "status", "role", "content", "phase", "call_id", "name", "output")
_SCHEMA_FIELDS = ("name", "description", "schema", "strict")
_TOOL_FIELDS = {"function": ("name", "description", "parameters", "strict"), "custom": ("name", "description")}


def input_items(request: dict[str, Any]) -> list[dict[str, Any]]:
    with laid_out_as("a Responses request"):
        given = request.get("input") or []
        return [{"role": "user", "content": given}] if isinstance(given, str) else [{**item} for item in given]


def to_chat(request: dict[str, Any]) -> Translation:
    """Translate a request. A `previous_response_id` counts as lost, so put what it stands for into the input first."""
    translator = _Translator()
    with laid_out_as("a Responses request"):
        chat = translator.request(request)
    return Translation(chat, tuple(dict.fromkeys(printable(part, 80) for part in translator.lost)))


class _Translator:
    def __init__(self) -> None:
        self.lost: list[str] = []

    def request(self, given: dict[str, Any]) -> dict[str, Any]:
        self._lose_others("", given, (*_SAME, *_TRANSLATED, *_IGNORED))
        system = (
            [{"role": "system", "content": require_text(given["instructions"])}] if given.get("instructions") else []
        )
        chat = present(given, _SAME) | {"messages": system + self._messages(input_items(given))}
        # Chat Completions refuses an empty list of tools, and the settings for tools without any.
        if tools := [tool for flat in given.get("tools") or () if (tool := self._tool(flat))]:
            chat |= {"tools": tools, **present(given, ("parallel_tool_calls",))}
        if (choice := self._tool_choice(given.get("tool_choice"))) and tools:
            chat["tool_choice"] = choice
        if given.get("max_output_tokens") is not None:
            chat["max_completion_tokens"] = given["max_output_tokens"]
        if given.get("top_logprobs"):
            chat |= {"logprobs": True, "top_logprobs": given["top_logprobs"]}
        for included in given.get("include") or ():
            if included == _LOGPROBS:
                chat["logprobs"] = True
            elif not _INCLUDABLE.fullmatch(included):
                self.lost.append(f"include: {included}")
        reasoning = given.get("reasoning") or {}
        self._lose_others("reasoning.", reasoning, ("effort", "mode", "context", "summary", "generate_summary"))
        if reasoning.get("effort"):
            chat["reasoning_effort"] = reasoning["effort"]
        return chat | self._text(given.get("text") or {})

    def _lose_others(self, where: str, holder: dict[str, Any], known: Collection[str]) -> None:
        self.lost += [where + key for key in others(holder, known, _DEFAULTS)]

    def _messages(self, items: list[dict[str, Any]]) -> list[dict[str, Any]]:
        messages = []
        for is_reply, group in groupby(filter(self._has_equivalent, items), is_assistants):
            run = list(group)
            if not is_reply:
                messages += [self._message(item) for item in run]
            elif any(item.get("type") != "reasoning" for item in run):
                messages.append(to_message(run))
        return messages

    def _has_equivalent(self, item: dict[str, Any]) -> bool:
        kind = item.get("type") or ("message" if "role" in item or "id" not in item else "item_reference")
        if kind == "item_reference" and str(item.get("id")).startswith("rs_"):  # reasoning, which no decision reads
            return False
        if item.get("namespace"):
            self.lost.append("input: namespace")
        if is_assistants(item):
            parts = item["content"] if kind == "message" and isinstance(item["content"], list) else []
            self.lost += [f"input: {part['type']}" for part in parts if not {"text", "refusal"} & part.keys()]
        elif kind not in ("message", "function_call_output", "custom_tool_call_output"):
            self.lost.append(f"input: {kind}")
            return False
        return True

    def _message(self, item: dict[str, Any]) -> dict[str, Any]:
        self._lose_others("input: ", item, _ITEM_FIELDS)
        if (item.get("type") or "message") == "message":
            return {"role": require_text(item["role"]), "content": self._content(item["content"], item["role"])}
        content = self._content(item["output"], "tool")
        return {"role": "tool", "tool_call_id": require_text(item["call_id"]), "content": content}

    def _content(self, content: Any, role: str) -> Any:
        if isinstance(content, str):
            return content
        parts = [part for given in content if (part := self._part(given, role))]
        return parts[0]["text"] if [part["type"] for part in parts] == ["text"] else parts or ""

    def _part(self, part: dict[str, Any], role: str) -> dict[str, Any] | None:
        kind = part["type"]
        if kind in ("input_text", "output_text", "text"):
            self._lose_others("input: ", part, ("type", "text", "prompt_cache_breakpoint", "cache_control"))
            return {"type": "text", "text": require_text(part["text"])}
        if role != "user":
            self.lost.append(f"input: {kind} in a {role} message")
        elif kind == "input_image" and part.get("image_url"):
            return {"type": "image_url", "image_url": {"url": part["image_url"], **present(part, ("detail",))}}
        elif kind == "input_file" and not part.get("file_url"):
            return {"type": "file", "file": present(part, ("file_id", "file_data", "filename"))}
        elif kind == "input_audio":
            return {"type": kind, kind: part[kind]}
        else:
            how = {"input_image": " by file_id", "input_file": " by file_url"}.get(kind, "")
            self.lost.append(f"input: {kind}{how}")
        return None

    def _tool(self, flat: dict[str, Any]) -> dict[str, Any] | None:
        kind = flat["type"]
        if kind not in _TOOL_FIELDS:
            self.lost.append(f"tools: {kind}")
            return None
        tool = {"name": require_text(flat["name"])} | present(flat, _TOOL_FIELDS[kind])
        self._lose_others("tools: ", flat, ("type", "format", "output_schema", *_TOOL_FIELDS[kind]))
        if form := flat.get("format"):
            grammar = {"grammar": present(form, ("definition", "syntax"))} if form["type"] == "grammar" else {}
            tool["format"] = {"type": form["type"], **grammar}
        return {"type": kind, kind: tool}

    def _tool_choice(self, choice: Any) -> Any:
        if choice is None or isinstance(choice, str):
            return choice
        kind = choice["type"]
        if kind in _TOOL_FIELDS:
            self._lose_others("tool_choice.", choice, ("type", "name"))
            return {"type": kind, kind: {"name": require_text(choice["name"])}}
        if kind == "allowed_tools":
            allowed = [tool for named in choice["tools"] if (tool := self._tool_choice(named))]
            return {"type": kind, kind: {"mode": choice["mode"], "tools": allowed}}
        self.lost.append(f"tool_choice: {kind}")
        return None

    def _text(self, text: dict[str, Any]) -> dict[str, Any]:
        self._lose_others("text.", text, ("format", "verbosity"))
        chat = present(text, ("verbosity",))
        form = text.get("format") or {"type": "text"}
        self._lose_others("text.format.", form, ("type", *_SCHEMA_FIELDS))
        if form["type"] == "json_schema":
            chat["response_format"] = {"type": "json_schema", "json_schema": present(form, _SCHEMA_FIELDS)}
        elif form["type"] == "json_object":
            chat["response_format"] = {"type": "json_object"}
        elif form["type"] != "text":
            self.lost.append(f"text.format: {form['type']}")
        return chat
