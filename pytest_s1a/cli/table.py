"""Print the table of stored results, merging runs that belong together."""

from __future__ import annotations

import argparse
import shutil

from pytest_s1a.cli.arguments import add_against, add_results, check_against


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_results(parser)
    parser.add_argument("--format", choices=("terminal", "markdown", "csv", "json"), default="terminal")
    add_against(parser)
    parser.add_argument("-v", "--verbose", action="store_true", help="every metric and every row's mistakes")


def run(args: argparse.Namespace) -> int:
    from pytest_s1a.report import report, table
    from pytest_s1a.storage import load

    rows = load.read_rows(args.results)
    check_against(args.against, {row.key.model for row in rows})
    if args.format == "json":
        whole = all(row.finished and not row.errors for row in rows)
        print(report.dumps(report.run_json(rows, ok=whole, against=args.against), depth=3))
    elif args.format == "csv":
        print(table.as_csv(rows, args.against), end="")
    elif args.format == "markdown":
        print("\n".join(table.markdown(rows, args.against, verbose=args.verbose)))
    else:
        print("\n".join(table.terminal(rows, shutil.get_terminal_size().columns, args.against, verbose=args.verbose)))
    return 0
