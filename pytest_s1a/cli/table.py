"""Print the table of stored results, merging runs that belong together."""

from __future__ import annotations

import argparse
import shutil
from pathlib import Path


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "results",
        nargs="*",
        type=Path,
        default=[Path("results")],
        metavar="RESULTS",
        help="results folders, job folders, saved benchmark runs or --s1a-json files (default: results)",
    )
    parser.add_argument("--format", choices=("terminal", "markdown", "csv", "json"), default="terminal")
    parser.add_argument("--against", metavar="MODEL", help="compare the other models with this one, not the first")
    parser.add_argument("-v", "--verbose", action="store_true", help="every metric and every row's mistakes")


def run(args: argparse.Namespace) -> int:
    from pytest_s1a.errors import SetupError
    from pytest_s1a.results import load, report, table
    from pytest_s1a.text import printable, suggest

    rows = load.read_rows(args.results)
    models = {row.key.model for row in rows}
    if args.against and args.against not in models:
        raise SetupError(printable(f'These results have no model "{args.against}". {suggest(args.against, models)}'))
    if args.format == "json":
        whole = all(row.finished and not row.errors for row in rows)
        print(report.dumps(report.run_json(rows, ok=whole, against=args.against), depth=3))
    elif args.format == "csv":
        print(table.as_csv(rows, args.against), end="")
    elif args.format == "markdown":
        print("\n".join(table.markdown(rows, args.against)))
    else:
        print("\n".join(table.terminal(rows, shutil.get_terminal_size().columns, args.against, verbose=args.verbose)))
    return 0
