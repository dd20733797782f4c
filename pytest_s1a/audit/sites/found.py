"""A log's sites, each with its template, its kind and its totals."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Literal

from pytest_s1a.audit.logs.call import LoggedCall
from pytest_s1a.audit.logs.labels import MAX_UNLABELLED_SHARE, AnswerCounts
from pytest_s1a.audit.sites.column import NEARLY_ALL
from pytest_s1a.audit.sites.names import names_of, shown_prompt
from pytest_s1a.audit.sites.sample import PromptSample
from pytest_s1a.audit.sites.splitting import learn_templates
from pytest_s1a.core.questions import MAX_OPTIONS
from pytest_s1a.decide.answer_form import AnswerForm
from pytest_s1a.decide.prompts import Part, Prompt
from pytest_s1a.decide.templates import TEXT, Template, Templates
from pytest_s1a.decide.turn import SiteSettings, Turn
from pytest_s1a.wires.message import text_of

Kind = Literal["tools", "fields", "labels", "text"]

# A program has tens of prompts. Calls beyond these sites share the one with the key `OTHER`.
MAX_SITES = 1000
OTHER = "other"

_SHOWN_PROMPT = 2000
_ROUNDS = 3
_SURE_ROWS = 50  # fewer texts may share their first word by chance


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
    """The calls of one template. `name` is for people, and unique within one log.

    `reason` says why a site of kind "text" has nothing to decide, as a clause in lower case. `labels` counts each
    label of a site of kind "labels", under its canonical spelling. With `is_table`, they are a table's.
    """

    key: str
    name: str
    kind: Kind
    reason: str | None
    template: Template
    first: Turn  # one of its requests
    labels: Mapping[str, int]
    totals: Totals
    is_table: bool
    obstacles: Mapping[str, int]  # how many requests have each part that only the provider can act on
    form: AnswerForm = field(default_factory=AnswerForm)

    @property
    def settings(self) -> SiteSettings:
        """Those under which every decision is kept."""
        return SiteSettings(0.0, list(self.labels), form=self.form)

    @property
    def is_blocked(self) -> bool:
        """Whether nothing can be decided, whatever the answers are."""
        return self.key == OTHER or sum(self.obstacles.values()) == self.totals.calls

    @property
    def prompt(self) -> str:
        return shown_prompt(self.template)[:_SHOWN_PROMPT]


@dataclass(frozen=True)
class Sites:
    """A log's sites, in the order of `ranked_by`: the first of dollars, tokens and calls that nearly every call has."""

    by_key: Mapping[str, Site]
    totals: Totals
    ranked_by: Literal["dollars", "tokens", "calls"]

    def __iter__(self) -> Iterator[Site]:
        return iter(self.by_key.values())

    def __len__(self) -> int:
        return len(self.by_key)


def find_sites(
    calls: Iterable[LoggedCall],
    *,
    price: Callable[[LoggedCall], float | None] | None = None,
    saved: Mapping[str, Template] | None = None,
    names: Mapping[str, str] | None = None,
    visit: Callable[[LoggedCall, str, float | None], None] | None = None,
) -> Sites:
    """Find the sites of calls, whose order doesn't count. They are read at least twice, so give a `Log` or a list.

    `price` gives the dollars of a call whose log has none. `saved` templates, by key, come before any that is
    learnt, and a site keeps its name in `names`. `visit` gets each call, its site's key and its dollars.
    """
    if iter(calls) is calls:
        raise TypeError("find_sites goes through the calls twice: give a Log or a list, not an iterator")
    templates = dict(saved or {})
    indexes = _learn(calls, templates)
    tallies: dict[str, _Tally] = {}
    for call in calls:
        key = _find(indexes, call) or OTHER
        if key not in tallies:
            tallies[key] = _Tally(call.turn)
        dollars = price(call) if price and call.dollars is None else call.dollars
        tallies[key].add(call, dollars)
        if visit:
            visit(call, key, dollars)
    by_calls = sorted(templates, key=lambda key: (-tallies[key].totals.calls if key in tallies else 0, key))
    taken = {key: name for key, name in (names or {}).items() if key in templates}
    named = names_of({key: templates[key] for key in by_calls}, {**taken, OTHER: OTHER})
    sites = [tally.site(key, named[key], templates.get(key, Template(()))) for key, tally in tallies.items()]
    totals = sum((site.totals for site in sites), Totals())
    rank: Literal["dollars", "tokens", "calls"] = "calls"
    if max(totals.calls_with_dollars, totals.calls_with_tokens) >= NEARLY_ALL * totals.calls:
        rank = "dollars" if totals.calls_with_dollars >= NEARLY_ALL * totals.calls else "tokens"
    sites.sort(key=lambda site: (-round(getattr(site.totals, rank), 9), site.key))
    return Sites({site.key: site for site in sites}, totals, rank)


def _learn(calls: Iterable[LoggedCall], templates: dict[str, Template]) -> list[Templates[str]]:
    """Add to `templates`. A site that is rare in a large log is learnt from a later sample, of the calls left over.

    Returns the index of those that were given, which come first as in production, and that of the new ones.
    """
    given = Templates((template, key) for key, template in templates.items())
    learnt: dict[str, Template] = {}
    indexes = [given]
    for rounds_left in reversed(range(_ROUNDS)):
        sample = PromptSample()
        for call in calls:
            if call.is_label:  # a table's prompt is ours, and whatever its rows share is their own
                row = Template((*Prompt(call.turn).instructions, Part("user", TEXT)))
                learnt[row.key] = row
            elif not (templates or learnt) or _find(indexes, call) is None:
                sample.add(call)
        found = sorted(learn_templates(sample.rows()), key=lambda pair: (-pair[1], pair[0].key))
        least = 0 if sample.is_whole or not rounds_left else min(_SURE_ROWS, found[0][1] / 2)
        learnt |= {template.key: template for template, rows in found[: MAX_SITES - len(learnt)] if rows >= least}
        indexes = [given, Templates((template, key) for key, template in learnt.items())]
        if all(rows >= least for _, rows in found):
            break
    templates |= {key: template for key, template in learnt.items() if key not in templates}
    return indexes


def _find(indexes: Iterable[Templates[str]], call: LoggedCall) -> str | None:
    prompt = Prompt(call.turn)
    return next((found[0] for index in indexes if (found := index.find(prompt))), None)


@dataclass
class _Tally:
    first: Turn
    totals: Totals = field(default_factory=Totals)
    answers: AnswerCounts = field(default_factory=AnswerCounts)
    seen: Counter[str] = field(default_factory=Counter)
    obstacles: Counter[str] = field(default_factory=Counter)
    unlogged: set[str] = field(default_factory=set)

    def add(self, call: LoggedCall, dollars: float | None) -> None:
        usage = call.usage
        answer = text_of(call.message)
        counts = (usage.input_tokens or 0, usage.output_tokens or 0) if usage else (0, 0)
        known = (int(figure is not None) for figure in (usage, dollars, call.seconds))
        self.totals += Totals(1, *counts, dollars or 0.0, call.seconds or 0.0, *known)
        self.seen["rows"] += call.is_label
        self.seen["tool calls"] += "tool_calls" in call.message
        self.unlogged.update(call.unlogged)
        if obstacle := call.turn.obstacle:
            self.obstacles[obstacle] += 1
        if "tool_calls" not in call.message:
            self.answers.add(answer, is_label=call.is_label)

    def site(self, key: str, name: str, template: Template) -> Site:
        labels = self.answers.labels()
        kind, reason = self._kind(labels)
        if key == OTHER:
            reason = f"these calls' prompts are too rare, too long or beyond the first {MAX_SITES:,}"
        elif self.obstacles.total() == self.totals.calls:
            reason = f"its requests have a part that the proxy can't decide on ({min(self.obstacles)})"
        kind = "text" if reason else kind
        labels = labels if kind == "labels" else {}
        is_table = self.seen["rows"] > 0
        form = AnswerForm(unlogged=sorted(self.unlogged))
        return Site(key, name, kind, reason, template, self.first, labels, self.totals, is_table, self.obstacles, form)

    def _kind(self, labels: Mapping[str, int]) -> tuple[Kind, str | None]:
        turn = self.first
        if turn.tools:
            return "fields" if turn.must_call and len(turn.tools) == 1 else "tools", None
        if turn.schema is not None:
            return "fields", None
        if turn.request.get("response_format"):
            return "text", "its answers are no JSON of one form"
        return "labels", self._why_no_labels(labels)

    def _why_no_labels(self, labels: Mapping[str, int]) -> str | None:
        calls = self.totals.calls
        if len(labels) > MAX_OPTIONS or (self.seen["rows"] and self.answers.is_full):
            return f"it has more than {MAX_OPTIONS} different answers"
        if sum(labels.values()) >= (1 - MAX_UNLABELLED_SHARE) * calls:
            return None if len(labels) > 1 else "its answer is always the same"
        if self.seen["tool calls"]:
            return "it calls tools that the log doesn't define; add a JSON file with the list of tools"
        return "too few of its answers recur, as with free text" if calls >= 10 else "it has too few calls to tell"
