"""What must be read beside a row's figures. Every table and file takes it from here."""

from __future__ import annotations

from collections import Counter

from pytest_s1a.analysis.rows import PASS_METRICS, Row, commonest, episode_name
from pytest_s1a.analysis.statistics import MIN_SAMPLES
from pytest_s1a.core.text import printable
from pytest_s1a.report.layout import score

_CUTS = {"unknown_tokens": "{} outside its vocabulary", "options_alike": "{} that it can't tell from another"}
_PARTS = {"state": "states", "instruction": "instructions", "option": "options"}
_ENDS = {"budget": "used up the budget", "timeout": "timed out", "blocked": "ended blocked"}


def whole_origin(row: Row) -> str:
    """Say where the answers came from, for a file without a legend: "stand-in: google/flan-t5-base"."""
    if not row.mark:
        return origin(row)
    source = row.source if row.source == row.mark else f"{row.source}, {row.mark}"
    return printable(f"{source}: {row.answered_by}") if row.answered_by else source


def origin(row: Row) -> str:
    """Say where the answers came from, such as "live: gpt-4o-2024-08-06". A marked row's legend has the rest."""
    source = "replay" if row.source == "stand-in" else row.source
    is_named = row.answered_by and not row.mark and row.answered_by != row.key.model
    return printable(f"{source}: {row.answered_by}") if is_named else source


def notes(row: Row) -> list[str]:
    found = shortfalls(row)
    if not row.played:
        return found
    if row.trials > 1:
        found.append(_trials(row))
    if few := few_turns(row):
        found.append(few)
    if row.deselected:
        found.append(f"only a part of the row: {plural(len(row.deselected), 'episode')} deselected")
    if len(row.answerers) > 1:
        found.append("more than one model answered in this row")
    if errors := [outcome for outcome in row.outcomes if outcome.failed]:
        found.append(
            f"{plural(len(errors), 'error')}, counted in every figure; "
            f"{episode_name(row, errors[0])}: {errors[0].error or 'no message'}"
        )
    if unanswered := row.unanswered - row.fell_back:
        found.append(f"{len(unanswered):,} of {len(row.samples):,} samples unanswered: a failed call decided them")
    if row.fallbacks:
        found.append(_fallbacks(row))
    if ends := [f"{count} {_ENDS[status]}" for status, count in row.statuses.items() if status in _ENDS]:
        found.append(f"episodes: {', '.join(ends)}")
    if row.cut:
        found.append(f"the model couldn't read all of its input: {', '.join(map(_cut, row.cut.items()))}")
    if row.cost_usd is None and row.known_cost_usd:
        found.append(f"cost unknown; the calls with a known price cost ${row.known_cost_usd:.4g} in all")
    if row.roles:
        found.append(_roles(row))
    if row.apart:
        found.append(why_apart(*row.apart))
    if row.repeats:
        found.append(f"{plural(row.repeats, 'repeated episode')} left out: the newest run of each sample counts")
    if copyable := round(sum(outcome.metrics.get("copyable_turns") or 0 for outcome in row.outcomes)):
        found.append(
            f"copy_arguments = true could have saved {plural(copyable, 'chat call')}, had every pick been right"
        )
    reported = Counter(name for o in row.outcomes for name, value in o.metrics.items() if value is not None)
    found += [f"{name} is known for {n} of {row.episodes} episodes" for name, n in reported.items() if n < row.episodes]
    found += dict.fromkeys(note for outcome in row.outcomes for note in outcome.notes)
    return [printable(note) for note in found]


def _cut(counted: tuple[str, int]) -> str:
    what, count = counted
    part, _, unit = what.partition("_")
    if what in _CUTS:
        return _CUTS[what].format(plural(count, "token" if part == "unknown" else "option"))
    return f"{plural(count, unit.removesuffix('s'))} cut from {_PARTS[part]}" if part in _PARTS else f"{count:,} {what}"


def _trials(row: Row) -> str:
    fewest = min(row.trial_counts.values())
    counts = (
        f"{row.trials} trials of each sample" if fewest == row.trials else f"{fewest} to {row.trials} trials a sample"
    )
    return "; ".join([counts, *(f"{name} {score(row.metrics[name])}" for name in PASS_METRICS if name in row.metrics)])


def _roles(row: Row) -> str:
    def cost(usd: float | None) -> str:
        return "cost unknown" if usd is None else f"${usd:.3g} an episode"

    uses = (f"{role} ({plural(use.calls, 'call')}, {cost(use.cost_usd)})" for role, use in row.roles.items())
    return f"counted apart: {', '.join(uses)}"


def few_turns(row: Row) -> str:
    """Empty unless the chat model took most of a decision model's turns."""
    decided, passed = row.turns_taken
    if not (row.has_decision_model and 0 < decided < passed):
        return ""
    share = f"only {decided:,} of {decided + passed:,} turns"
    return f"{printable(row.key.model)} took {share}, so its score is mostly the chat model's"


def harness_errors(row: Row) -> str:
    first = row.broken[0]
    return f"{plural(len(row.broken), 'harness error')}; {episode_name(row, first)}: {first.error}"


def _fallbacks(row: Row) -> str:
    causes = ", ".join(f"{count:,} {cause.replace('_', ' ')}" for cause, count in row.fallbacks.items())
    recorded = any(outcome.fallbacks and outcome.cassette for outcome in row.outcomes)
    return (
        f"{plural(sum(row.fallbacks.values()), 'turn')} fell back to the chat model ({causes}), so the score of "
        f"{len(row.fell_back):,} of {len(row.samples):,} samples is not this model's own"
        + "; the cassettes repeat that until you run --s1a-http=record"
        * recorded
    )


def shortfalls(row: Row) -> list[str]:
    """Why the row is not what was asked for."""
    found = []
    if row.skipped:
        share = f" {len(row.skipped)} of {row.planned} episodes" if len(row.skipped) < row.planned else ""
        found.append(f"skipped{share}: {commonest(row.skipped)}")
    if row.missing:
        found.append(f"unfinished, {len(row.missing)} of {row.planned} episodes missing: {commonest(row.missing)}")
    if row.stale:
        found.append(f"the newest run left {plural(row.stale, 'episode')} unplayed, and an older run fills the gap")
    if row.partial:
        found.append("partial: some samples were never reached, and score 0")
    if row.took_no_turn:
        why = "was never asked" if row.never_asked else f"took none of {plural(row.turns_taken[1], 'turn')}"
        why += f" ({sum(row.fallbacks.values()):,} by falling back to the chat model)" if row.fallbacks else ""
        found.append(f"{printable(row.key.model)} {why}, so these figures are not its own")
    if row.lost_sites:
        found.append(
            f"the app's calls no longer match {printable(', '.join(row.lost_sites), 200)}, so the chat model took "
            "them: undo the change to the request, or audit again"
        )
    return found


def why_apart(place: int, count: int, differing: tuple[str, ...]) -> str:
    return f"{place} of {count} by age, not pooled: they differ in {', '.join(differing[:4])}"


def no_interval(row: Row) -> str | None:
    if row.score_ci95:
        return None
    if len(row.samples) < MIN_SAMPLES:
        return f"no interval under {MIN_SAMPLES} samples: so few say too little about the spread"
    return "no interval for equal scores without a score_range: nothing says what else could happen"


def plural(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"
