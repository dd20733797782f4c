"""Print each row's score, dollars and seconds over saved runs, and draw them."""

from __future__ import annotations

import argparse
import shutil
from pathlib import Path

from pytest_s1a.cli.arguments import check_web_page

_SAVED_RUNS = Path(".benchmarks")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    kinds = "saved benchmark runs or their folder, results folders, job folders or --s1a-json files"
    parser.add_argument(
        "runs", nargs="*", type=Path, metavar="RUNS", help=f"{kinds} (default: .benchmarks, else results)"
    )
    parser.add_argument("--format", choices=("terminal", "markdown", "csv", "json"), default="terminal")
    parser.add_argument("--html", type=Path, metavar="FILE", help="also write the table with its charts, as one page")


def run(args: argparse.Namespace) -> int:
    from pytest_s1a.report import history, report
    from pytest_s1a.storage.load import read_runs

    if args.html:
        check_web_page("--html", args.html)
    points = history.points_of(read_runs(args.runs or [_SAVED_RUNS if _SAVED_RUNS.is_dir() else Path("results")]))
    if args.html:
        from pytest_s1a.report.html.history import write_history  # it brings matplotlib

        write_history(args.html, points)
    if args.format == "json":
        print(report.dumps(history.as_json(points), depth=2))
    elif args.format == "csv":
        print(history.as_csv(points), end="")
    elif args.format == "markdown":
        print("\n".join(history.markdown(points)))
    else:
        print("\n".join(history.terminal(points, shutil.get_terminal_size().columns)))
    return 0
