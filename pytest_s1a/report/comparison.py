"""What changed since a saved run, in words."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from pytest_s1a.analysis import timing
from pytest_s1a.analysis.changes import Change, Departure, changes
from pytest_s1a.analysis.conditions import ANSWERER, differing
from pytest_s1a.analysis.matching import Match, match, partners
from pytest_s1a.analysis.outcome import ReplyDigest, StepDigest
from pytest_s1a.analysis.pairs import Paired, collapses
from pytest_s1a.analysis.rows import Row, row_name
from pytest_s1a.core.identity import id_in
from pytest_s1a.core.text import printable
from pytest_s1a.report import layout, notes
from pytest_s1a.report.layout import markdown_text, number
from pytest_s1a.report.stored_texts import StoredTexts

_METRICS = ("score", "steps", "cost", "seconds")
_SHOWN = 5  # changed samples per row; the JSON has them all
_KEY_LENGTH = 40
_KINDS = ("added", "removed", "relabelled")
_Line = tuple[int, str]  # how deep it is nested, and its text


def differences(
    rows: Sequence[Row], baseline: Sequence[Row], width: int, texts: StoredTexts | None = None
) -> list[str]:
    """With `texts`, also the prompts' diffs and the answers that changed."""
    lines = []
    for name, details in _described(rows, baseline, texts):
        lines += layout.wrap(f"{name}:", width)
        lines += [line for depth, text in details for line in layout.wrap(text, width, indent=2 * depth)]
    for title, diff in texts.prompt_diffs(_partners(rows, baseline)) if texts else ():
        lines += ["", *layout.wrap(title, width), *diff]
    return lines


def differences_markdown(rows: Sequence[Row], baseline: Sequence[Row], texts: StoredTexts) -> list[str]:
    lines = []
    for title, diff in texts.prompt_diffs(_partners(rows, baseline)):
        lines += [markdown_text(title), "", *(layout.markdown_code(diff, "diff") if diff else ())]
    for name, details in _described(rows, baseline, texts):
        lines += [
            f"- **{markdown_text(name)}**",
            *(f"{'  ' * depth}- {markdown_text(text)}" for depth, text in details),
        ]
    return lines


def differences_json(rows: Sequence[Row], baseline: Sequence[Row]) -> list[dict[str, Any]]:
    return [_difference_json(before, after) for before, after in _partners(rows, baseline) if before]


def _difference_json(before: Row, after: Row) -> dict[str, Any]:
    found = match(before, after)
    return {
        **after.key._asdict(),
        **{metric: _paired_json(_paired(found.before, after, metric)) for metric in _METRICS},
        "same_cassettes": timing.same_cassettes(found.before, after),
        "conditions_changed": differing(before, after),
        "changed": [_change_json(change, after) for change in changes(found.before, after)],
        **{kind: list(getattr(found, kind)) for kind in _KINDS},
        "collapsed": [collapse._asdict() for collapse in collapses(found.before, after)],
    }


def data_changes(found: Match) -> list[str]:
    return [f"{kind}: {some_samples(getattr(found, kind))}" for kind in _KINDS if getattr(found, kind)]


def some_samples(identities: Sequence[str]) -> str:
    named = ", ".join(_short_name(identity) for identity in identities[:_SHOWN])
    return f"{notes.plural(len(identities), 'sample')} ({named}{', ...' * (len(identities) > _SHOWN)})"


def collapsed(before: Row, after: Row) -> list[str]:
    named = [
        f"{printable(label, _KEY_LENGTH)} {number(old)}/{count} -> {number(new)}/{count}"
        for label, old, new, count in collapses(before, after)
    ]
    return [f"recall collapsed: {', '.join(named)}"] if named else []


def _short_name(identity: str) -> str:
    return printable(id_in(identity) or identity, _KEY_LENGTH)


def _partners(rows: Sequence[Row], baseline: Sequence[Row]) -> list[tuple[Row | None, Row]]:
    found = partners(rows, [row for row in baseline if row.played])
    return [(before, row) for before, row in zip(found, rows, strict=True) if row.played]


def _described(
    rows: Sequence[Row], baseline: Sequence[Row], texts: StoredTexts | None
) -> list[tuple[str, list[_Line]]]:
    return [
        (row_name(after), _describe(before, after, texts) if before else [(1, "not in the baseline")])
        for before, after in _partners(rows, baseline)
    ]


def _describe(before: Row, after: Row, texts: StoredTexts | None) -> list[_Line]:
    matched = match(before, after)
    shared = len(Paired.of(matched.before, after, "score"))
    found = [(1, text) for text in _figures(before, after, matched, shared)]
    if not shared:
        return found
    moved = changes(matched.before, after)
    scored = sum(change.before != change.after for change in moved)
    found.append((1, f"{len(moved)} of {shared} samples changed, {scored} in score:" if moved else "no sample changed"))
    for change in moved[:_SHOWN]:
        found.append((1, _change_text(change, after)))
        found += [(2, text) for text in texts.answers(change)] if texts else []
    found += [(1, f"and {len(moved) - _SHOWN} more")] if len(moved) > _SHOWN else []
    if timing.same_cassettes(matched.before, after):
        found.append((1, "both sides replay the same cassettes: the model itself was not exercised"))
    return found


def _figures(before: Row, after: Row, matched: Match, shared: int) -> list[str]:
    found = []
    if changed := differing(before, after):
        found.append(printable(f"played under other conditions: {', '.join(changed)}"))
    if ANSWERER in changed:
        found.append(f"answers were {notes.whole_origin(before)}, and are {notes.whole_origin(after)}")
    if not shared:
        return [*found, "no sample in common with the baseline"]
    if not shared == len(before.samples) == len(after.samples):
        found.append(
            f"on the {shared:,} shared samples; the baseline has {len(before.samples):,}, "
            f"this run {len(after.samples):,}"
        )
    if before.trials != after.trials:
        found.append(f"trials {before.trials} -> {after.trials}")
    found += data_changes(matched) if matched.data_changed else []
    before = matched.before
    found.append("; ".join(_movement(metric, _paired(before, after, metric)) for metric in _METRICS))
    if before.errors != after.errors:
        found.append(f"errors {before.errors} -> {after.errors}")
    return found + collapsed(before, after)


def _paired(before: Row, after: Row, metric: str) -> Paired | None:
    if metric == "cost" and (before.cost_usd is None or after.cost_usd is None):
        return None
    return Paired.of(before, after, metric) or None


def _movement(metric: str, paired: Paired | None) -> str:
    if paired is None:
        return f"{metric} {layout.UNKNOWN}"
    if not any(paired.differences.values()):
        return f"{metric} {number(paired.mean_after)}, unchanged"
    interval = f" {layout.span(paired.interval, sign=True)}" if metric == "score" and paired.interval else ""
    change = number(paired.difference, sign=True)
    return f"{metric} {number(paired.mean_before)} -> {number(paired.mean_after)} ({change}{interval})"


def _change_text(change: Change, row: Row) -> str:
    identity = row.identities.get(change.sample)
    name = _short_name(identity) if identity else printable(change.sample, _KEY_LENGTH)
    start = f"sample {name}: {number(change.before)} -> {number(change.after)}"
    if change.episodes and row.trials > 1:
        start += f", in trial {change.episodes[1].trial}"
    if change.turns:
        return f"{start}, departs {'; and '.join(map(_turn_text, change.turns))}"
    if change.step is None:
        # An agent's steps hold only its tools' names, and that is all that an older baseline has.
        knows_all = change.episodes and all(one.replies or not one.is_of_agent for one in change.episodes)
        return f"{start}, with the same {'moves' if knows_all else 'tools called'}"
    step, old, new = change.step.number, change.step.before, change.step.after
    if old and new and old.key == new.key:
        return f"{start}, departs at step {step}: the same choice, on other input"
    elsewhere = ", on other input" if old and new and old.seen != new.seen else ""
    return f"{start}, departs at step {step}: {_move_text(old)} -> {_move_text(new)}{elsewhere}"


def _turn_text(turn: Departure[ReplyDigest]) -> str:
    old, new = turn.before, turn.after
    if not (old and new) or old.tools != new.tools:
        what = f"{_reply_text(old)} -> {_reply_text(new)}"
    elif old.arguments != new.arguments:
        what = f"{_reply_text(new)} with other arguments"
    else:
        what = "the same reply" if old.text == new.text else "another text"
    return f"at turn {turn.number}: {what}{', on other input' if old and new and old.seen != new.seen else ''}"


def _reply_text(reply: ReplyDigest | None) -> str:
    return "(over)" if reply is None else printable(reply.tools, 2 * _KEY_LENGTH) or "(a text)"


def _move_text(move: StepDigest | None) -> str:
    if move is None:
        return "(over)"
    return "(no answer)" if move.key is None else printable(move.key, _KEY_LENGTH)


def _paired_json(paired: Paired | None) -> dict[str, Any] | None:
    if paired is None:
        return None
    return {
        "n": len(paired),
        "baseline": paired.mean_before,
        "value": paired.mean_after,
        "difference_ci95": paired.interval,
    }


def _change_json(change: Change, row: Row) -> dict[str, Any]:
    found = {
        "sample": change.sample,
        "baseline": change.before,
        "value": change.after,
        "trial": change.episodes[1].trial if change.episodes else None,
        "departs_at_step": change.step.number if change.step else None,
        "departs_at_turn": change.turns[0].number if change.turns else None,
    }
    return found | {"identity": row.identities[change.sample]} if row.identities else found
