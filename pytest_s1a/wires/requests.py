"""A Responses request as a Chat Completions request."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import Any

from pytest_s1a.core.text import printable
from pytest_s1a.wires.errors import laid_out_as, text_of
from pytest_s1a.wires.items import is_assistants, is_foreign_reasoning, to_message

_SAME = (
    *("model", "temperature", "top_p", "stream", "user", "metadata", "store", "service_tier", "safety_identifier"),
    *("prompt_cache_key", "prompt_cache_retention", "moderation", "seed", "frequency_penalty", "presence_penalty"),
)
_TRANSLATED = (
    *("input", "instructions", "tools", "tool_choice", "parallel_tool_calls", "text", "reasoning"),
    *("max_output_tokens", "top_logprobs"),
)
# These say how a reply is stored, delivered or annotated, or limit what is already reported as lost.
_IGNORED = ("include", "stream_options", "truncation", "prompt_cache_options", "storage_routing", "max_tool_calls")
_TOOL_FIELDS = {"function": ("name", "description", "parameters", "strict"), "custom": ("name", "description")}


@dataclass(frozen=True)
class Translation:
    """`lost` and `ignored` name, once each, the parts of the Responses request that `request` doesn't have.

    With anything `lost`, such as "tools: web_search", "input: item_reference" or "conversation", `request` asks
    another question: don't decide on it, and don't send it in the original's place. What is `ignored`, such as
    "include" or "input: reasoning" (encrypted, or only an id), leaves the question as it was.
    """

    request: dict[str, Any]
    lost: tuple[str, ...]
    ignored: tuple[str, ...]


def input_items(request: dict[str, Any]) -> list[dict[str, Any]]:
    with laid_out_as("a Responses request"):
        given = request.get("input") or []
        return [{"role": "user", "content": given}] if isinstance(given, str) else [{**item} for item in given]


def chat_request(request: dict[str, Any], history: Sequence[dict[str, Any]] | None = None) -> Translation:
    """`history` is what `previous_response_id` stands for, which is lost without it: the earlier request's history,
    its `input_items`, and its reply's "output". As at OpenAI, the earlier instructions don't carry over.

    A streamed request asks for usage, which a Responses stream always has.
    """
    with laid_out_as("a Responses request"):
        translator = _Translator()
        chat = translator.request(request, history)
    return Translation(chat, _names(translator.lost), _names(translator.ignored))


def _names(parts: list[str]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(printable(part, 80) for part in parts))


def _present(holder: dict[str, Any], keys: Sequence[str]) -> dict[str, Any]:
    return {key: holder[key] for key in keys if holder.get(key) is not None}


def _others(holder: dict[str, Any], known: Sequence[str]) -> list[str]:
    return [key for key, value in holder.items() if key not in known and value not in (None, False, "", [], {})]


class _Translator:
    def __init__(self) -> None:
        self.lost: list[str] = []
        self.ignored: list[str] = []

    def request(self, given: dict[str, Any], history: Sequence[dict[str, Any]] | None) -> dict[str, Any]:
        known = (*_SAME, *_TRANSLATED, *(() if history is None else ("previous_response_id",)))
        for key in _others(given, known):
            (self.ignored if key in _IGNORED else self.lost).append(key)
        system = [{"role": "system", "content": text_of(given["instructions"])}] if given.get("instructions") else []
        chat = _present(given, _SAME) | {"messages": system + self._messages([*(history or ()), *input_items(given)])}
        # Chat Completions refuses an empty list of tools, and the settings for tools without any.
        if tools := [tool for flat in given.get("tools") or () if (tool := self._tool(flat))]:
            chat |= {"tools": tools, **_present(given, ("parallel_tool_calls",))}
        if (choice := self._tool_choice(given.get("tool_choice"))) and tools:
            chat["tool_choice"] = choice
        if given.get("max_output_tokens") is not None:
            chat["max_completion_tokens"] = given["max_output_tokens"]
        if given.get("top_logprobs"):
            chat |= {"logprobs": True, "top_logprobs": given["top_logprobs"]}
        if "message.output_text.logprobs" in (given.get("include") or ()):
            chat["logprobs"] = True
        if chat.get("stream"):
            chat["stream_options"] = {"include_usage": True}
        return chat | self._text(given.get("text") or {}) | self._reasoning(given.get("reasoning") or {})

    def _messages(self, items: list[dict[str, Any]]) -> list[dict[str, Any]]:
        messages = []
        for is_reply, group in groupby(filter(self._has_equivalent, items), is_assistants):
            run = list(group)
            if not is_reply:
                messages += [self._message(item) for item in run]
            elif any(item.get("type") != "reasoning" for item in run):
                messages.append(to_message(run))
            else:
                self.ignored.append("input: reasoning")
        return messages

    def _has_equivalent(self, item: dict[str, Any]) -> bool:
        kind = item.get("type") or ("message" if "role" in item or "id" not in item else "item_reference")
        if is_foreign_reasoning(item):
            self.ignored.append("input: reasoning")
        if item.get("phase"):
            self.ignored.append("input: phase")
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
        if (item.get("type") or "message") == "message":
            return {"role": text_of(item["role"]), "content": self._content(item["content"], item["role"])}
        content = self._content(item["output"], "tool")
        return {"role": "tool", "tool_call_id": text_of(item["call_id"]), "content": content}

    def _content(self, content: Any, role: str) -> Any:
        if isinstance(content, str):
            return content
        parts = [part for given in content if (part := self._part(given, role))]
        return parts[0]["text"] if [part["type"] for part in parts] == ["text"] else parts or ""

    def _part(self, part: dict[str, Any], role: str) -> dict[str, Any] | None:
        kind = part["type"]
        if part.get("prompt_cache_breakpoint"):
            self.ignored.append("input: prompt_cache_breakpoint")
        if kind in ("input_text", "output_text", "text"):
            return {"type": "text", "text": text_of(part["text"])}
        if role != "user":
            self.lost.append(f"input: {kind} in a {role} message")
        elif kind == "input_image" and part.get("image_url"):
            return {"type": "image_url", "image_url": {"url": part["image_url"], **_present(part, ("detail",))}}
        elif kind == "input_file" and not part.get("file_url"):
            return {"type": "file", "file": _present(part, ("file_id", "file_data", "filename"))}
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
        tool = {"name": text_of(flat["name"])} | _present(flat, _TOOL_FIELDS[kind])
        for key in _others(flat, ("type", "format", *_TOOL_FIELDS[kind])):
            (self.ignored if key == "output_schema" else self.lost).append(f"tools: {key}")
        if form := flat.get("format"):
            grammar = {"grammar": _present(form, ("definition", "syntax"))} if form["type"] == "grammar" else {}
            tool["format"] = {"type": form["type"], **grammar}
        return {"type": kind, kind: tool}

    def _tool_choice(self, choice: Any) -> Any:
        if choice is None or isinstance(choice, str):
            return choice
        kind = choice["type"]
        if kind in _TOOL_FIELDS:
            return {"type": kind, kind: {"name": text_of(choice["name"])}}
        if kind == "allowed_tools":
            allowed = [tool for named in choice["tools"] if (tool := self._tool_choice(named))]
            return {"type": kind, kind: {"mode": choice["mode"], "tools": allowed}}
        self.lost.append(f"tool_choice: {kind}")
        return None

    def _text(self, text: dict[str, Any]) -> dict[str, Any]:
        self.lost += [f"text.{key}" for key in _others(text, ("format", "verbosity"))]
        chat, form = _present(text, ("verbosity",)), text.get("format") or {"type": "text"}
        if form["type"] == "json_schema":
            schema = _present(form, ("name", "description", "schema", "strict"))
            chat["response_format"] = {"type": "json_schema", "json_schema": schema}
        elif form["type"] == "json_object":
            chat["response_format"] = {"type": "json_object"}
        elif form["type"] != "text":
            self.lost.append(f"text.format: {form['type']}")
        return chat

    def _reasoning(self, reasoning: dict[str, Any]) -> dict[str, Any]:
        self.ignored += [f"reasoning.{key}" for key in _others(reasoning, ("effort",))]
        return {"reasoning_effort": reasoning["effort"]} if reasoning.get("effort") else {}
