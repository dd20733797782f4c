"""An audit's figures, from what a decision model made of each logged call. docs/audit.md defines them."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Literal, NamedTuple

from pytest_s1a.analysis.certification import LEAST_CALLS, NEVER_KEPT, Certified, Decision, calls_by_label, certify
from pytest_s1a.analysis.statistics import MIN_SAMPLES, Interval, ratio
from pytest_s1a.analysis.thresholds import Z_TWO_SIDED, Search, loss_curve
from pytest_s1a.audit.logs.served import ServedSite
from pytest_s1a.audit.repeats import Repeats
from pytest_s1a.audit.savings import CacheUse, Spending, net_share
from pytest_s1a.core.cutoffs import Cutoffs, Label
from pytest_s1a.core.questions import Abstained

# answered: decided, if the threshold lets it be. passed: the chat model's after asking, whatever the threshold.
Handling = Literal["answered", "passed", "unasked", "failed", Abstained]

_CURVE_POINTS = 100
_MARGINS = (0.01, 0.02, 0.05, 0.1)


@dataclass(frozen=True, slots=True)
class JudgedCall:
    """`logged` and `given` are the two decisions as text; `logged` is None for an answer that is none of the labels.

    `dollars` and `seconds` are the decision model's. `chat_agrees` is for a table's row that a chat model answered.
    """

    conversation: str
    handling: Handling
    logged: str | None = None
    given: str | None = None
    agrees: bool = False
    certainty: float = 0.0
    dollars: float | None = 0.0
    seconds: float = 0.0
    chat_dollars: float | None = None
    chat_seconds: float | None = None
    chat_agrees: bool | None = None
    place: str = ""
    text: str = ""  # the end of the conversation
    labels: Sequence[Label] = ()  # these three as in `Decision`
    lost: Sequence[Label] = ()
    rivals: Mapping[Label, float] = field(default_factory=dict)
    cache: CacheUse | None = None
    number: int = 0  # as in `SampledCall`
    was_served: bool = False  # by a proxy that had its site, and so after an earlier audit

    @property
    def is_decided(self) -> bool:
        return self.handling == "answered"

    @property
    def loss(self) -> int:
        """What keeping the decision costs: 1 for another answer, and -1 for a label that only the chat model missed."""
        return (self.chat_agrees is not False) - self.agrees if self.is_decided else 0


class Shares(NamedTuple):
    calls: float
    dollars: float | None = None
    seconds: float | None = None


class Taken(NamedTuple):
    """The shares of some calls that a model replaces, and that it gives another answer."""

    replaced: float
    changed: float


class Comparison(NamedTuple):
    """A new model and the one in service, on so many `calls` that neither has learnt from."""

    calls: int
    new: Taken
    in_service: Taken


class CurvePoint(NamedTuple):
    escalate_below: float
    replaced: float
    loss: float
    loss_ci95: Interval


@dataclass(frozen=True)
class SiteAudit:
    """`calls`, `dollars` and `decidable` are of the whole log, and the rest is of `judged`, which may be a sample.

    `obstacle` says why no model was asked. With `is_held`, the settings gave `held_at`, and no threshold is searched.
    """

    key: str
    name: str
    kind: str
    calls: int
    dollars: float | None
    tokens: int | None
    decidable: Shares
    margin: float
    obstacle: str | None = None
    prompt: str = ""
    labels: Sequence[str] = ()
    is_table: bool = False
    judged: Sequence[JudgedCall] = ()
    is_learned: bool = False
    is_untrained: bool = False  # its model knows no limits until it has learnt, and there was too little to learn from
    is_held: bool = False
    held_at: float | None = None
    held_from: Mapping[Label, float] = field(default_factory=dict)
    template: Sequence[str] = ()
    needs_header: bool = False  # it has no fixed text, and no name from the app
    obstacles: Mapping[str, int] = field(default_factory=dict)  # the requests with each part that can't be decided
    unpriced: int = 0  # calls, which `dollars` leaves out
    repeats: Repeats = field(default_factory=Repeats)
    weight: float = 1.0  # of each judged call beside those of other sites, which the proxy drew at other rates
    stopped: str | None = None  # when a proxy stopped it, under these very settings
    comparison: Comparison | None = None

    @property
    def call_word(self) -> str:
        return "row" if self.is_table else "call"

    @property
    def sample_word(self) -> str:
        return "different text" if self.is_table else "conversation"

    @cached_property
    def asked(self) -> list[JudgedCall]:
        return [call for call in self.judged if call.handling != "unasked"]

    @property
    def failures(self) -> int:
        return self.count("failed")

    @property
    def conversations(self) -> int:
        return len({call.conversation for call in self.judged})

    @property
    def agreement(self) -> float | None:
        return _share(self.asked, lambda call: call.agrees)

    @property
    def agreement_ci95(self) -> Interval | None:
        return _interval(self.asked, [call.agrees for call in self.asked])

    @cached_property
    def commonest(self) -> str | None:
        counts = Counter(call.logged for call in self.asked if call.logged is not None)
        return min(counts, key=lambda logged: (-counts[logged], logged), default=None)

    @property
    def constant_agreement(self) -> float | None:
        return _share(self.asked, lambda call: call.logged is not None and call.logged == self.commonest)

    @property
    def chat_accuracy(self) -> float | None:
        return _share([call for call in self.asked if call.chat_agrees is not None], lambda c: bool(c.chat_agrees))

    @cached_property
    def _tested(self) -> list[JudgedCall]:
        """A failed call mustn't dilute the loss, nor raise the weight of the unasked ones, which dilute it too."""
        return [call for call in self.asked if call.handling != "failed"] if self.failures else list(self.judged)

    @property
    def _columns(self) -> tuple[list[float], list[int], list[str]]:
        calls = self._tested
        certainties = [call.certainty if call.is_decided else NEVER_KEPT for call in calls]
        return certainties, [call.loss for call in calls], [call.conversation for call in calls]

    @cached_property
    def _decisions(self) -> list[Decision]:
        return [
            Decision(certainty, loss, group, call.labels, call.lost if loss > 0 else (), call.rivals)
            for call, certainty, loss, group in zip(self._tested, *self._columns, strict=True)
        ]

    @cached_property
    def certified(self) -> Certified:
        return certify(self._decisions if self.asked else [], self.margin)

    @property
    def search(self) -> Search:
        return self.certified.search

    @cached_property
    def cutoffs(self) -> Cutoffs | None:
        if self.is_held:
            return None if self.held_at is None else Cutoffs(self.held_at, self.held_from)
        return None if self.is_untrained else self.certified.cutoffs

    @property
    def escalate_below(self) -> float | None:
        return self.cutoffs.escalate_below if self.cutoffs else None

    @cached_property
    def rare_labels(self) -> list[Label]:
        """Those with too few calls to tell whether they are kept."""
        return [label for label, rows in calls_by_label(self._decisions).items() if len(rows) < LEAST_CALLS]

    def count(self, handling: Handling) -> int:
        return sum(call.handling == handling for call in self.judged)

    def replaces(self, call: JudgedCall) -> bool:
        return call.is_decided and self.cutoffs is not None and self.cutoffs.keep(call.certainty, call.rivals)

    def changes(self, call: JudgedCall) -> bool:
        return not call.agrees and self.replaces(call)

    @property
    def replaceable(self) -> Shares:
        return _replaceable([self])

    @cached_property
    def by_margin(self) -> dict[float, float]:
        """The share of its calls that a threshold would replace, at a few margins. Nothing, if none is searched."""
        margins = sorted({*_MARGINS, self.margin}) if self.asked and not self.is_held else []
        return {one: (self if one == self.margin else replace(self, margin=one)).replaceable.calls for one in margins}

    @property
    def changed(self) -> float | None:
        return _share(self._tested, self.changes)

    @property
    def changed_ci95(self) -> Interval | None:
        return _interval(self._tested, [self.changes(call) for call in self._tested])

    @property
    def is_over_margin(self) -> bool:
        """Whether saved thresholds are shown to change too many answers, here or by the proxy's checks."""
        if self.held_at is None or self.chat_accuracy is not None:  # that margin is one of accuracy
            return False
        return bool(self.stopped or self.changed_among_served) or (self.changed_ci95 or (0.0, 1.0))[0] > self.margin

    @property
    def changed_among_served(self) -> float | None:
        """Of the calls since an earlier audit, if they alone show it over the margin. Older ones can outnumber them."""
        calls = [call for call in self._tested if call.was_served]
        interval = _interval(calls, [self.changes(call) for call in calls])
        return _share(calls, self.changes) if interval and interval[0] > self.margin else None

    @property
    def changed_among_replaced(self) -> float | None:
        return _share([call for call in self.judged if self.replaces(call)], self.changes)

    @property
    def changed_among_rarer(self) -> float | None:
        """Of the calls whose logged answer isn't the commonest. A rare answer can be lost whole within the margin."""
        return _share([call for call in self.asked if call.logged != self.commonest], self.changes)

    @property
    def disagreements(self) -> list[JudgedCall]:
        """The surest first."""
        return sorted((c for c in self.judged if c.is_decided and not c.agrees), key=lambda call: -call.certainty)

    def curve(self) -> list[CurvePoint]:
        """From the highest threshold down, at most so many points as a plot needs."""
        import numpy as np

        if not any(call.is_decided for call in self.judged):
            return []
        found = loss_curve(*self._columns)
        lows, highs = found.bounds(Z_TWO_SIDED)
        least = -1.0 if self.chat_accuracy is not None else 0.0
        answered = np.sort([call.certainty for call in self.judged if call.is_decided])
        last = int((found.confidence > NEVER_KEPT).sum()) - 1
        return [
            CurvePoint(
                float(found.confidence[at]),
                float(len(answered) - np.searchsorted(answered, found.confidence[at])) / len(self.judged),
                float(found.mean[at]),
                (max(float(lows[at]), least), float(highs[at])),
            )
            for at in np.unique(np.linspace(0, last, _CURVE_POINTS).round().astype(int))
        ]


@dataclass(frozen=True)
class Audit:
    """Without a `model` it is a dry run. `mark` is what must stand beside the model's name, as in a row."""

    margin: float
    sites: Sequence[SiteAudit]
    decidable: Shares
    sampled_calls: int
    left_out: Mapping[str, int] = field(default_factory=dict)
    model: str | None = None
    answered_by: str | None = None
    mark: str = ""
    chat_model: str | None = None
    cost_usd: float | None = None  # of the audit's own calls, as recorded
    error: str | None = None
    notes: Sequence[str] = ()
    served: Mapping[str, ServedSite] = field(default_factory=dict)

    @property
    def is_table(self) -> bool:
        return all(site.is_table for site in self.sites)

    @property
    def call_word(self) -> str:
        return "row" if self.is_table else "call"

    @property
    def over_margin(self) -> list[SiteAudit]:
        return [site for site in self.sites if site.is_over_margin]

    @property
    def calls(self) -> int:
        return sum(site.calls for site in self.sites)

    @property
    def failures(self) -> int:
        return sum(site.failures for site in self.sites)

    @property
    def switched_on(self) -> list[SiteAudit]:
        return [site for site in self.sites if site.escalate_below is not None]

    @property
    def replaceable(self) -> Shares:
        return _replaceable(self.sites)

    def replaceable_at(self, site: SiteAudit) -> Shares:
        """Return the shares of one site's own calls and dollars, if it alone is switched on."""
        return _replaceable([site], [other for other in self.sites if other is not site and site.cutoffs])

    @property
    def unpriced(self) -> int:
        return sum(site.unpriced for site in self.sites)

    @property
    def replaceable_ci95(self) -> Interval | None:
        if len({site.weight for site in self.sites}) == 1:
            return _replaced_interval(self.sites)
        # Samples at several rates aren't one sample. The mean of their intervals is wider than need be.
        ends = [(_replaced_interval([site]) or (0.0, 1.0)) if site.cutoffs else (0.0, 0.0) for site in self.sites]
        lows, highs = zip(*ends, strict=True)
        return self._mean(lows) or 0.0, self._mean(highs) or 0.0

    @property
    def changed(self) -> float | None:
        return self._mean([site.changed or 0.0 for site in self.sites])

    @property
    def agreement(self) -> float | None:
        agreeing = math.fsum(site.weight * call.agrees for site in self.sites for call in site.asked)
        return ratio(agreeing, math.fsum(site.weight * len(site.asked) for site in self.sites))

    def _mean(self, shares: Sequence[float]) -> float | None:
        """Return the share of all calls, from that of each site."""
        sizes = [site.weight * len(site.judged) for site in self.sites]
        return ratio(math.fsum(share * size for share, size in zip(shares, sizes, strict=True)), math.fsum(sizes))


def _replaced_interval(sites: Sequence[SiteAudit]) -> Interval | None:
    pairs = [(site, call) for site in sites for call in site.judged]
    return _interval([call for _, call in pairs], [site.replaces(call) for site, call in pairs])


def _share(calls: Sequence[JudgedCall], counts: Callable[[JudgedCall], bool]) -> float | None:
    return ratio(sum(map(counts, calls)), len(calls))


def _interval(calls: Sequence[JudgedCall], hits: Sequence[bool]) -> Interval | None:
    """Of a share, with each conversation as one sample."""
    groups = [call.conversation for call in calls]
    if len(set(groups)) < MIN_SAMPLES:
        return None

    def most(values: Sequence[bool]) -> float:
        return float(loss_curve([0.0] * len(values), values, groups).bounds(Z_TWO_SIDED)[1][0])

    return 1 - most([not hit for hit in hits]), most(hits)


def _replaceable(sites: Sequence[SiteAudit], others: Sequence[SiteAudit] = ()) -> Shares:
    """Return what the sites' thresholds replace and save. The calls of `others` may lose their cache by it.

    A site with a threshold pays the decision model for every call, also for those that it then escalates.
    """
    dollars = []
    seconds = []
    for site in sites:
        is_on = site.escalate_below is not None
        for call in site.judged:
            is_replaced = site.replaces(call)
            own = call.dollars if is_on else 0.0
            dollars.append(Spending(call.chat_dollars, own, is_replaced, call.conversation, call.cache, site.weight))
            seconds.append(Spending(call.chat_seconds, call.seconds if is_on else 0.0, is_replaced, weight=site.weight))
    replaced = ratio(sum(call.weight * call.is_replaced for call in dollars), sum(call.weight for call in dollars))
    for site in others:
        dollars += [Spending(None, 0.0, False, call.conversation, call.cache, site.weight) for call in site.judged]
    return Shares(replaced or 0.0, net_share(dollars), net_share(seconds))
