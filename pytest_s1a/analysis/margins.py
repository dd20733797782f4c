"""What the gate is asked to hold: `METRIC:MARGIN[:lower|higher]`, and pytest-benchmark's `FIELD:LIMIT` for time."""

from __future__ import annotations

import re
from collections.abc import Iterable
from dataclasses import dataclass

from pytest_s1a.analysis.rows import PASS_METRICS, Row
from pytest_s1a.core.episode import SITE_TURNS
from pytest_s1a.core.errors import SetupError
from pytest_s1a.core.text import printable

TIME_FIELDS = ("min", "max", "mean", "median", "stddev", "iqr")
RECALL = "recall."  # and then a label, or * for each label
_FIXED = {"score": "higher", "cost": "lower", "steps": "lower", "errors": "lower"}
_HIGHER = (
    *("accuracy", "correct", "invariant", "precision", "recall", "decisions_per_second", "decided_share"),
    *PASS_METRICS,
)
_LOWER = (
    *("calls", "turns", "failures", "invalid_keys", "invalid_calls", "extra_acts", "brier", "ece", "score_mae"),
    *("uncertain_share", "chat_share", "escalated_share", "unmatched_turns"),
)
_LOWER_ENDINGS = ("_ms", "_seconds", "_tokens", "_usd")
_FORM = re.compile(
    r"(?P<metric>.{1,200}?):\s*(?P<amount>(?:[0-9]{1,20}\.?[0-9]{0,20}|\.[0-9]{1,20})(?:e[-+]?[0-9]{1,2})?)"
    r"\s*(?P<percent>%)?(?::(?P<direction>lower|higher))?",
    re.IGNORECASE,
)


@dataclass(frozen=True)
class Margin:
    metric: str
    amount: float
    percent: bool = False
    direction: str | None = None  # which way is better, where the flag says so

    def allowed(self, baseline: float) -> float:
        return abs(baseline) * self.amount / 100 if self.percent else self.amount

    def better(self, row: Row) -> str | None:
        """Which way is better: "higher", "lower", or None if nobody says."""
        declared = _FIXED.get(self.metric) or self.direction or row.conditions.directions.get(self.metric)
        if declared:
            return declared
        if self.metric in _HIGHER or self.metric.startswith(("accuracy.", RECALL, SITE_TURNS)):
            return "higher"
        return "lower" if self.metric in _LOWER or self.metric.endswith(_LOWER_ENDINGS) else None

    def __str__(self) -> str:
        return printable(f"{self.metric}:{self.amount:g}{'%' if self.percent else ''}")


def is_expense(metric: str) -> bool:
    """Whether it measures time or money, and so varies from one run of the same questions to the next."""
    return metric.endswith((*_LOWER_ENDINGS, "_per_second"))


def parse_margins(texts: Iterable[str], flag: str = "--s1a-compare-fail") -> list[Margin]:
    margins = [_parse(text, flag) for text in texts]
    for margin in margins:
        if margin.metric in (*TIME_FIELDS, "seconds", "time"):
            raise SetupError(
                f"{flag}={margin}: time has a gate of its own, such as --benchmark-compare-fail=median:20%."
            )
        if margin.direction and margin.direction != _FIXED.get(margin.metric, margin.direction):
            raise SetupError(f"{flag}={margin}: {_FIXED[margin.metric]} is always better here. Drop the direction.")
    return list(dict.fromkeys(margins))


def parse_time_limits(texts: Iterable[str], flag: str = "--benchmark-compare-fail") -> list[Margin]:
    limits = [_parse(text, flag) for text in texts]
    for limit in limits:
        if limit.metric not in TIME_FIELDS or limit.direction:
            raise SetupError(f"{flag}={limit}: write one of {', '.join(TIME_FIELDS)}, then seconds or a percentage.")
    return limits


def _parse(text: str, flag: str) -> Margin:
    match = _FORM.fullmatch(text.strip())
    # "score:0.05,cost:10%" would otherwise be read as one metric with a strange name.
    if not match or re.search(r":[0-9.]", match["metric"]):
        raise SetupError(
            f"{flag}={printable(text, 80)}: write a name, a colon and a margin from 0, such as score:0.05, cost:10% "
            "or regret:0.01:lower. Repeat the option for each one."
        )
    metric = match["metric"].strip()
    return Margin(
        metric=metric.lower() if metric.lower() in _FIXED else metric,
        amount=float(match["amount"]),
        percent=bool(match["percent"]),
        direction=match["direction"] and match["direction"].lower(),
    )
