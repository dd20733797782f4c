"""The `s1a` command. Each subcommand is a module here, imported only when it is the one that was asked for."""

from __future__ import annotations

import argparse
import sys
from collections.abc import Sequence
from importlib import import_module
from typing import NoReturn

from pytest_s1a import __version__
from pytest_s1a.errors import S1AError

_COMMANDS = {
    "table": "print the table of one or more runs",
    "compare": "gate one saved run against another",
    "serve": "put a decision model that runs in this process on Jev's wire",
}
_INTERRUPTED = 130


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(2, f"{self.prog}: {message}. See {self.prog} --help.\n")


def main(argv: Sequence[str] | None = None) -> int:
    words = list(sys.argv[1:] if argv is None else argv)
    parser = _Parser(prog="s1a", description="Benchmarks of decision models in openJiuwen agents.")
    parser.add_argument("--version", action="version", version=f"s1a {__version__}")
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    for name, summary in _COMMANDS.items():
        command = commands.add_parser(name, help=summary, description=summary)
        if words[:1] == [name]:
            module = import_module(f"pytest_s1a.cli.{name}")
            module.add_arguments(command)
    args = parser.parse_args(words)
    try:
        return int(module.run(args))
    except S1AError as error:
        print(f"s1a: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return _INTERRUPTED
