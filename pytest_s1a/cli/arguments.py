"""What the commands share in reading their arguments and printing their result."""

from __future__ import annotations

import argparse
import json
from collections.abc import Collection
from pathlib import Path
from typing import Any, NoReturn

from pytest_s1a.core.errors import S1AError
from pytest_s1a.core.text import printable, suggest
from pytest_s1a.plugin.flags import DEFAULT_MAX_COST, at_least

_MAX_MESSAGE = 400  # argparse repeats the argument, which may be a whole state


class UsageError(S1AError):
    """The command line is wrong, in a way that shows only once the project has been read."""


class Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(2, f"{self.prog}: {printable(message, _MAX_MESSAGE)}. See {self.prog} --help.\n")


def add_max_cost(parser: argparse.ArgumentParser, meaning: str) -> None:
    help = f"{meaning} (default: %(default)g)"
    parser.add_argument("--max-cost", type=at_least(float, 0), default=DEFAULT_MAX_COST, metavar="USD", help=help)


def add_against(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--against", metavar="MODEL", help="compare the other models with this one, not the first")


def check_against(against: str | None, models: Collection[str]) -> None:
    if against and against not in models:
        raise UsageError(f'--against: no row has the model "{printable(against, 80)}". {suggest(against, models)}')


def check_web_page(flag: str, output: Path) -> None:
    if output.suffix.lower() not in (".html", ".htm"):
        # Most likely a result that was meant as input, and it would be lost.
        raise UsageError(f"{flag} {output} isn't the name of a web page. End it in .html.")


def add_path(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--path",
        type=Path,
        help="the folder or file of the benchmarks (default: benchmarks/, else wherever pytest looks)",
    )


def add_results(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "results",
        nargs="*",
        type=Path,
        default=[Path("results")],
        metavar="RESULTS",
        help="results folders, job folders, saved benchmark runs or --s1a-json files (default: results)",
    )


def print_json(result: dict[str, Any]) -> None:
    """In ASCII, so that no terminal obeys what a ticket or a model wrote."""
    print(json.dumps(result, indent=2).replace("\x7f", "\\u007f"))
