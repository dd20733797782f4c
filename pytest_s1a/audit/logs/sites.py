"""Sites: the calls that share a prompt, and tools or a schema.

    sites = find_sites(log, is_decidable=only_enums_and_booleans, price=price_of)
    for site in sites: ...                        # the costliest first
    sites.of(call.request)                        # the site of any call of that log
    site_key(request, sites.templates)            # in production: the same key, from one request and no state

Save all of `sites.templates` beside the settings that are kept under `site.key`, also those of sites without any.
"""

from __future__ import annotations

import json
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Literal

from pytest_s1a.audit.logs import prompts
from pytest_s1a.audit.logs.call import LoggedCall
from pytest_s1a.audit.logs.labels import MAX_UNLABELLED_SHARE, AnswerCounts
from pytest_s1a.audit.logs.prompt_sample import PromptSample
from pytest_s1a.core.questions import MAX_OPTIONS
from pytest_s1a.core.text import digest
from pytest_s1a.wires.message import text_of

Kind = Literal["tools", "fields", "labels", "text"]

# A program has tens of prompts. Calls beyond these sites share the one with the key `OTHER`.
MAX_SITES = 1000
OTHER = "other"

_SHOWN_PROMPT = 2000
_NAME_WORDS = 4
_DULL_WORDS = frozenset(
    (
        "you",
        "are",
        "a",
        "an",
        "the",
        "this",
        "is",
        "it",
        "to",
        "of",
        "for",
        "from",
        "and",
        "or",
        "your",
        "please",
        "give",
    )
)


@dataclass(frozen=True, slots=True)
class Totals:
    """Sums over the calls that have the figure, and how many those are. Unless that is all, a sum is only a part."""

    calls: int = 0
    input_tokens: int = 0
    output_tokens: int = 0
    dollars: float = 0.0
    seconds: float = 0.0
    calls_with_tokens: int = 0
    calls_with_dollars: int = 0
    calls_with_seconds: int = 0

    def __add__(self, other: Totals) -> Totals:
        return Totals(*(getattr(self, name) + getattr(other, name) for name in self.__slots__))

    @property
    def tokens(self) -> int:
        return self.input_tokens + self.output_tokens


@dataclass(frozen=True)
class Site:
    """`key` is stable; `name` is for people, and unique within one log. `prompt` is masked, and cut if long.

    `reason` says why a site of kind "text" has nothing to decide, as a clause in lower case. `labels` counts each
    label of a site of kind "labels", under its canonical spelling. With `is_table`, they are a table's.
    """

    key: str
    name: str
    kind: Kind
    reason: str | None
    prompt: str
    tools: tuple[str, ...]
    labels: Mapping[str, int]
    totals: Totals
    is_table: bool


@dataclass(frozen=True)
class Sites:
    """A log's sites, in the order of `ranked_by`: the first of dollars, tokens and calls that every call has."""

    by_key: Mapping[str, Site]
    templates: tuple[str, ...]
    totals: Totals
    ranked_by: Literal["dollars", "tokens", "calls"]

    def __iter__(self) -> Iterator[Site]:
        return iter(self.by_key.values())

    def __len__(self) -> int:
        return len(self.by_key)

    def of(self, request: Mapping[str, Any]) -> Site:
        return self.by_key.get(site_key(request, self.templates)) or self.by_key[OTHER]


def site_key(request: Mapping[str, Any], templates: Iterable[str] = ()) -> str:
    """Twelve hex digits, the same in every process and release, for a chat request as a client sends it.

    They depend on the names of its tools, or else of its forced tool's or its schema's fields, and on its system
    prompt: the template that fits it, or else its masked text. The model and the conversation so far don't count.
    """
    return _key(_shape(request), _prompt(request, templates))


def find_sites(
    calls: Iterable[LoggedCall],
    *,
    is_decidable: Callable[[dict[str, Any]], bool],
    price: Callable[[LoggedCall], float | None] | None = None,
    templates: Iterable[str] | None = None,
    visit: Callable[[LoggedCall, str, float | None], None] | None = None,
) -> Sites:
    """Goes through `calls` twice, so give a `Log` or a list. The calls' order doesn't count, below `MAX_SITES`.

    `is_decidable` says whether a JSON schema has only fields that a decision model can fill. It is asked about the
    first schema of each site that has one. `price` gives the dollars of a call whose log has none. With
    `templates`, none are learnt, which saves a pass. `visit` gets each call, its site's key and its dollars.
    """
    if iter(calls) is calls:
        raise TypeError("find_sites goes through the calls twice: give a Log or a list, not an iterator")
    templates = _learn_templates(calls) if templates is None else tuple(templates)
    tallies: dict[str, _Tally] = {}
    for call in calls:
        shape, prompt = _shape(call.request), _prompt(call.request, templates)
        key = _key(shape, prompt)
        if key not in tallies and len(tallies) >= MAX_SITES:
            key = OTHER
        if key not in tallies:
            tallies[key] = _Tally(shape, prompt[:_SHOWN_PROMPT], _asked(call.request, shape, is_decidable))
        dollars = price(call) if price and call.dollars is None else call.dollars
        tallies[key].add(call, dollars)
        if visit:
            visit(call, key, dollars)
    sites = [tally.site(key) for key, tally in tallies.items()]
    totals = sum((site.totals for site in sites), Totals())
    rank: Literal["dollars", "tokens", "calls"] = "calls"
    if totals.calls in (totals.calls_with_dollars, totals.calls_with_tokens):
        rank = "dollars" if totals.calls_with_dollars == totals.calls else "tokens"
    sites.sort(key=lambda site: (-round(getattr(site.totals, rank), 9), site.key))
    names = Counter(site.name for site in sites)
    named = [site if names[site.name] == 1 else replace(site, name=f"{site.name}-{site.key[:6]}") for site in sites]
    return Sites({site.key: site for site in named}, templates, totals, rank)


@dataclass(frozen=True, slots=True)
class _Shape:
    """How a request wants to be answered: with one of `tools`, with `fields`, or else with text."""

    tools: tuple[str, ...] = ()
    is_forced: bool = False
    fields: tuple[str, ...] | None = None


def _member(holder: Any, *keys: str) -> Any:
    """A request in production may have any form, and gets a key all the same."""
    for key in keys:
        holder = holder.get(key) if isinstance(holder, Mapping) else None
    return holder


def _tool_name(tool: Any) -> str:
    kind = str(_member(tool, "type") or "function")
    flat = _member(tool, "name") if kind == "function" else None  # as openJiuwen has it
    return str(_member(tool, kind, "name") or flat or kind)


def _shape(request: Mapping[str, Any]) -> _Shape:
    choice = request.get("tool_choice")
    names = tuple(sorted({_tool_name(tool) for tool in request.get("tools") or ()}))
    if names and choice != "none":
        if _member(choice, "type") == "function":
            return _Shape((_tool_name(choice),), is_forced=True)
        return _Shape(names, is_forced=choice == "required" and len(names) == 1)
    if _member(request, "response_format", "type") in ("json_schema", "json_object"):
        fields = _member(request, "response_format", "json_schema", "schema", "properties")
        return _Shape(fields=tuple(sorted(fields)) if isinstance(fields, Mapping) else ())
    return _Shape()


def _prompt(request: Mapping[str, Any], templates: Iterable[str]) -> str:
    prompt = prompts.prompt_of(request)
    return prompts.template_for(prompt, templates) or (prompt if prompt.startswith("system: ") else "")


def _key(shape: _Shape, prompt: str) -> str:
    return digest(json.dumps([shape.tools, shape.is_forced, shape.fields]) + prompt)[:12]


def _learn_templates(calls: Iterable[LoggedCall]) -> tuple[str, ...]:
    sample = PromptSample()
    for call in calls:
        shape, prompt = _shape(call.request), prompts.prompt_of(call.request)
        # An agent's first user message is a person's own words.
        if not call.is_label and (prompt.startswith("system: ") or shape.is_forced or not shape.tools):
            sample.add(shape, prompt, call)
    return sample.templates()


@dataclass(frozen=True, slots=True)
class _Asked:
    """What the request alone says of its site. Without a kind, the answers tell."""

    kind: Kind | None = None
    reason: str | None = None
    name: str = ""


def _asked(request: Mapping[str, Any], shape: _Shape, is_decidable: Callable[[dict[str, Any]], bool]) -> _Asked:
    if shape.is_forced:
        tool = next((tool for tool in request["tools"] if _tool_name(tool) == shape.tools[0]), None)
        name, schema = shape.tools[0], _member(tool, "function", "parameters")
    elif shape.fields is not None:
        name, schema = (_member(request, "response_format", "json_schema", key) for key in ("name", "schema"))
    else:
        return _Asked("tools" if shape.tools else None)
    # The names that frameworks give to every typed output.
    name = name if isinstance(name, str) and name not in ("final_result", "final_output", "response") else ""
    if not isinstance(schema, dict):
        return _Asked("text", "it asks for JSON without a schema", name)
    if not is_decidable(schema):
        return _Asked("text", "its schema has fields that must be written, not chosen", name)
    return _Asked("fields", None, name)


@dataclass
class _Tally:
    shape: _Shape
    prompt: str
    asked: _Asked
    totals: Totals = field(default_factory=Totals)
    answers: AnswerCounts = field(default_factory=AnswerCounts)
    seen: Counter[str] = field(default_factory=Counter)
    lost: str = ""

    def add(self, call: LoggedCall, dollars: float | None) -> None:
        usage, answer = call.usage, text_of(call.message)
        counts = (usage.input_tokens or 0, usage.output_tokens or 0) if usage else (0, 0)
        known = (int(figure is not None) for figure in (usage, dollars, call.seconds))
        self.totals += Totals(1, *counts, dollars or 0.0, call.seconds or 0.0, *known)
        self.seen["rows"] += call.is_label
        self.seen["json"] += answer.lstrip().startswith(("{", "[", "```json"))
        self.seen["tool calls"] += "tool_calls" in call.message
        if call.lost:
            self.seen["lost"] += 1
            self.lost = min(self.lost or call.lost[0], call.lost[0])
        if self.asked.kind is None and "tool_calls" not in call.message:
            self.answers.add(answer, is_label=call.is_label)

    def site(self, key: str) -> Site:
        labels = self.answers.labels()
        reason = self._obstacle(key) or (self.asked.reason if self.asked.kind else self._why_no_labels(labels))
        kind = "text" if reason else self.asked.kind or "labels"
        name, prompt = (OTHER, "") if key == OTHER else (self._name(), self.prompt.partition(" ")[2])
        labels = labels if kind == "labels" else {}
        return Site(key, name, kind, reason, prompt, self.shape.tools, labels, self.totals, self.seen["rows"] > 0)

    def _obstacle(self, key: str) -> str | None:
        if key == OTHER:
            return f"these calls' prompts are beyond the first {MAX_SITES:,}"
        if self.seen["lost"] == self.totals.calls:
            return f"its requests have a part that only the provider can act on ({self.lost})"
        return None

    def _why_no_labels(self, labels: Mapping[str, int]) -> str | None:
        calls = self.totals.calls
        if len(labels) > MAX_OPTIONS or (self.seen["rows"] and self.answers.is_full):
            return f"it has more than {MAX_OPTIONS} different answers"
        if sum(labels.values()) >= (1 - MAX_UNLABELLED_SHARE) * calls:
            return None if len(labels) > 1 else "its answer is always the same"
        if self.seen["tool calls"]:
            return "it calls tools that the log doesn't define; add a JSON file with the list of tools"
        if 2 * self.seen["json"] > calls:
            return "it answers in JSON, and the log has no schema for it; log whole requests, as s1a proxy --log does"
        return "too few of its answers recur, as with free text" if calls >= 10 else "it has too few calls to tell"

    def _name(self) -> str:
        said = (
            self.asked.name or prompts.fixed_text(self.prompt) or " ".join(self.shape.tools or self.shape.fields or ())
        )
        words = [word for word in re.findall(r"[^\W_]+", said.lower()) if word not in _DULL_WORDS]
        words = words[: words.index("text", 1)] if self.seen["rows"] else words  # "Give the queue of the text."
        return "-".join(words[:_NAME_WORDS])[:40] or ("unnamed" if said else "no-prompt")
