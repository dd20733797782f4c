"""What two rows were not played under alike."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from typing import Any

from pytest_s1a.analysis.outcome import Outcome
from pytest_s1a.analysis.portable import portable
from pytest_s1a.analysis.rows import Row
from pytest_s1a.core.episode import OPENING

DATA = "input data"
PROMPTS = "prompts or tools"
ANSWERER = "answering model"
_UNKNOWN_PROMPTS = "prompts, which one of them didn't store"


def differing(one: Row, other: Row) -> list[str]:
    """The names of all that differs: settings, data, prompts, the model's settings and who answered."""
    return [*_differing_keys(_conditions(one), _conditions(other)), *[PROMPTS] * _prompts_differ(one, other)]


def task_differences(one: Row, other: Row) -> list[str]:
    """What keeps two rows of different runs from being one result: other samples, prompts or tools.

    Within a run there is nothing, since an agent may well word its prompt for each model or variant.
    """
    if one.runs == other.runs and one.key.variant != other.key.variant:
        return []
    found = [name for name in _differing_keys(_conditions(one), _conditions(other)) if name in (DATA, "rules")]
    if one.runs == other.runs:
        return found
    if not all(_knows_prompts(row) for row in (one, other)):
        return [*found, _UNKNOWN_PROMPTS]
    return [*found, *[PROMPTS] * _prompts_differ(one, other)]


def setting_differences(one: Row, other: Row) -> list[str]:
    return _differing_keys(portable(one.conditions).settings, portable(other.conditions).settings)


def _differing_keys(ours: Mapping[str, Any], theirs: Mapping[str, Any]) -> list[str]:
    return [name for name in {**ours, **theirs} if ours.get(name) != theirs.get(name)]


def _conditions(row: Row) -> dict[str, Any]:
    conditions = portable(row.conditions)
    found = {
        **conditions.settings,
        **{f"model's {name}": value for name, value in conditions.model.items()},
        DATA: conditions.data_sha256,
        ANSWERER: (row.answered_by, row.source == "stand-in", row.custom_endpoint),
    }
    # A setting that is left empty is the same as one that an earlier version didn't have.
    return {name: value for name, value in found.items() if value not in (None, "", [], {})}


def _knows_prompts(row: Row) -> bool:
    """Only an agent has a prompt beside the scenario's rules."""
    return any(outcome.prompts or not outcome.is_of_agent for outcome in row.outcomes)


def _prompts_differ(one: Row, other: Row) -> bool:
    """Whether each side was shown something that the other wasn't, on the same samples.

    One side alone may have more, since a model's choices decide which sub-agents it meets.
    """
    ours, theirs = _by_sample(one), _by_sample(other)
    if shared := ours.keys() & theirs.keys():
        mine, yours = ({digest for name in shared for digest in side[name]} for side in (ours, theirs))
        return bool(mine - yours and yours - mine)
    # Shards have no sample in common. What all the samples of one were shown must then turn up in the other.
    return _lacks_constant(list(ours.values()), theirs.values()) or _lacks_constant(
        list(theirs.values()), ours.values()
    )


def _lacks_constant(samples: Sequence[set[str]], others: Collection[set[str]]) -> bool:
    constant = set.intersection(*samples) if len(samples) > 1 else set()
    constant = {digest for digest in constant if not digest.startswith(OPENING)}  # two samples may open alike
    return bool(constant and others) and all(map(constant.isdisjoint, others))


def _by_sample(row: Row) -> dict[str, set[str]]:
    found: dict[str, set[str]] = {}
    for outcome in row.outcomes:
        if outcome.prompts:
            found.setdefault(_sample_of(outcome), set()).update(outcome.prompts)
    return found


def _sample_of(outcome: Outcome) -> str:
    return outcome.identities.get(str(outcome.seed), str(outcome.seed))
