"""List the project's scenarios and models."""

from __future__ import annotations

import argparse

import anyio

from pytest_s1a.cli.arguments import add_path, print_json
from pytest_s1a.cli.benchmarks import list_benchmarks
from pytest_s1a.core.errors import SetupError


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_path(parser)


def run(args: argparse.Namespace) -> int:
    listing = anyio.run(list_benchmarks, args.path)
    print_json(listing.to_json())
    if listing.problems:
        raise SetupError(listing.problems[0])
    return 0
