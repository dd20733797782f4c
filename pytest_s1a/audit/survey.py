"""What logs say before any model is asked: their sites, what is decidable, and a sample of their calls."""

from __future__ import annotations

import os
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from typing import Any, TextIO

from pytest_s1a.analysis.statistics import ratio
from pytest_s1a.audit.figures import Audit, Shares, SiteAudit
from pytest_s1a.audit.logs.call import LoggedCall
from pytest_s1a.audit.logs.labels import could_be_label
from pytest_s1a.audit.logs.reader import read_logs
from pytest_s1a.audit.prices import LogPrices
from pytest_s1a.audit.sample import MAX_BYTES, MAX_CALLS, Sample, SampledCall
from pytest_s1a.audit.sites.found import Site, Sites, Totals, find_sites
from pytest_s1a.audit.sites.names import has_fixed_text
from pytest_s1a.core.errors import DataError, SetupError
from pytest_s1a.core.model_settings import ModelSettings
from pytest_s1a.core.questions import MAX_OPTIONS
from pytest_s1a.core.text import printable
from pytest_s1a.decide.menu import Menu
from pytest_s1a.decide.shapes.label import fold
from pytest_s1a.decide.sites import templates_of
from pytest_s1a.decide.turn import SiteSettings
from pytest_s1a.runners.progress import progress
from pytest_s1a.wires.message import functions, read_message

Files = Iterable[str | os.PathLike[str]] | str | os.PathLike[str]

_MAX_ANSWERS = 4 * MAX_OPTIONS  # of one site, as when its labels are found


@dataclass(frozen=True)
class Survey:
    settings: ModelSettings  # the audited model's, with copy_arguments on unless they have sites
    sites: Mapping[str, Site]
    calls: Sequence[SampledCall]
    audit: Audit  # with the figures that need no model


@dataclass(slots=True)
class _Count:
    calls: int = 0
    dollars: float = 0.0

    def add(self, calls: int, dollars: float | None) -> None:
        self.calls += calls
        self.dollars += dollars or 0.0


@dataclass
class _Decidable:
    """Whether a plain answer is decidable shows only once the labels are known, so those are counted by answer."""

    sure: _Count = field(default_factory=_Count)
    by_answer: dict[str, _Count] = field(default_factory=dict)

    def add(self, call: LoggedCall, dollars: float | None, *, copy: bool, has_labels: bool) -> None:
        if call.lost:
            return
        turn = call.turn
        reply = read_message(call.message)
        text = reply.text.strip()
        if Menu(turn, SiteSettings(0.0), copy=copy).can_give(reply):
            self.sure.add(1, dollars)
        elif call.is_label or has_labels or could_be_label(text):
            answer = fold(text)
            has_room = answer in self.by_answer or len(self.by_answer) < _MAX_ANSWERS
            if has_room and Menu(turn, SiteSettings(0.0, [text]), copy=copy).can_give(reply):
                self.by_answer.setdefault(answer, _Count()).add(1, dollars)

    def at(self, site: Site) -> _Count:
        count = replace(self.sure) if site.kind != "text" else _Count()
        for answer in {fold(label) for label in site.labels} & self.by_answer.keys():
            count.add(self.by_answer[answer].calls, self.by_answer[answer].dollars)
        return count


def take_survey(
    files: Files,
    settings: ModelSettings,
    prices: LogPrices,
    *,
    margin: float,
    limit: int | None = None,
    seed: int = 0,
    watch: Callable[[int], Callable[[], None]] | None = None,
) -> Survey:
    """Where `settings` has sites, they stand as they are. `watch(steps)` returns what to call after each."""
    if settings.outdated:
        raise SetupError(settings.outdated)
    log = read_logs(files)
    sample = Sample(limit, seed)
    configured = {table["key"]: {"name": name, **table} for name, table in settings.sites.items()}
    tallies: dict[str, _Decidable] = defaultdict(_Decidable)
    copy = settings.copy_arguments or not configured
    undefined: Counter[str] = Counter()

    def visit(call: LoggedCall, key: str, dollars: float | None) -> None:
        tallies[key].add(call, dollars, copy=copy, has_labels="labels" in configured.get(key, ()))
        sample.add(call, key, dollars)
        undefined.update(_undefined_tools(call))

    found = find_sites(
        _Watched(log, watch(2 * log.calls)) if watch else log,
        price=prices,
        saved=templates_of(settings),
        names={key: table["name"] for key, table in configured.items()},
        visit=visit,
    )
    if not (calls := [replace(call, template=found.by_key[call.site].template) for call in sample.calls()]):
        raise DataError(
            f"one conversation has over {MAX_CALLS:,} calls or {MAX_BYTES // 2**20} MB of requests, which is all that "
            "an audit asks about. If the log gives many conversations one id, remove the ids."
        )
    sites = {site.key: _as_configured(site, configured) for site in found}
    counts = {key: tallies[key].at(site) for key, site in sites.items()}
    audits = [_site_audit(site, counts[key], margin, configured) for key, site in sites.items()]
    in_all = _Count(sum(one.calls for one in counts.values()), sum(one.dollars for one in counts.values()))
    notes = [*log.notes, *_notes(found, prices, calls, sample, log.left_out, log.first_left_out)]
    if undefined:
        notes.append(
            f"{undefined.total():,} logged tool calls name a tool that their request lacks, such as "
            f"{printable(undefined.most_common(1)[0][0], 60)}, so none is decidable. Check the list of tools."
        )
    if absent := [table["name"] for key, table in configured.items() if key not in sites]:
        notes.append(f"No call here belongs to these sites of the settings: {printable(', '.join(absent), 200)}.")
    audit = Audit(margin, audits, _shares(in_all, found.totals), len(calls), log.left_out, notes=notes)
    return Survey(replace(settings, copy_arguments=copy), sites, calls, audit)


def watched_survey(
    files: Files,
    settings: ModelSettings,
    prices: LogPrices,
    terminal: TextIO | None,
    *,
    margin: float,
    limit: int,
    seed: int,
) -> Survey:
    with ExitStack() as stack:

        def watch(steps: int) -> Callable[[], None]:
            return stack.enter_context(progress(terminal, "finding the sites", steps))

        return take_survey(files, settings, prices, margin=margin, limit=limit, seed=seed, watch=watch)


@dataclass
class _Watched:
    calls: Iterable[LoggedCall]
    advance: Callable[[], None]

    def __iter__(self) -> Iterator[LoggedCall]:
        for call in self.calls:
            yield call
            self.advance()


def _undefined_tools(call: LoggedCall) -> list[str]:
    """Where there are no tools at all, the site says so."""
    if not (call.request.get("tools") and call.message.get("tool_calls")) or call.lost:
        return []
    defined = {tool["name"] for tool in functions(call.request["tools"])}
    return [one["name"] for one in functions(call.message["tool_calls"]) if one["name"] not in defined]


def _as_configured(site: Site, configured: Mapping[str, Mapping[str, Any]]) -> Site:
    labels = configured.get(site.key, {}).get("labels")
    return replace(site, kind="labels", reason=None, labels=dict.fromkeys(labels, 0)) if labels else site


def _shares(count: _Count, totals: Totals) -> Shares:
    is_priced = totals.calls_with_dollars == totals.calls
    return Shares(count.calls / totals.calls, ratio(count.dollars, totals.dollars) if is_priced else None)


def _site_audit(site: Site, count: _Count, margin: float, configured: Mapping[str, Mapping[str, Any]]) -> SiteAudit:
    kind, obstacle, totals = site.kind, site.reason, site.totals
    held_at = configured.get(site.key, {}).get("escalate_below")
    if configured and held_at is None:
        obstacle = obstacle or "the settings leave it to the chat model"
    elif configured:  # production asks, whatever these calls' answers are
        obstacle = None
    elif kind == "fields" and not count.calls:
        kind, obstacle = "text", "its fields must be written, not chosen"
    elif not obstacle and not count.calls:
        obstacle = "each of its logged answers needs the chat model"
    return SiteAudit(
        site.key,
        site.name,
        kind,
        totals.calls,
        totals.dollars if totals.calls_with_dollars == totals.calls else None,
        totals.tokens if totals.calls_with_tokens == totals.calls else None,
        _shares(count, totals),
        margin,
        obstacle,
        site.prompt,
        list(site.labels),
        site.is_table,
        is_held=bool(configured),
        held_at=held_at,
        template=site.template.lines,
        needs_header=not has_fixed_text(site.template),
        obstacles=site.obstacles,
    )


def _notes(
    sites: Sites,
    prices: LogPrices,
    calls: Sequence[SampledCall],
    sample: Sample,
    left_out: Mapping[str, int],
    first_left_out: Mapping[str, str],
) -> Iterable[str]:
    totals = sites.totals
    if left_out:
        counts = ", ".join(
            f"{count:,} {why.replace('_', ' ')} ({first_left_out[why]})" for why, count in left_out.items()
        )
        yield f"Left out, with the first of each: {counts}."
    if unread := sum(left_out.get(why, 0) for why in ("unsupported", "redacted", "broken", "unpaired")):
        yield f"The shares are of the calls that were read. Up to {unread:,} more were made, and can't be judged."
    if len(calls) < totals.calls:
        why = f", since an audit takes at most {MAX_CALLS:,} calls and {MAX_BYTES // 2**20} MB" * sample.is_capped
        conversations = len({call.conversation for call in calls})
        yield f"A model is judged on a sample of {conversations:,} conversations with {len(calls):,} calls{why}."
    if 0 < totals.calls_with_dollars < totals.calls:
        yield (
            f"Dollars are unknown: {totals.calls - totals.calls_with_dollars:,} calls lack a price or their tokens. "
            "A model's price comes from a table of kind llm with its id."
        )
    elif totals.calls_with_tokens and not totals.calls_with_dollars:
        yield "Dollars are unknown. Give the logged model's id and its prices in a table of kind llm."
    elif prices.listed:
        yield f"Dollars are genai-prices' list prices for {printable(', '.join(sorted(prices.listed)), 120)}."
