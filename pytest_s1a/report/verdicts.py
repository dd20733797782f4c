"""The gate's verdicts in words, for a terminal, as Markdown and as JSON."""

from __future__ import annotations

import math
from collections import Counter
from typing import Any

from pytest_s1a.analysis.checks import TIME_NOISE, Check, Pair
from pytest_s1a.analysis.gate import Gate, Idle
from pytest_s1a.analysis.pairs import collapses, values
from pytest_s1a.analysis.rows import Row, model_name, row_name, task_name
from pytest_s1a.core.identity import id_in
from pytest_s1a.core.text import printable, suggest
from pytest_s1a.report import comparison, layout, notes
from pytest_s1a.report.layout import number

_VERDICT_WIDTH = len("inconclusive") + 2


def terminal(gate: Gate, width: int) -> list[str]:
    """Failures come last, where a reader of a long log looks."""
    lines = []
    for check in sorted(gate.checks, key=gate.fails):
        word = check.verdict.upper() if gate.fails(check) else check.verdict
        first, *rest = layout.wrap(f"{row_name(check.row)}, {check.margin}: {reason(check)}", width, _VERDICT_WIDTH)
        lines += [word + first[len(word) :], *rest]
    return lines + [line for text in _closing(gate) for line in layout.wrap(text, width)]


def markdown(gate: Gate) -> list[str]:
    table = [["verdict", "scenario", "model", "margin", "why"], *(_verdict_cells(gate, c) for c in gate.checks)]
    lines = [*layout.markdown_table(table, left=range(5)), ""] if gate.checks else []
    return lines + [line for text in _closing(gate) for line in (layout.markdown_text(text), "")]


def _verdict_cells(gate: Gate, check: Check) -> list[str]:
    word = check.verdict.upper() if gate.fails(check) else check.verdict
    return [word, task_name(check.row.key), model_name(check.row), str(check.margin), reason(check)]


def _closing(gate: Gate) -> list[str]:
    lines = _problems(gate)
    for pair in gate.compared:
        changes = comparison.data_changes(pair.match) if pair.match.data_changed else []
        if gate.strict and pair.match.removed:
            changes.append("a removed sample fails a strict gate")
        if news := changes + comparison.collapsed(pair.match.before, pair.after):
            lines.append(f"{row_name(pair.after)}: {'; '.join(news)}.")
    if gate.unselected:
        rule = ", which fails a strict gate" if gate.strict else ""
        lines.append(f"In the baseline and not selected{rule}: {', '.join(map(row_name, gate.unselected))}.")
    tally = ", ".join(f"{count} {word}" for word, count in Counter(check.verdict for check in gate.checks).items())
    if any(check.row.skipped for check in gate.checks):
        lines.append("A skipped row never passes. If it isn't meant to run here, leave it out with -m or -k.")
    falls = any(check.beyond_margin for check in gate.checks)
    if falls and not (gate.allows_inconclusive or gate.strict):
        lines.append(
            "A fall beyond the margin fails even if it could be chance. To allow that, add --s1a-allow-inconclusive."
        )
    if gate.failed:
        return [*lines, f"The gate failed: {tally}." if tally else "The gate failed."]
    if all(check.verdict == "pass" for check in gate.checks):
        return [*lines, f"The gate passed: {tally}."]
    if falls:
        return [*lines, f"The gate allowed a fall beyond the margin, since it could be chance: {tally}."]
    return [*lines, f"The gate found no regression, but left some checks open: {tally}. --s1a-strict fails on those."]


def as_json(gate: Gate) -> dict[str, Any]:
    checks = [
        {
            **check.row.key._asdict(),
            "metric": check.margin.metric,
            "margin": str(check.margin),
            "verdict": check.verdict,
            "reason": reason(check),
            "source": check.row.source if check.row.played else None,
            "answered_by": check.row.answered_by or None,
            **{name: getattr(check, name) for name in ("baseline", "value", "difference_ci95", "n", "p", "needed")},
            "needed_trials": check.needed_trials,
            "fails": gate.fails(check),
        }
        for check in gate.checks
    ]
    collapsed = [
        pair.after.key._asdict() | collapse._asdict()
        for pair in gate.compared
        for collapse in collapses(pair.match.before, pair.after)
    ]
    unselected = [row.key._asdict() for row in gate.unselected]
    return {"gate": checks, "not_selected": unselected, "collapsed": collapsed, "failures": failures(gate)}


def failures(gate: Gate) -> list[str]:
    """A line for each thing that fails the run."""
    found = [f"{row_name(c.row)}: {c.margin} {c.verdict}: {reason(c)}" for c in gate.checks if gate.fails(c)]
    return found + other_failures(gate)


def other_failures(gate: Gate) -> list[str]:
    left_out = [f"{row_name(row)}: in the baseline, and not selected" for row in gate.unselected if gate.strict]
    removed = [
        f"{row_name(pair.after)}: in the baseline, and removed: {comparison.some_samples(pair.match.removed)}"
        for pair in gate.compared
        if gate.strict and pair.match.removed
    ]
    return _problems(gate) + left_out + removed


def _problems(gate: Gate) -> list[str]:
    errors = [
        f"{row_name(row)} has {notes.plural(row.errors, 'error')}, more than {margin} allows a row without a baseline."
        for row, margin in gate.excess_errors
    ]
    return [*map(_compared_nothing, gate.idle), *errors, *gate.slower]


def _compared_nothing(idle: Idle) -> str:
    why = "no row was selected to be judged. Check -m, -k and --model."
    if idle.known is None:
        why = "the baseline has it for none of the selected rows. Save a baseline that does."
    elif known := idle.known - {idle.margin.metric}:
        why = f"no selected row has a value for this metric. {suggest(idle.margin.metric, known)}"
    return printable(f"{idle.margin} compared nothing: {why}")


def reason(check: Check) -> str:
    if check.baseline is None or check.value is None:
        return printable(_not_compared(check))
    old, new = check.baseline, check.value
    change = 0.0 if math.isclose(old, new) else new - old
    text = f"{number(old)} -> {number(new)} ({number(change, sign=True)}){_compared(check, check.margin.allowed(old))}"
    if check.verdict != "inconclusive" and check.reason != "counted" and (gaps := _unanswered(check.pair)):
        text += f"; {gaps}, which changes no verdict"
    return "; ".join(filter(None, [text, notes.few_turns(check.row)]))


def _reference(pair: Pair) -> str:
    if pair.saved or pair.before is None:
        return "the baseline"
    return task_name(pair.before.key) if pair.before.key.model == pair.after.key.model else model_name(pair.before)


def _unanswered(pair: Pair) -> str:
    sides = pair.sides
    counts = {_reference(pair): len(sides.open(sides.before)), "this row": len(sides.open(sides.after))}
    gaps = " and ".join(f"{who} left {notes.plural(n, 'sample')} unanswered" for who, n in counts.items() if n)
    fell_back = sum(len(sides.open(row) & row.fell_back) for row in (sides.before, sides.after))
    return f"{gaps} ({fell_back:,} by falling back to the chat model)" if fell_back else gaps


def _covers_little(pair: Pair) -> str:
    covered, whole = pair.coverage
    advice = "Play the same episodes on both sides, with none deselected."
    if pair.match.data_changed:
        advice = "Save a new baseline on this data."
    elif pair.match.before.unanswered or pair.after.unanswered:
        advice = f"Play the unanswered ones again: {_unanswered(pair) or 'their failures are in the cassettes'}."
    return f"only {covered:,} of {whole:,} samples have an answer on both sides, and it takes more than half. {advice}"


def _not_compared(check: Check) -> str:
    before, after, margin = check.pair.before or check.row, check.row, check.margin
    match check.reason:
        case "flawed":
            return _flaw(after)
        case "flawed reference":
            return f"{_reference(check.pair)} is no measure: {_flaw(before)}"
        case "covers little":
            return _covers_little(check.pair)
        case "unanswered":
            gaps = _unanswered(check.pair) or f"some of {_reference(check.pair)}'s calls failed"
            return f"{gaps}, and the verdict depends on them. Play them again."
        case "relabelled":
            result = "regressed" if check.verdict == "invalid" else "inconclusive"
            changed = comparison.some_samples(check.pair.match.relabelled)
            return f"{result} by the old labels of {changed}. If the new ones are right, save a new baseline."
        case "stand-in":
            stand_in = before if before.source == "stand-in" else after
            return f"a stand-in ({stand_in.answered_by}) answered on one side, and the real model on the other"
        case "lacks samples":
            lacking = check.pair.lacking
            example = id_in(lacking[0]) or lacking[0]
            return f"lacks {len(lacking)} of the baseline's {len(before.samples)} samples, such as {example}"
        case "other trials":
            counts = f"{_reference(check.pair)} has {before.trials} of a sample, and this row {after.trials}"
            return f"the trials differ: {counts}. Play the same trials on both sides, with none deselected."
        case "lacks metric":
            old, new = values(check.pair.match.before, margin.metric).keys(), values(after, margin.metric).keys()
            return f"lacks {margin.metric} for {len(old - new)} of the baseline's {len(old)} samples"
        case "unknown cost":
            side = "the cost" if after.cost_usd is None else "the baseline's cost"
            return f"{side} is unknown. A price comes from the model's usd_per_million_* settings."
        case "unknown direction":
            hint = f"Write {margin}:lower or {margin}:higher, or give the Scenario `directions`."
            return f"nothing says which way {margin.metric} is better. {hint}"
    return {
        "other data": "the input data differs from the baseline's, and a side's samples have no identity. "
        "Save a new baseline on this data.",
        "no seed in common": "the two sides have no seed in common",
        "new row": "the baseline lacks this row",
        "new metric": f"the baseline lacks {margin.metric} for this row",
    }[check.reason]


def _flaw(row: Row) -> str:
    return "; ".join(notes.shortfalls(row)) or (notes.harness_errors(row) if row.broken else "no episode was played")


def _compared(check: Check, allowed: float) -> str:
    """What follows the two figures."""
    side, limit = (
        "beyond" if check.verdict == "regressed" or check.beyond_margin else "within",
        f"the margin of {number(allowed)}",
    )
    match check.reason:
        case "counted" | "repeatable":
            return f", {side} {limit} ({'counted' if check.reason == 'counted' else 'no live call'})"
        case "other cases":
            return "; it is one figure over all samples, and those have changed. Gate on score or recall.LABEL"
        case "one figure":
            advice = "Gate on score or accuracy, or on a replay against a saved run"
            return f"; one figure a run can't be told from noise. {advice}"
        case "timed" | "time noise":
            size = f"{side} the limit" if check.reason == "timed" else f"under {TIME_NOISE * 1000:g} ms"
            anew = check.pair.sides.timings().recorded_anew
            left_out = f", leaving out the latency of {notes.plural(anew, 'episode')} recorded anew" if anew else ""
            return f" seconds, {size}{left_out}"
    interval = f", interval {layout.span(check.difference_ci95, sign=True)}" if check.difference_ci95 else ""
    if check.beyond_margin:
        return f"{interval}, {side} {limit}, though chance isn't ruled out: {_advice(check)}"
    if check.verdict == "inconclusive":
        return f"{interval}, with {limit}: {_advice(check)}"
    chance = "" if check.p is None else " (p < 0.0001)" if check.p < 1e-4 else f" (p = {check.p:.2g})"
    return f"{interval}, {side} {limit}{chance}"


def _advice(check: Check) -> str:
    if not check.needed:
        return "only a wider one would settle it"
    row = check.row
    unit = "episodes" if (check.n or 0) <= row.episodes and row.trials == 1 and not row.identities else "samples"
    advice = f"about {check.needed:,} {unit} on both sides would settle it"
    size = row.conditions.data_size or check.needed
    if check.needed > size:
        advice += f", but the data holds only {size:,}"
    if check.needed_trials:
        # A single trial doesn't tell noise from a difference between the samples.
        so_would = "so would about" if row.trials > 1 else "at best, so would"
        return f"{advice}; {so_would} {check.needed_trials} trials of each"
    return advice + ". Add data, or widen the margin" * (check.needed > size and not check.beyond_margin)
