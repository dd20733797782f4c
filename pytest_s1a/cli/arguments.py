"""What the commands share in reading their arguments and printing their result."""

from __future__ import annotations

import argparse
import json
import math
from collections.abc import Callable
from pathlib import Path
from typing import Any, NoReturn

from pytest_s1a.errors import S1AError
from pytest_s1a.text import printable

_MAX_MESSAGE = 400  # argparse repeats the argument, which may be a whole state


class UsageError(S1AError):
    """The command line is wrong, in a way that shows only once the project has been read."""


class Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(2, f"{self.prog}: {printable(message, _MAX_MESSAGE)}. See {self.prog} --help.\n")


def at_least(kind: type[int] | type[float], least: float) -> Callable[[str], float]:
    def number(text: str) -> float:
        try:
            value = kind(text)
        except ValueError:
            value = -math.inf
        if not least <= value < math.inf:
            raise argparse.ArgumentTypeError(f"{text!r} is no {'whole ' * (kind is int)}number from {least}")
        return value

    return number


def pair(text: str) -> tuple[str, str]:
    key, equals, value = text.partition("=")
    if not (equals and key.strip()):
        raise argparse.ArgumentTypeError(f"{text!r} is not KEY=VALUE")
    return key.strip(), value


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
        help="results folders, job folders or --s1a-json files (default: results)",
    )


def print_json(result: dict[str, Any]) -> None:
    """In ASCII, so that no terminal obeys what a ticket or a model wrote."""
    print(json.dumps(result, indent=2).replace("\x7f", "\\u007f"))
