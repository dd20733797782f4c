"""An audit in words, for a terminal, and as JSON."""

from __future__ import annotations

import math
import re
from collections.abc import Iterator, Sequence
from decimal import ROUND_DOWN, Context, Decimal
from typing import Any

from pytest_s1a.analysis.certification import LEAST_CALLS
from pytest_s1a.analysis.thresholds import least_samples
from pytest_s1a.audit.figures import Audit, Comparison, SiteAudit
from pytest_s1a.core.cutoffs import Label, as_table
from pytest_s1a.core.questions import ABSTENTIONS
from pytest_s1a.core.text import printable
from pytest_s1a.decide.menu import NEXT
from pytest_s1a.decide.prompts import HEADER
from pytest_s1a.report import layout
from pytest_s1a.report.notes import plural
from pytest_s1a.serve.proxy.drift import CLOSER, DEFAULT_CHECK

FORMAT = 1
_SITES_SHOWN = 8
_NAMES_SHOWN = 3
_LABELS_SHOWN = 8
_LEAST_REPEATS = 5
# Within a part of a site's calls, either of these is more than "at most the margin" lets one expect.
_TIMES_THE_MARGIN = 5
_MUCH = 0.1


def gain(share: float | None) -> str:
    """Rounded down, so that 99.6% isn't all."""
    if share is None:
        return layout.ABSENT
    return "<1%" if 0 < share < 0.01 else f"{math.floor(round(100 * share, 6))}%"


def percent(share: float | None) -> str:
    return layout.ABSENT if share is None else f"{share:.1%}"


def threshold(probability: float | None) -> str:
    """Round up to two digits of the doubt that is left, so that 0.83999 reads 0.84, and 0.99996 isn't 1."""
    if probability is None:
        return layout.ABSENT
    return f"{float(1 - Context(prec=2, rounding=ROUND_DOWN).subtract(1, Decimal(repr(probability)))):.12g}"


def model_name(audit: Audit) -> str:
    """Never the bare name of a model that didn't answer."""
    return printable(f"{audit.model} ({audit.mark}: {audit.answered_by})" if audit.mark else str(audit.model), 120)


def answer(audit: Audit) -> str:
    is_table = audit.is_table
    calls = plural(audit.calls, "row" if is_table else "chat call")
    # One in a hundred moves no share by much.
    priced = "known dollars" if audit.unpriced > audit.calls / 100 and not is_table else "dollars"
    if audit.model is None:
        dollars = "" if audit.decidable.dollars is None else f", and {gain(audit.decidable.dollars)} of the {priced},"
        share = gain(audit.decidable.calls)
        return f"{share} of your {calls}{dollars} are decidable: a perfect decision model could answer them."
    start, margin, found = "INCOMPLETE: " * bool(audit.error), f"{100 * audit.margin:g}%", audit.replaceable
    if not audit.switched_on:
        return (
            f"{start}None of your {calls} can be shown to go to {model_name(audit)} with at most {margin} of answers "
            f"changed. {gain(audit.decidable.calls)} are decidable."
        )
    limit = f"with at most {margin} of {'all rows mislabelled by it' if is_table else 'answers changed'}"
    goes, whose = "can go", f"your {calls}"
    if any(site.is_held for site in audit.sites):
        goes, limit = "would go", f"at the settings' thresholds, with {percent(audit.changed)} of answers changed"
        if (judged := sum(len(site.judged) for site in audit.sites)) < audit.sampled_calls:
            whose = f"the {judged:,} that were judged among {whose}"
    elif audit.chat_model:
        lost = f"at most {100 * audit.margin:g} points of {printable(audit.chat_model, 80)}'s accuracy lost"
        limit = f"with {lost}" if is_table else f"{limit}, or in a table {lost}"
    interval = audit.replaceable_ci95
    within = f" (95% interval {gain(interval[0])} to {gain(interval[1])})" if interval else ""
    savings = [
        f"saves {gain(share)} of the {what}" if share >= 0 else f"adds {math.ceil(-100 * share):,}% to the {what}"
        for what, share in ((priced, found.dollars), ("seconds", found.seconds))
        if share is not None
    ]
    saved = f" That {' and '.join(savings)}." if savings else ""
    return f"{start}{gain(found.calls)} of {whose}{within} {goes} to {model_name(audit)} {limit}.{saved}{_drift(audit)}"


def _drift(audit: Audit) -> str:
    over = audit.over_margin or [site for site in audit.sites if site.is_held and (site.changed or 0.0) > site.margin]
    margin = "the margin of " + " or ".join(sorted({f"{100 * site.margin:g}%" for site in over}))
    if audit.over_margin:
        advice = "Audit this log without --model to find a new one."
        return printable(f" The threshold no longer holds {margin} at {_names(over)}. {advice}")
    return printable(f" {_names(over)}: over {margin}, which may be chance. Check more calls.") if over else ""


def reason(site: SiteAudit, audit: Audit) -> str | None:
    """Why the site stays with the chat model."""
    if site.obstacle or audit.model is None or site.escalate_below is not None:
        return site.obstacle
    calls = f"{site.call_word}s"
    if not site.asked:
        return f"the router asks about none of its {calls}" if site.judged else f"none of its {calls} is in the sample"
    if site.failures == len(site.asked):
        return "every request failed"
    few = plural(site.conversations, site.sample_word)
    if site.is_untrained:  # its answers say nothing of those that it would give after learning
        if site.conversations < (least := math.ceil(least_samples(site.margin))):
            return f"too little to learn from in {few}, and the margin takes at least {least:,}"
        return "a model that has learnt nothing can't tell which texts are unfamiliar"
    if site.certified.harmed:
        return f"over a fifth of the {calls} of {_labels(site.certified.harmed)} would get another answer"
    if site.search.threshold and any(
        c.is_decided and c.certainty >= site.search.threshold.confidence for c in site.asked
    ):
        return f"within the margin, most of the {calls} that it takes would get another answer"
    if not site.search.threshold and not site.search.needed:
        if site.conversations * site.margin < 1:  # one changed answer would be over the margin
            return f"{few} can't show the margin"
        return "even its surest answers differ too often"
    most = max((point.replaced for point in site.curve() if point.loss <= site.margin), default=0.0)
    if site.search.threshold or not most:
        return "the decisions that stay within the margin save no chat call"
    return f"{few} can't show the margin; about {site.search.needed:,} might, for at most {gain(most)} of its {calls}"


def caveats(audit: Audit) -> list[str]:
    """What a reader must know beside the figures, the gravest first."""
    failures = plural(audit.failures, audit.call_word)
    failed = f"{failures} failed, and count as not replaced" if audit.failures else "It stopped"
    errors = [f"{failed}: {audit.error.rstrip('.')}."] if audit.error else []
    warnings = [text for site in audit.switched_on for text in _warnings(site)]
    warnings += [text for site in audit.sites if (text := _abstentions(site))]
    for site in (site for site in audit.sites if site.obstacles and not site.obstacle):
        commonest = max(sorted(site.obstacles), key=site.obstacles.__getitem__)
        count = plural(sum(site.obstacles.values()), "call")
        warnings.append(f"{site.name}: the proxy can't decide on a part of {count} ({commonest}).")
    warnings += [text for site in audit.sites if (text := _noise(site))]
    if matched := [one for one in audit.sites if one.asked and (one.constant_agreement or 0) >= (one.agreement or 0)]:
        warnings.append(f"{_names(matched)}: always giving the commonest answer would agree as often, or more.")
    return [printable(text) for text in (*errors, *warnings, *audit.notes, *_method(audit))]


def _warnings(site: SiteAudit) -> Iterator[str]:
    much = min(_TIMES_THE_MARGIN * site.margin, _MUCH)
    calls = f"{site.call_word}s"
    if site.needs_header:
        yield f'{site.name} has no fixed text, so it is served only to calls with the header "{HEADER}: {site.name}".'
    if (share := site.changed_among_served) and not site.is_held:
        yield (
            f"{site.name}: {percent(share)} of the answers that the proxy logged would change, which older calls hide. "
            "Audit its log alone."
        )
    if site.chat_accuracy is not None:
        yield f"{site.name}: the chat model alone has {percent(site.chat_accuracy)} of the labels right."
    if site.cutoffs and site.cutoffs.escalate_from:
        yield (
            f"{site.name}: {calls} that may be {_labels(list(site.cutoffs.escalate_from))} go to the chat model, or "
            "over a fifth of those that are would get another answer."
        )
    if site.rare_labels and not site.is_held:
        yield f"{site.name}: with under {LEAST_CALLS} {calls}, {_labels(site.rare_labels)} may be lost unnoticed."
    if (share := site.changed_among_rarer or 0.0) > much:
        commonest = printable(site.commonest or "", 40)
        yield f'{site.name}: {share:.0%} of the answers other than "{commonest}" would change.'
    elif (share := site.changed_among_replaced or 0.0) > much:
        yield f"{site.name}: {share:.0%} of the {calls} that it takes would get another answer."


def _noise(site: SiteAudit) -> str | None:
    texts, chance = site.repeats
    if not chance or texts < _LEAST_REPEATS:
        return None
    who = "two labels" if site.is_table else "two of the chat model's own answers"
    # Even a perfect model differs from the log half as often, and the bound needs room beside that.
    advice = " That noise counts against any model, so try a wider --margin." * (chance > site.margin / 2)
    return f"{site.name}: on {plural(texts, 'repeated text')}, {who} differ {percent(chance)} of the time.{advice}"


def _abstentions(site: SiteAudit) -> str | None:
    counts = {"unfamiliar": site.count("unfamiliar"), "too long": site.count("too_long")}
    found = " and ".join(f"{count:,} as {why}" for why, count in counts.items() if count)
    return f"{site.name}: of {plural(len(site.asked), site.call_word)}, the model passed on {found}." if found else None


def _labels(labels: Sequence[Label]) -> str:
    """The name of a site's only question would say nothing."""
    names = [f'"{option}"' if question in ("label", NEXT) else f'{question}="{option}"' for question, option in labels]
    more = f" and {len(names) - _LABELS_SHOWN} more" if names[_LABELS_SHOWN:] else ""
    return ", ".join(printable(name, 60) for name in names[:_LABELS_SHOWN]) + more


def _method(audit: Audit) -> Iterator[str]:
    if audit.served:
        yield "Dollars saved are an estimate: decided turns at the checks' mean price, less checks and decisions."
        if audit.model and not any(site.is_held or site.comparison for site in audit.sites):
            yield "Add --against DIR to see the model in service beside this one."
    if audit.model is None:
        advice = " Leave out --dry-run to see how many a real one can take." if audit.decidable.calls else ""
        yield f"No model was asked.{advice}"
        return
    if learned := [site for site in audit.sites if site.is_learned]:
        where = "" if len(learned) == sum(bool(site.asked) for site in audit.sites) else f" for {_names(learned)}"
        judged = "row was judged without learning from its text"
        judged = judged if audit.is_table else "call was judged without learning from its conversation"
        yield f"The model learnt from your data{where}. Each {judged}."
    if (count := len(audit.switched_on)) > 1 and not audit.sites[0].is_held:
        yield f"Each of the {count} thresholds holds with 95% confidence on its own, not all of them at once."
    if audit.replaceable.dollars and not audit.is_table:
        yield (
            f"The proxy's checks cost {DEFAULT_CHECK:.0%} of the replaced dollars, and {CLOSER * DEFAULT_CHECK:.0%} "
            "while a site is new or in doubt. The saving above is before them."
        )
    if any(site.asked and not site.is_table for site in audit.sites):
        yield "Agreement with a log isn't accuracy. To measure whole tasks, benchmark your agent with run_app."


def _names(sites: list[SiteAudit]) -> str:
    more = f" and {len(sites) - _NAMES_SHOWN} more" if sites[_NAMES_SHOWN:] else ""
    return ", ".join(site.name for site in sites[:_NAMES_SHOWN]) + more


def site_table(audit: Audit, sites: list[SiteAudit]) -> list[list[str]]:
    """The head, and a line for each site. Columns that no site has a figure for are left out."""
    lines = [
        {
            "site": printable(site.name, 60),
            "kind": site.kind,
            f"{audit.call_word}s": f"{site.calls:,}",
            "dollars": layout.ABSENT if site.dollars is None else layout.dollars(site.dollars),
            "decidable": gain(site.decidable.calls),
            "agreement": percent(site.agreement),
            "constant": percent(site.constant_agreement),
            "threshold": threshold(site.escalate_below),
            "replaced": layout.ABSENT if site.escalate_below is None else gain(site.replaceable.calls),
            "changed": layout.ABSENT if site.escalate_below is None else percent(site.changed),
        }
        for site in sites
    ]
    names = [name for name in lines[0] if any(line[name] != layout.ABSENT for line in lines)]
    return [names, *([line[name] for name in names] for line in lines)]


def margin_table(sites: Sequence[SiteAudit]) -> list[list[str]]:
    """The head, and each site's share at a few margins. Nothing, if no margin would replace anything."""
    if not (found := [site for site in sites if any(site.by_margin.values())]):
        return []
    head = ["replaced at a margin of", *(f"{100 * margin:g}%" for margin in found[0].by_margin)]
    return [head, *([printable(site.name, 60), *map(gain, site.by_margin.values())] for site in found)]


def served_table(audit: Audit) -> list[list[str]]:
    """The head, and what the proxy did at each of its sites. Nothing, for any other log."""
    lines = []
    for name, site in audit.served.items():
        tally = site.tally
        counts = [f"{count:,}" for count in (tally.turns, tally.decided, tally.checks.total() - tally.checks["failed"])]
        saved = layout.ABSENT if tally.saved_usd is None else layout.dollars(abs(tally.saved_usd))
        sign = "-" * ((tally.saved_usd or 0.0) < 0)
        lines.append([printable(name, 60), *counts, percent(tally.agreement), sign + saved])
    return [["as served", "turns", "decided", "checks", "agreed", "dollars saved"], *lines] if lines else []


def comparison_table(audit: Audit) -> list[list[str]]:
    """The head, and the new model beside the one in service at each site. Nothing, without --against."""
    lines = [
        [printable(site.name, 60), f"{found.calls:,}"]
        + [cell for one in (found.in_service, found.new) for cell in (gain(one.replaced), percent(one.changed))]
        for site in audit.sites
        if (found := site.comparison)
    ]
    head = ["unseen by both", "calls", "in service: replaced", "changed", "new: replaced", "changed"]
    return [head, *lines] if lines else []


def further_tables(audit: Audit, sites: Sequence[SiteAudit]) -> list[list[list[str]]]:
    return list(filter(None, [margin_table(sites), comparison_table(audit), served_table(audit)]))


def as_text(audit: Audit, width: int) -> list[str]:
    """Show the costliest sites, and every other that has a threshold or is named in a remark."""
    remarked = " ".join(caveats(audit))
    shown: list[SiteAudit] = []
    rest: list[SiteAudit] = []
    for at, site in enumerate(audit.sites):
        matters = site.escalate_below is not None or re.search(rf"(?<![\w-]){re.escape(site.name)}[:, ]", remarked)
        (shown if at < _SITES_SHOWN or matters else rest).append(site)
    lines = [*layout.wrap(answer(audit), width), "", *layout.columns(site_table(audit, shown), (0, 1))]
    if rest:
        calls = plural(sum(site.calls for site in rest), "call")
        lines.append(f"and {plural(len(rest), 'more site')} with {calls}, which --html and --format json list")
    for table in further_tables(audit, shown):
        lines += ["", *layout.columns(table, (0,))]
    prompted = [site for site in shown if site.prompt and not site.is_table]
    if prompts := [[printable(site.name, 60), printable(" ".join(site.prompt.split()), width)] for site in prompted]:
        lines += ["", *(printable(line, width) for line in layout.columns([["site", "prompt"], *prompts], (0, 1)))]
    by_reason: dict[str, list[SiteAudit]] = {}
    for site in shown:
        if why := reason(site, audit):
            by_reason.setdefault(why, []).append(site)
    remarks = [*(printable(f"{_names(sites)}: {why}.") for why, sites in by_reason.items()), *caveats(audit)]
    return [*lines, "", *(line for remark in remarks for line in layout.wrap(remark, width))]


def as_json(audit: Audit) -> dict[str, Any]:
    replaceable = {**audit.replaceable._asdict(), "calls_ci95": audit.replaceable_ci95}
    return {
        "format": FORMAT,
        "ok": audit.error is None and not audit.over_margin,
        "answer": answer(audit),
        "model": audit.model,
        "answered_by": audit.answered_by,
        "custom_endpoint": audit.mark == "custom endpoint",
        "chat_model": audit.chat_model,
        "margin": audit.margin,
        "calls": audit.calls,
        "sampled_calls": audit.sampled_calls,
        "left_out": dict(audit.left_out),
        "unpriced": audit.unpriced,
        "failures": audit.failures,
        "cost_usd": audit.cost_usd,
        "decidable": {"calls": audit.decidable.calls, "dollars": audit.decidable.dollars},
        "replaceable": replaceable if audit.model else None,
        "changed": audit.changed,
        "sites": [_site_json(site, audit) for site in audit.sites],
        "served": {name: site.tally.to_json() | {"stopped": site.stopped} for name, site in audit.served.items()},
        "notes": caveats(audit),
    }


def _comparison_json(found: Comparison) -> dict[str, Any]:
    return {"calls": found.calls, "new": found.new._asdict(), "in_service": found.in_service._asdict()}


def _site_json(site: SiteAudit, audit: Audit) -> dict[str, Any]:
    return {
        **{name: getattr(site, name) for name in ("name", "key", "kind", "calls", "dollars", "unpriced", "tokens")},
        "prompt": list(site.template),
        "labels": list(site.labels),
        "decidable": {"calls": site.decidable.calls, "dollars": site.decidable.dollars},
        "conversations": site.conversations if audit.model else None,
        "asked": len(site.asked),
        "learned": site.is_learned,
        **{name: getattr(site, name) for name in ("failures", "agreement", "agreement_ci95", "constant_agreement")},
        **{name: getattr(site, name) for name in ("chat_accuracy", "escalate_below", "changed")},
        **{name: site.count(name) for name in ABSTENTIONS},
        "escalate_from": as_table(site.cutoffs.escalate_from if site.cutoffs else {}),
        "rare_labels": [{"question": question, "label": option} for question, option in site.rare_labels],
        "replaceable": audit.replaceable_at(site)._asdict() if site.judged else None,
        "margins": [{"margin": margin, "calls": share} for margin, share in site.by_margin.items()],
        "repeats": site.repeats._asdict(),
        "margin": site.margin,
        "over_margin": site.is_over_margin,
        "against": site.comparison and _comparison_json(site.comparison),
        "reason": reason(site, audit),
    }
