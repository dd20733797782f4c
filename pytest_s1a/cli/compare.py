"""Gate one stored run against another, without playing anything."""

from __future__ import annotations

import argparse
import shutil
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from pytest_s1a.cli.arguments import UsageError
from pytest_s1a.core.errors import DataError
from pytest_s1a.core.text import printable, suggest
from pytest_s1a.plugin.flags import RUN_OPTIONS

if TYPE_CHECKING:
    from pytest_s1a.analysis.pooling import Dated
    from pytest_s1a.analysis.rows import Row

_DEFAULT_MARGINS = ("score:0", "errors:0")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    kinds = "a saved benchmark run, a results folder, a job folder or an --s1a-json file"
    parser.add_argument("baseline", type=Path, metavar="A", help=f"the baseline: {kinds}")
    parser.add_argument("current", type=Path, nargs="+", metavar="B", help="the run to judge; several shards merge")
    parser.add_argument(
        "--compare-fail",
        "--s1a-compare-fail",
        action="append",
        default=[],
        metavar="METRIC:MARGIN",
        help=f"as for pytest, and may be repeated (default: {' and '.join(_DEFAULT_MARGINS)})",
    )
    parser.add_argument(
        "--benchmark-compare-fail",
        action="append",
        default=[],
        metavar="FIELD:LIMIT",
        help="the timing gate, such as median:20%%",
    )
    rigour = parser.add_mutually_exclusive_group()
    for name in ("strict", "allow-inconclusive"):
        rigour.add_argument(f"--{name}", f"--s1a-{name}", **RUN_OPTIONS[name])
    parser.add_argument(
        "--against", "--s1a-against", metavar="NAME", help="set B's other rows against this model or variant of A"
    )
    parser.add_argument("--format", choices=("terminal", "markdown", "json"), default="terminal")


def run(args: argparse.Namespace) -> int:
    from pytest_s1a.analysis.gate import against_baseline, against_model, variant_names
    from pytest_s1a.analysis.margins import parse_margins, parse_time_limits
    from pytest_s1a.report import comparison, report, verdicts
    from pytest_s1a.report.stored_texts import StoredTexts
    from pytest_s1a.storage.load import read_runs

    limits = parse_time_limits(args.benchmark_compare_fail)
    margins = parse_margins(args.compare_fail or (() if limits else _DEFAULT_MARGINS), "--compare-fail")
    earlier = read_runs([args.baseline])
    later = read_runs(args.current)
    baseline = _one_run(earlier, [args.baseline])
    rows = _one_run(later, args.current)
    texts = StoredTexts(dated.row for dated in (*earlier, *later))
    if args.against:
        known = {name for row in baseline for name in (row.key.model, *variant_names(row.key))}
        if args.against not in known:
            raise UsageError(f"--against {printable(args.against)} isn't in A. {suggest(args.against, known)}")
        if limits:
            raise UsageError("--against holds no time limits. Leave out --benchmark-compare-fail.")
        gate = against_model(rows, args.against, margins, strict=args.strict, among=baseline)
        baseline = []
    else:
        gate = against_baseline(rows, baseline, margins, limits, strict=args.strict)
    gate = replace(gate, allows_inconclusive=args.allow_inconclusive)
    if args.format == "json":
        found = report.run_json(rows, ok=not gate.failed) | verdicts.as_json(gate)
        lines = [report.dumps(found | {"differences": comparison.differences_json(rows, baseline)}, depth=3)]
    elif args.format == "markdown":
        lines = [
            *verdicts.markdown(gate),
            *(comparison.differences_markdown(rows, baseline, texts) if baseline else ()),
        ]
    else:
        width = shutil.get_terminal_size().columns
        lines = [*comparison.differences(rows, baseline, width, texts), ""] if baseline else []
        lines += verdicts.terminal(gate, width)
    print("\n".join(lines))
    return 1 if gate.failed else 0


def _one_run(runs: list[Dated], paths: list[Path]) -> list[Row]:
    """A prompt is edited many times over one results folder, so of those runs the newest counts."""
    from pytest_s1a.analysis.conditions import PROMPTS
    from pytest_s1a.analysis.pooling import pool
    from pytest_s1a.analysis.rows import row_name
    from pytest_s1a.report.notes import why_apart

    rows = pool(runs)
    for row in rows:
        if row.apart and row.apart[2] != (PROMPTS,):
            raise DataError(
                f"{', '.join(map(str, paths))} holds different runs of {row_name(row)} ({why_apart(*row.apart)}). "
                "Name the job folders of one run, or a saved run."
            )
    return [replace(row, apart=None) for row in {row.key: row for row in rows}.values()]
