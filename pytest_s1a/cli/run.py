"""Run one scenario's benchmark under pytest, and print its JSON."""

from __future__ import annotations

import argparse

import anyio

from pytest_s1a.analysis.margins import parse_margins
from pytest_s1a.cli.arguments import UsageError, add_path, print_json
from pytest_s1a.cli.benchmarks import list_benchmarks, run_benchmark
from pytest_s1a.core.errors import SetupError
from pytest_s1a.plugin.flags import RUN_OPTIONS, at_least, model_names


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("scenario", metavar="SCENARIO", help="a name from `s1a list`")
    for name, declaration in RUN_OPTIONS.items():
        add(f"--{name}", **declaration)
    add("--baseline", metavar="RUN", help="the saved run to gate against, as --benchmark-compare takes it")
    add("--workers", "-n", type=at_least(int, 0), metavar="N", help="play in N processes")
    add_path(parser)


def run(args: argparse.Namespace) -> int:
    models = model_names(args.model)
    _check_gate(args)
    listing = anyio.run(list_benchmarks, args.path)
    done = anyio.run(run_benchmark, listing, args.scenario, models, _pytest_options(args))
    if done.result:
        print_json(done.result)
    if done.error:
        raise SetupError(done.error)
    return 0


def _check_gate(args: argparse.Namespace) -> None:
    try:
        parse_margins(args.compare_fail or (), "--compare-fail")
    except SetupError as problem:
        raise UsageError(str(problem)) from None
    if args.compare_fail and not (args.against or args.baseline):
        raise UsageError("--compare-fail has nothing to compare with. Add --baseline RUN or --against MODEL.")
    if args.strict and args.allow_inconclusive:
        raise UsageError("--strict and --allow-inconclusive exclude each other. Leave one out.")
    if args.strict and not args.compare_fail:
        raise UsageError("--strict has no gate to act on. Add one, such as --compare-fail score:0.05.")


def _pytest_options(args: argparse.Namespace) -> list[str]:
    """Always as one word, --name=value, so that no value can be taken for an option or a path."""
    given = {name: getattr(args, name.replace("-", "_")) for name in RUN_OPTIONS}
    return [
        *(f"--s1a-{name}" for name, value in given.items() if value is True),
        *(f"--s1a-{name}={value}" for name, value in given.items() if not isinstance(value, list | bool | None)),
        *(f"--s1a-set={key}={value}" for key, value in args.set or ()),
        *(f"--s1a-compare-fail={margin}" for margin in args.compare_fail or ()),
        *([f"--benchmark-compare={args.baseline}"] if args.baseline else []),
        *([f"--numprocesses={args.workers}"] if args.workers is not None else []),
    ]
