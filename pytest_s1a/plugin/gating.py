"""The gate that a run's options ask for."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import pytest

from pytest_s1a.analysis.checks import TIME
from pytest_s1a.analysis.gate import Gate, against_baseline, against_model
from pytest_s1a.analysis.margins import parse_margins
from pytest_s1a.analysis.rows import Row
from pytest_s1a.core.model_names import DEFAULT_MODELS
from pytest_s1a.models.registry import row_name_of
from pytest_s1a.plugin.baseline import find_baseline
from pytest_s1a.plugin.bridge import time_limits
from pytest_s1a.plugin.options import RunOptions, given_options


class Gating:
    """Options that make no sense together raise a UsageError."""

    def __init__(self, config: pytest.Config, options: RunOptions) -> None:
        self.models = tuple(map(row_name_of, options.models or DEFAULT_MODELS))
        model = row_name_of(options.against or "")
        self.against = model if model in self.models else options.against  # a variant is known once tests are collected
        self.margins = parse_margins(options.compare_fail)
        self.time_limits = time_limits(config)
        self.baseline = baseline = find_baseline(config)
        self._options = options
        # Why no episode may run. A timing gate is ours to refuse only once an s1a test turns out to be selected.
        self.refusal = baseline.problem if self.time_limits else None
        if self.against in self.models and self.margins and len(self.models) < 2:
            raise pytest.UsageError(f"--s1a-against={options.against} leaves no model to judge. Add one to --model.")
        if options.strict and options.allow_inconclusive:
            raise pytest.UsageError("--s1a-strict and --s1a-allow-inconclusive exclude each other. Leave one out.")
        if options.strict and not (self.margins or self.time_limits):
            raise pytest.UsageError(
                "--s1a-strict has no gate to act on. Add one, such as --s1a-compare-fail=score:0.05."
            )
        on_baseline = self.margins and not options.against
        if baseline.problem and (on_baseline or (baseline.breaks_stock and given_options(config))):
            raise pytest.UsageError(baseline.problem)
        if on_baseline and not any(row.played for row in baseline.rows):
            raise pytest.UsageError(f"{baseline.name} holds no s1a rows. Name another with --benchmark-compare=PATH.")

    def judge(self, rows: Sequence[Row], other_benchmarks: set[str]) -> Gate | None:
        limits = self.time_limits if rows or (self.baseline.rows and not other_benchmarks) else []
        if not (self.margins or limits):
            return None
        gate = against_baseline(rows, self.baseline.rows, [] if self.against else self.margins, limits)
        if other_benchmarks & self.baseline.others:  # the time limits did compare something, if no row
            gate = replace(gate, idle=tuple(one for one in gate.idle if not one.margin.metric.startswith(TIME)))
        if self.against:
            timed, gate = gate, against_model(rows, self.against, self.margins)
            unselected = timed.unselected if limits else ()
            gate = replace(gate, checks=gate.checks + timed.checks, idle=gate.idle + timed.idle, unselected=unselected)
        return replace(gate, strict=self._options.strict, allows_inconclusive=self._options.allow_inconclusive)
