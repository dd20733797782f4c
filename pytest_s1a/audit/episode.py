"""An audit as an episode, which gives it a row and a gate. A conversation is a sample, and its agreement the score."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from statistics import fmean

from pytest_s1a.analysis.statistics import latencies
from pytest_s1a.audit.figures import Audit, JudgedCall
from pytest_s1a.audit.report import caveats
from pytest_s1a.audit.sample import SampledCall
from pytest_s1a.core.episode import Step
from pytest_s1a.core.identity import identities
from pytest_s1a.core.scenario import Direction
from pytest_s1a.core.text import digest
from pytest_s1a.runners.episode_builder import EpisodeBuilder


def fill_episode(builder: EpisodeBuilder, audit: Audit, asked: Sequence[tuple[SampledCall, JudgedCall]]) -> None:
    builder.metrics = _metrics(audit)
    directions: dict[str, Direction] = {
        name: "lower" if name.startswith(("changed", "failures")) else "higher" for name in builder.metrics
    }
    scenario = builder.scenario
    builder.scenario = replace(scenario, score_range=(0, 1), directions={**directions, **scenario.directions})
    builder.notes += [note[:1].lower() + note[1:].rstrip(".") for note in caveats(audit)]
    if not asked:
        return

    conversations = defaultdict(list)
    for call, judged in asked:
        conversations[call.conversation].append((call, judged))
    builder.samples = {name: fmean(judged.agrees for _, judged in pairs) for name, pairs in conversations.items()}
    contents = (sorted(digest(call.request_json) for call, _ in pairs) for pairs in conversations.values())
    builder.identities = dict(zip(conversations, identities(contents), strict=True))
    builder.unanswered = list(dict.fromkeys(call.conversation for call, judged in asked if judged.handling == "failed"))
    builder.score = fmean(builder.samples.values())
    builder.rounds = latencies((judged.seconds, judged.handling != "failed") for _, judged in asked if judged.seconds)
    builder.steps, score = len(asked), 0.0
    for call, judged in asked:
        score += judged.agrees / (len(conversations[call.conversation]) * len(conversations))
        note = f"{call.place}: {judged.handling}" + ("" if judged.agrees else f"; the log has {judged.logged}")
        builder.add_step(Step(judged.text, {}, judged.given, round(score, 10), sample=call.conversation, note=note))


def _metrics(audit: Audit) -> dict[str, float | None]:
    metrics: dict[str, float | None] = {
        "decidable": audit.decidable.calls,
        "agreement": audit.agreement,
        "replaceable": audit.replaceable.calls,
        "replaceable_dollars": audit.replaceable.dollars,
        "replaceable_time": audit.replaceable.seconds,
        "changed": audit.changed,
        "failures": audit.failures,
    }
    for site in audit.sites:
        if site.obstacle is None or site.is_held:
            figures = {"agreement": site.agreement, "replaceable": site.replaceable.calls, "changed": site.changed}
            metrics |= {f"{name}.{site.name}": figure for name, figure in figures.items()}
    return metrics
