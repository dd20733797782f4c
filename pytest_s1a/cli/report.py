"""Write the report of stored results as one HTML file."""

from __future__ import annotations

import argparse
from pathlib import Path
from typing import Any

from pytest_s1a.cli.arguments import add_against, add_results, check_against, check_web_page, print_json


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_results(parser)
    parser.add_argument(
        "-o", "--output", type=Path, default=Path("report.html"), metavar="FILE", help="default: %(default)s"
    )
    add_against(parser)


def run(args: argparse.Namespace) -> int:
    from pytest_s1a.report.html.page import write_report
    from pytest_s1a.storage.load import read_rows

    check_web_page("-o", args.output)
    rows = read_rows(args.results)
    check_against(args.against, {row.key.model for row in rows})
    write_report(args.output, rows, gate=_gate(args.results), against=args.against)
    print_json({"report": str(args.output), "rows": len(rows), "episodes": sum(row.episodes for row in rows)})
    return 0


def _gate(paths: list[Path]) -> dict[str, Any]:
    """Verdicts belong to a run and not to its job folders, so only --s1a-json files have them."""
    import msgspec

    from pytest_s1a.storage.stored import naming, read_result

    gate: dict[str, Any] = {"gate": [], "failures": [], "not_selected": []}
    for path in filter(Path.is_file, dict.fromkeys(paths)):
        run = read_result(path)
        for part, entries in gate.items():
            with naming(path):
                entries += msgspec.convert(run.get(part, []), list)
    return gate
