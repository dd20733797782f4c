"""How many of a site's calls a perfect decision model could answer, and in what form."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from pytest_s1a.audit.sample import SampledCall
from pytest_s1a.audit.sites.answers import learn_form
from pytest_s1a.audit.sites.found import Site
from pytest_s1a.core.values import is_json
from pytest_s1a.decide.answer_form import AnswerForm
from pytest_s1a.decide.fields import Field, flatten
from pytest_s1a.decide.menu import Menu
from pytest_s1a.models.learnt.lookups.calls import Lookup, usual_values, value_of
from pytest_s1a.wires.message import Message, ToolCall, read_message

WORTH_A_FLAG = 0.01  # of a site's calls


@dataclass(frozen=True)
class Reach:
    """A site with the form of its answers, and its decidable calls and their dollars, scaled to the whole log.

    `written` names the fields that vary freely in its answers. `to_fill` are those that --fill could leave out.
    `by_tools` has the decidable calls that take a copied value or several tool calls, by the tools that they call.
    """

    site: Site
    calls: float = 0.0
    dollars: float = 0.0
    written: Sequence[str] = ()
    to_fill: Sequence[str] = ()
    calls_if_filled: float = 0.0
    by_tools: Mapping[frozenset[str], float] = field(default_factory=dict)


def find_reach(
    site: Site, calls: Sequence[SampledCall], table: Mapping[str, Any] | None, fill: Sequence[str], *, copy: bool
) -> Reach:
    """`calls` are the site's in the sample. Its `table` in the settings, if it has one, stands as it is."""
    if site.is_blocked or not calls:
        return Reach(site)
    if table is not None:
        site = replace(site, form=AnswerForm.read(table), labels=dict.fromkeys(table.get("labels", ()), 0))
        if site.labels or site.form.frame:
            site = replace(site, kind="labels" if site.labels else "fields", reason=None)
        return _counted(site, calls, copy=copy)
    replies = [] if site.is_table else [read_message(call.message) for call in calls]
    form, free = learn_form(site.first, replies, site.prompt)
    shaped = replace(site, form=replace(form, unlogged=site.form.unlogged))
    if form.frame:
        shaped = replace(shaped, kind="fields", reason=None, labels={})
    written = [name.removeprefix("answer.") if form.frame else name for name in (*free, *form.ranked)]
    could_fill = _filled(shaped, [*fill, *(name.rpartition(".")[2] for name in free)])
    if form.frame and not any(len(one.values) > 1 for one in _fields(could_fill)):  # prose under a heading
        return _counted(site, calls, copy=copy)
    reach = replace(_counted(_filled(shaped, fill), calls, copy=copy), written=written)
    more = [name for name in could_fill.form.fill if name not in fill]
    if more and any(len(one.values) > 1 and not one.is_open for one in _fields(could_fill)):
        if_filled = _counted(could_fill, calls, copy=copy).calls
        if if_filled - reach.calls >= WORTH_A_FLAG * site.totals.calls:
            return replace(reach, to_fill=more, calls_if_filled=if_filled)
    return reach


def _fields(site: Site) -> list[Field]:
    menu = Menu(site.first, site.settings, copy=True)
    return [one for key in menu.options if (shape := menu.shape(key)) for one in flatten(shape.fields)]


def _filled(site: Site, names: Sequence[str]) -> Site:
    """Return the site with those of the names to fill that it has, and that can be filled."""
    tried = replace(site, form=replace(site.form, fill=names))
    paths = [one.path for one in _fields(tried) if one.fill]
    kept = [name for name in dict.fromkeys(names) if any(map(AnswerForm(fill=[name]).fills, paths))]
    ranges = {name: ends for name, ends in site.form.ranges.items() if AnswerForm(fill=kept).fills(name.split("."))}
    return replace(site, form=replace(site.form, fill=kept, ranges=ranges))


def _counted(site: Site, calls: Sequence[SampledCall], *, copy: bool) -> Reach:
    if site.kind == "text":
        return Reach(site)
    calls = [call for call in calls if call.is_judged] or calls
    replies = [read_message(call.message) for call in calls]
    constants = _constants(calls, replies) if copy and site.kind == "tools" else {}
    is_prose = site.kind == "tools" and not site.first.request.get("response_format")
    decidable = []
    by_tools: Counter[frozenset[str]] = Counter()
    for call, reply in zip(calls, replies, strict=True):
        if not call.is_whole or (is_prose and not reply.calls):  # and its history needn't be read
            continue
        tools = frozenset(one.name for one in reply.calls)
        turn = call.turn
        if known := [ToolCall(name, constants[name]) for name in sorted(tools & constants.keys())]:
            turn = replace(turn, messages=[*turn.messages, Message("assistant", "", known)])
        menu = Menu(turn, site.settings, copy=copy)
        if _can_give_all(menu, reply):
            decidable.append(call)
            if reply.calls[1:] or (reply.calls and menu.copies(reply)):
                by_tools[tools] += 1
    sampled, dollars = (sum(call.dollars or 0.0 for call in some) for some in (calls, decidable))
    return Reach(
        site,
        site.totals.calls * len(decidable) / len(calls),
        sampled and site.totals.dollars * dollars / sampled,
        by_tools={tools: site.totals.calls * count / len(calls) for tools, count in by_tools.items()},
    )


def _can_give_all(menu: Menu, reply: Message) -> bool:
    if not reply.calls[1:]:
        return menu.can_give(reply)
    parts = (Message(reply.role, "", [call]) for call in reply.calls)
    return all(map(menu.can_give, parts)) and menu.allows(Message(reply.role, "", reply.calls))


def _constants(calls: Sequence[SampledCall], replies: Sequence[Message]) -> dict[str, dict[str, Any]]:
    """Return the arguments that each tool gets in most conversations, such as a page's size. They needn't be copied."""
    logged = ((call.conversation, one) for call, reply in zip(calls, replies, strict=True) for one in reply.calls)
    found: dict[str, dict[str, Any]] = {}
    for tool, argument, leaf in usual_values((name, Lookup.of(one)) for name, one in logged if is_json(one.arguments)):
        found.setdefault(tool, {})[".".join(argument)] = value_of(leaf)
    return found
