"""Which row of a baseline is which row of a run, and which of its samples is which, when the data has changed."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TypeVar

from pytest_s1a.analysis.outcome import Outcome, StepDigest
from pytest_s1a.analysis.rows import Row
from pytest_s1a.core.episode import RowKey

T = TypeVar("T")
Moves = tuple[StepDigest, ...]


def partners(rows: Sequence[Row], baseline: Sequence[Row]) -> list[Row | None]:
    """For each row, the baseline's of that name, or else the one whose name differs only by other `rules`."""
    old, selected = {row.key: row for row in baseline}, {row.key for row in rows}
    reworded = {_without_rules(key): row for key, row in old.items() if key not in selected}
    return [old.get(row.key) or reworded.get(_without_rules(row.key)) for row in rows]


def _without_rules(key: RowKey) -> RowKey:
    return key._replace(variant=",".join(part for part in key.variant.split(",") if not part.startswith("rules=")))


@dataclass(frozen=True)
class Match:
    before: Row  # if by identity: its shared samples alone, with the names, seeds and labels of the other side
    by_identity: bool = False
    data_changed: bool = False
    added: tuple[str, ...] = ()  # identities, as are the next two
    removed: tuple[str, ...] = ()
    relabelled: tuple[str, ...] = ()
    by_old_labels: tuple[Row, Row] | None = None  # both sides, if a label changed


def match(before: Row, after: Row) -> Match:
    """By identity where both sides have it, and otherwise by name."""
    file = before.conditions.data_sha256
    other_file = file != after.conditions.data_sha256
    names = _same_samples(before, after)
    # A setting may change how every sample of a file is shown, and so every identity.
    if not (before.identities and after.identities) or (file and not other_file and not names):
        return Match(before if other_file else _with_labels(before, after), data_changed=other_file)

    by_seed = {outcome.seed: outcome for outcome in after.outcomes}
    by_name = {name: outcome for outcome in reversed(after.outcomes) for name in outcome.samples}
    renamed = (_renamed(outcome, names, by_seed, by_name) for outcome in before.outcomes)
    shared = replace(before, outcomes=tuple(outcome for outcome in renamed if outcome.samples))
    labelled = {name: made for name, made in shared.moves.items() if any(move.expected for move in made)}
    changed = {name for name, made in labelled.items() if _labelled(made, after.moves.get(name, ())) != made}
    kept = set(names.values())
    added = tuple(identity for name, identity in after.identities.items() if name not in kept)
    removed = tuple(identity for name, identity in before.identities.items() if name not in names)
    return Match(
        before=_regraded(shared, after, changed) if changed else shared,
        by_identity=True,
        data_changed=other_file or bool(changed or (not file and (added or removed))),
        added=added,
        removed=removed,
        relabelled=tuple(identity for name, identity in after.identities.items() if name in changed),
        by_old_labels=(shared, _regraded(after, shared, changed)) if changed else None,
    )


def _same_samples(before: Row, after: Row) -> dict[str, str]:
    """Each shared sample's name before, and its name after."""
    old, new = _by_identity(before), _by_identity(after)
    return {was: now for identity in old for was, now in zip(old[identity], new.get(identity, ()), strict=False)}


def _by_identity(row: Row) -> dict[str, list[str]]:
    """Copies of one text go by their labels, so that changing places doesn't look like changing labels."""
    found: dict[str, list[str]] = {}
    for name in sorted(row.identities, key=lambda name: [move.expected or "" for move in row.moves.get(name, ())]):
        found.setdefault(row.identities[name], []).append(name)
    return found


def _renamed(
    outcome: Outcome, names: Mapping[str, str], by_seed: Mapping[int, Outcome], by_name: Mapping[str, Outcome]
) -> Outcome:
    def rename(values: Mapping[str, T]) -> dict[str, T]:
        return {names[name]: value for name, value in values.items() if name in names}

    samples, seed = rename(outcome.samples), outcome.seed
    if outcome.is_one_sample and samples:
        seed = by_name[next(iter(samples))].seed
    elif samples and seed in by_seed and len(by_seed[seed].samples) != len(outcome.samples):
        outcome = _scaled(outcome, len(by_seed[seed].samples) / len(outcome.samples))
    return replace(
        outcome,
        seed=seed,
        samples=samples,
        moves=rename(outcome.moves),
        accuracy=rename(outcome.accuracy),
        identities=rename(outcome.identities),
        unanswered=tuple(names[name] for name in outcome.unanswered if name in names),
        fell_back=tuple(names[name] for name in outcome.fell_back if name in names),
    )


def _scaled(outcome: Outcome, factor: float) -> Outcome:
    """What a series of cases would have taken at another length, so that fewer cases don't look cheaper."""
    calls = round(outcome.calls * factor)
    return replace(
        outcome,
        steps=round(outcome.steps * factor),
        calls=calls,
        chat_calls=round(outcome.chat_calls * factor),
        metrics={name: calls if name == "calls" else value for name, value in outcome.metrics.items()},
        seconds=outcome.seconds * factor,
        waited=outcome.waited * factor,
        cost_usd=outcome.cost_usd and outcome.cost_usd * factor,
    )


def _labelled(made: Moves, other: Moves) -> Moves:
    """These moves, with the other side's labels wherever it met the same question."""
    if len(made) == len(other) == 1:  # a new label is a new option too, which changes what was seen
        return (made[0]._replace(expected=other[0].expected or made[0].expected),)
    labels: dict[str, list[str | None]] = {}
    for move in other:
        if move.expected is not None:
            labels.setdefault(move.seen, []).append(move.expected)
    moved = []
    for place, move in enumerate(made):
        if move.expected in labels.get(move.seen, ()):
            labels[move.seen].remove(move.expected)
        else:
            moved.append(place)
    found = list(made)
    for place in moved:
        if free := labels.get(made[place].seen):
            found[place] = made[place]._replace(expected=free.pop(0))
    return tuple(found)


def _with_labels(before: Row, after: Row) -> Row:
    """A saved run may lack its labels. Where the model saw the same, they are the other side's."""
    if before.recalls or not after.recalls:
        return before

    def label(outcome: Outcome) -> Outcome:
        moves = dict(outcome.moves)
        for name, made in moves.items():
            seen = {move.seen for move in made}
            moves[name] = _labelled(made, tuple(move for move in after.moves.get(name, ()) if move.seen in seen))
        return replace(outcome, moves=moves)

    return _each(before, label)


def _regraded(row: Row, other: Row, names: set[str]) -> Row:
    """The row's own answers to these samples, scored by the other side's labels."""
    theirs = {name: outcome for outcome in reversed(other.outcomes) for name in outcome.samples}

    def regrade(outcome: Outcome) -> Outcome:
        if not (mine := [name for name in outcome.moves if name in names]):
            return outcome
        samples, accuracy, moves = dict(outcome.samples), dict(outcome.accuracy), dict(outcome.moves)
        unknown = []
        for name in mine:
            like, other_moves = theirs[name], other.moves[name]
            if outcome.is_one_sample and all(a.key == b.key for a, b in zip(moves[name], other_moves, strict=False)):
                # The same answers, for as long as the labels let both go on.
                if len(moves[name]) != len(other_moves):
                    return replace(like, trial=outcome.trial, cassette=outcome.cassette or like.cassette)
                moves[name] = _labelled(moves[name], other_moves)
                return replace(outcome, samples=like.samples, accuracy=like.accuracy, metrics=like.metrics, moves=moves)
            scores_accuracy = samples[name] == accuracy.get(name) and like.samples[name] == like.accuracy.get(name)
            moves[name] = _labelled(moves[name], other_moves)
            right = [move.key == move.expected for move in moves[name] if move.expected is not None]
            accuracy[name] = sum(right) / len(right)
            if scores_accuracy:
                samples[name] = accuracy[name]
            else:  # nothing says what its answers would have scored
                unknown.append(name)
        unanswered = (*outcome.unanswered, *unknown)
        return replace(outcome, samples=samples, accuracy=accuracy, moves=moves, unanswered=unanswered)

    return _each(row, regrade)


def _each(row: Row, change: Callable[[Outcome], Outcome]) -> Row:
    return replace(row, outcomes=tuple(map(change, row.outcomes)))
