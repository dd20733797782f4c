"""What logs say before any model is asked: their sites, what is decidable, and a sample of their calls."""

from __future__ import annotations

import os
import shlex
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from typing import Any, TextIO

from pytest_s1a.analysis.statistics import ratio
from pytest_s1a.analysis.tradeoff import DEFAULT_MARGIN
from pytest_s1a.audit.figures import Audit, Shares, SiteAudit
from pytest_s1a.audit.logs.call import LoggedCall
from pytest_s1a.audit.logs.reader import read_logs
from pytest_s1a.audit.logs.served import ServedSite
from pytest_s1a.audit.prices import LogPrices
from pytest_s1a.audit.reach import Reach, find_reach
from pytest_s1a.audit.read_only import read_only_notes, with_read_only
from pytest_s1a.audit.repeats import Repeats, find_repeats
from pytest_s1a.audit.report import gain
from pytest_s1a.audit.sample import MAX_BYTES, MAX_CALLS, SampledCall
from pytest_s1a.audit.selection import Selection
from pytest_s1a.audit.sites.found import Site, Sites, find_sites
from pytest_s1a.audit.sites.names import has_fixed_text
from pytest_s1a.core.errors import DataError, SetupError
from pytest_s1a.core.model_names import EMBED
from pytest_s1a.core.model_settings import ModelSettings
from pytest_s1a.core.text import printable
from pytest_s1a.decide.sites import templates_of, version_of
from pytest_s1a.report.notes import plural
from pytest_s1a.runners.progress import progress
from pytest_s1a.wires.message import functions

Files = Iterable[str | os.PathLike[str]] | str | os.PathLike[str]


@dataclass(frozen=True)
class Survey:
    settings: ModelSettings  # the audited model's, with copy_arguments on unless they have sites
    sites: Mapping[str, Site]
    calls: Sequence[SampledCall]
    audit: Audit  # with the figures that need no model


def take_survey(
    files: Files,
    settings: ModelSettings,
    prices: LogPrices,
    *,
    margin: float | None,
    limit: int | None = None,
    seed: int = 0,
    fill: Sequence[str] = (),
    read_only: Sequence[str] = (),
    in_service: ModelSettings | None = None,
    watch: Callable[[int], Callable[[], None]] | None = None,
) -> Survey:
    """Where `settings` has sites, they stand as they are, with their own margins unless `margin` is given.

    The sites of a model `in_service` keep their names. `watch(steps)` returns what to call after each.
    """
    if settings.outdated:
        raise SetupError(settings.outdated)
    log = read_logs(files)
    sample = Selection(seed, log.served)
    configured = {table["key"]: {"name": name, **table} for name, table in settings.sites.items()}
    copy = settings.copy_arguments or not configured
    undefined: Counter[str] = Counter()

    def visit(call: LoggedCall, key: str, dollars: float | None) -> None:
        sample.add(call, key, dollars, prices.cache_use(call))
        undefined.update(_undefined_tools(call))

    found = find_sites(
        _Watched(log, watch(2 * log.calls)) if watch else log,
        price=prices,
        saved=templates_of(settings),
        names={table["key"]: name for one in (in_service, settings) if one for name, table in one.sites.items()},
        visit=visit,
    )
    if not (calls := [replace(call, template=found.by_key[call.site].template) for call in sample.calls(limit)]):
        raise DataError(
            f"one conversation has over {MAX_CALLS:,} calls or {MAX_BYTES // 2**20} MB of requests, which is all that "
            "an audit asks about. If the log gives many conversations one id, remove the ids."
        )
    if not any(sample.turns.values()):
        raise DataError(
            "no call here is in the proxy's random sample, and the others aren't like its traffic. "
            "Let s1a proxy run longer, raise its --check, or add an older log."
        )
    by_site = defaultdict(list)
    for call in sample.calls():
        by_site[call.site].append(replace(call, template=found.by_key[call.site].template))
    reaches = [find_reach(site, by_site[site.key], configured.get(site.key), fill, copy=copy) for site in found]
    reaches = [with_read_only(reach, read_only) for reach in reaches] if read_only else reaches
    sites = {reach.site.key: reach.site for reach in reaches}
    repeats = {key: find_repeats(site, by_site[key], copy=copy) for key, site in sites.items()}
    judged = Counter(call.site for call in calls if call.is_judged)
    audits = [
        replace(
            _site_audit(reach, repeats[key], margin, configured),
            weight=sample.weight(key, judged[key]),
            stopped=_stopped(settings, key, log.served),
        )
        for key, reach in zip(sites, reaches, strict=True)
    ]
    notes = [*log.notes, *_notes(found, prices, calls, sample, log.left_out, log.first_left_out)]
    notes += sample.notes(calls, sites)
    notes += _fill_notes(reaches, fill)
    if settings.kind == EMBED and not configured:
        notes += read_only_notes(reaches, read_only)
    if undefined:
        notes.append(
            f"{undefined.total():,} logged tool calls name a tool that their request lacks, such as "
            f"{printable(undefined.most_common(1)[0][0], 60)}, so none is decidable. Check the list of tools."
        )
    if absent := [table["name"] for key, table in configured.items() if key not in sites]:
        notes.append(f"No call here belongs to these sites of the settings: {printable(', '.join(absent), 200)}.")
    decidable = _shares([(reach, sample.weight(reach.site.key, reach.site.totals.calls)) for reach in reaches])
    margin = margin or max((table.get("margin", 0) for table in configured.values()), default=0) or DEFAULT_MARGIN
    audit = Audit(margin, audits, decidable, judged.total(), log.left_out, notes=notes, served=log.served)
    return Survey(replace(settings, copy_arguments=copy), sites, calls, audit)


def watched_survey(
    files: Files, settings: ModelSettings, prices: LogPrices, terminal: TextIO | None, **options: Any
) -> Survey:
    """Take a survey, with its progress on `terminal`."""
    with ExitStack() as stack:

        def watch(steps: int) -> Callable[[], None]:
            return stack.enter_context(progress(terminal, "finding the sites", steps))

        return take_survey(files, settings, prices, watch=watch, **options)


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


def _shares(weighted: Sequence[tuple[Reach, float]]) -> Shares:
    def total(figure: Callable[[Reach], float]) -> float:
        return sum(weight * figure(reach) for reach, weight in weighted)

    calls = total(lambda reach: reach.calls) / total(lambda reach: reach.site.totals.calls)
    return Shares(calls, ratio(total(lambda reach: reach.dollars), total(lambda reach: reach.site.totals.dollars)))


def _stopped(settings: ModelSettings, key: str, served: Mapping[str, ServedSite]) -> str | None:
    """Return when a proxy stopped a site that it served with the table of these settings."""
    versions = {version_of(table) for table in settings.sites.values() if table["key"] == key}
    return next((when for site in served.values() for one, when in site.stops.items() if one in versions), None)


def _flags(names: Iterable[str]) -> str:
    return printable(" ".join(f"--fill {shlex.quote(name)}" for name in names), 200)


def _fill_notes(reaches: Sequence[Reach], fill: Sequence[str]) -> Iterator[str]:
    for reach in reaches:
        if reach.to_fill:
            share = gain(reach.calls_if_filled / reach.site.totals.calls)
            yield (
                f"{reach.site.name}: if your app can do without {printable(', '.join(reach.to_fill), 200)}, "
                f"{_flags(reach.to_fill)} makes {share} of its calls decidable."
            )
    if filled := sorted({name for reach in reaches for name in reach.site.form.fill}):
        yield (
            f"A decided reply has no real {printable(', '.join(filled), 200)}. It was compared on its other fields, "
            "with the answer that the chat model gave after any reasoning."
        )
    if unused := [name for name in fill if name not in filled]:
        yield f"{_flags(unused)} changes nothing: no site has such a field that may be empty, or is a number."


def _site_audit(
    reach: Reach, repeats: Repeats, margin: float | None, configured: Mapping[str, Mapping[str, Any]]
) -> SiteAudit:
    site = reach.site
    kind = site.kind
    obstacle = site.reason
    totals = site.totals
    held_at = configured.get(site.key, {}).get("escalate_below")
    if configured and held_at is None:
        obstacle = obstacle or "the settings leave it to the chat model"
    elif configured:  # production asks, whatever these calls' answers are
        obstacle = None
    elif kind == "fields" and not reach.calls:
        kind = "text"
        obstacle = f"the chat model has to write {printable(', '.join(reach.written), 200) or 'its fields'}"
    elif not obstacle and not reach.calls:
        obstacle = "each of its logged answers needs the chat model"
    return SiteAudit(
        site.key,
        site.name,
        kind,
        totals.calls,
        totals.dollars if totals.calls_with_dollars else None,
        totals.tokens if totals.calls_with_tokens == totals.calls else None,
        _shares([(reach, 1.0)]),
        margin or configured.get(site.key, {}).get("margin") or DEFAULT_MARGIN,
        obstacle,
        site.prompt,
        list(site.labels),
        site.is_table,
        is_held=bool(configured),
        held_at=held_at,
        template=site.template.lines,
        needs_header=not has_fixed_text(site.template),
        obstacles=site.obstacles,
        unpriced=totals.calls - totals.calls_with_dollars,
        repeats=repeats,
    )


def _notes(
    sites: Sites,
    prices: LogPrices,
    calls: Sequence[SampledCall],
    sample: Selection,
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
        why = f", since an audit takes at most {MAX_CALLS:,} calls and {MAX_BYTES // 2**20} MB"
        why = f"{why}, from which decidable is estimated too" * sample.is_capped
        conversations = len({call.conversation for call in calls})
        size = f"{conversations:,} conversations with {len(calls):,} calls"
        size = plural(len(calls), "row") if all(call.is_label for call in calls) else size
        yield f"A model is judged on a sample of {size}{why}."
    if 0 < totals.calls_with_dollars < totals.calls:
        yield (
            f"Dollars leave out {plural(totals.calls - totals.calls_with_dollars, 'call')} without a price or tokens. "
            "A model's price comes from a table of kind llm with its id."
        )
    elif totals.calls_with_tokens and not totals.calls_with_dollars:
        yield "Dollars are unknown. Give the logged model's id and its prices in a table of kind llm."
    if prices.listed:
        yield f"Dollars are genai-prices' list prices for {printable(', '.join(sorted(prices.listed)), 120)}."
