"""Run one scenario's benchmark under pytest, and print its JSON."""

from __future__ import annotations

import argparse
from typing import Any

from pytest_s1a.cli.arguments import UsageError, add_path, at_least, pair, print_json
from pytest_s1a.errors import SetupError

# Each becomes the plugin's option of the same name: --episodes is --s1a-episodes.
_OPTIONS: dict[str, dict[str, Any]] = {
    "episodes": {"type": at_least(int, 1), "metavar": "N", "help": "play N seeds (default: the scenario's)"},
    "seed": {"type": at_least(int, 0), "metavar": "S", "help": "the first seed (default: 0)"},
    "max-steps": {"type": at_least(int, 1), "metavar": "N", "help": "an episode's budget of acts"},
    "timeout": {"type": at_least(float, 0.001), "metavar": "SECONDS", "help": "an episode's time limit"},
    "data": {"metavar": "PATH", "help": "your own data file"},
    "http": {"choices": ("auto", "replay", "record", "live"), "help": "how cassettes are used (default: auto)"},
    "cassettes": {"metavar": "DIR", "help": "where cassettes are (default: cassettes/)"},
    "results": {"metavar": "DIR", "help": "where job folders go (default: results/)"},
    "html": {"metavar": "FILE", "help": "also write the report"},
    "max-cost": {"type": at_least(float, 0), "metavar": "USD", "help": "stop once live calls cost this (default: 5)"},
    "against": {"metavar": "MODEL", "help": "gate against this model in the same run"},
    "strict": {"action": "store_true", "help": "new and inconclusive rows fail the gate too"},
    "headed": {"action": "store_true", "help": "show the browser"},
    "frames": {"action": "store_true", "help": "keep a picture of every step"},
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("scenario", metavar="SCENARIO", help="a name from `s1a list`")
    add("--model", action="append", default=[], metavar="A,B", help="the models (default: rule,random)")
    add("--set", action="append", default=[], type=pair, metavar="KEY=VALUE", help="a setting; may be repeated")
    for name, declaration in _OPTIONS.items():
        add(f"--{name}", dest=name, **declaration)
    add("--compare-fail", action="append", default=[], metavar="METRIC:MARGIN", help="the gate; may be repeated")
    add("--baseline", metavar="RUN", help="the saved run to gate against, as --benchmark-compare takes it")
    add("--workers", "-n", type=at_least(int, 0), metavar="N", help="play in N processes")
    add_path(parser)


def run(args: argparse.Namespace) -> int:
    import anyio

    from pytest_s1a.cli.benchmarks import list_benchmarks, run_benchmark

    models = [name.strip() for names in args.model for name in names.split(",")]
    _check_gate(args, models)
    listing = anyio.run(list_benchmarks, args.path)
    done = anyio.run(run_benchmark, listing, args.scenario, models, _pytest_options(args))
    if done.result:
        print_json(done.result)
    if done.error:
        raise SetupError(done.error)
    return 0


def _check_gate(args: argparse.Namespace, models: list[str]) -> None:
    from pytest_s1a.results.margins import parse_margins

    try:
        parse_margins(args.compare_fail, "--compare-fail")
    except SetupError as problem:
        raise UsageError(str(problem)) from None
    if args.compare_fail and not (args.against or args.baseline):
        raise UsageError("--compare-fail has nothing to compare with. Add --baseline RUN or --against MODEL.")
    if args.strict and not args.compare_fail:
        raise UsageError("--strict has no gate to act on. Add one, such as --compare-fail score:0.05.")
    if args.against and args.against not in models:
        raise UsageError(f"--against {args.against} isn't among --model. Add it there.")


def _pytest_options(args: argparse.Namespace) -> list[str]:
    """Always as one word, --name=value, so that no value can be taken for an option or a path."""
    values = {name: value for name in _OPTIONS if (value := getattr(args, name)) is not None and value is not False}
    return [
        *(f"--s1a-{name}" if value is True else f"--s1a-{name}={value}" for name, value in values.items()),
        *(f"--s1a-set={key}={value}" for key, value in args.set),
        *(f"--s1a-compare-fail={margin}" for margin in args.compare_fail),
        *([f"--benchmark-compare={args.baseline}"] if args.baseline else []),
        *([f"--numprocesses={args.workers}"] if args.workers is not None else []),
    ]
