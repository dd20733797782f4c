"""The options that pytest and `s1a run` share, and how their values are read. Every pytest run imports this."""

from __future__ import annotations

import argparse
import math
from collections.abc import Callable, Iterable
from typing import Any

DEFAULT_MAX_COST = 5.0
MAX_CONCURRENCY = 256  # each takes a socket, and a process may have 1,024 files open


def at_least(kind: type[int] | type[float], least: float) -> Callable[[str], float]:
    def parse(text: str) -> float:
        try:
            if least <= (value := kind(text)) < math.inf:
                return value
        except ValueError:
            pass
        raise argparse.ArgumentTypeError(f"give a {'whole ' if kind is int else ''}number from {least}, not {text!r}")

    return parse


def _concurrency(text: str) -> int:
    if (value := int(at_least(int, 1)(text))) > MAX_CONCURRENCY:
        raise argparse.ArgumentTypeError(f"give a whole number from 1 to {MAX_CONCURRENCY}, not {text!r}")
    return value


def assignment(text: str) -> tuple[str, str]:
    key, equals, value = text.partition("=")
    if not equals or not key.strip():
        raise argparse.ArgumentTypeError(f"write KEY=VALUE, not {text!r}")
    return key.strip(), value


def model_names(values: Iterable[str] | None) -> list[str]:
    """From an option that may be repeated, and may list several."""
    return list(dict.fromkeys(name.strip() for value in values or () for name in value.split(",")))


def _option(help: str, metavar: str | None = None, **more: Any) -> dict[str, Any]:
    return {"help": help, **({"metavar": metavar} if metavar else {}), **more}


# `s1a run` has them by these names, and pytest with the prefix s1a-.
RUN_OPTIONS = {
    "model": _option("the models (default: rule,random)", "A,B", action="append"),
    "episodes": _option("play N seeds (default: the scenario's)", "N", type=at_least(int, 1)),
    "trials": _option("play each sample K times (default: the scenario's)", "K", type=at_least(int, 1)),
    "seed": _option("the first seed (default: 0)", "S", type=at_least(int, 0)),
    "max-steps": _option("override the scenario's budget of acts", "N", type=at_least(int, 1)),
    "timeout": _option("override an episode's time limit", "SECONDS", type=at_least(float, 0.001)),
    "data": _option("your own data file, for the one selected scenario", "PATH"),
    "set": _option("a setting of the selected scenarios", "KEY=VALUE", action="append", type=assignment),
    "http": _option("how cassettes are used (default: auto)", choices=("auto", "replay", "record", "live")),
    "cassettes": _option("where cassettes are (default: cassettes/)", "DIR"),
    "prune": _option("remove the cassettes that no sample of the played rows uses", action="store_true"),
    "results": _option("where job folders go (default: results/)", "DIR"),
    "keep": _option("afterwards, remove the job folders of all but the latest N runs", "N", type=at_least(int, 1)),
    "compact": _option("write one file for each episode, in place of four", action="store_true"),
    "html": _option("write the report as one HTML file", "FILE"),
    "compare-fail": _option("fail if a metric got worse than this", "METRIC:MARGIN", action="append"),
    "against": _option("gate against this model, or this variant, of the same run", "MODEL"),
    "strict": _option("new, missing and inconclusive rows fail the gate too", action="store_true"),
    "allow-inconclusive": _option("a fall beyond the margin that could be chance doesn't fail", action="store_true"),
    "max-cost": _option(
        f"stop once live calls cost this (default: {DEFAULT_MAX_COST:g})", "USD", type=at_least(float, 0)
    ),
    "concurrency": _option(
        "keep up to N hosted calls of evaluate or audit in flight (default: 1)", "N", type=_concurrency
    ),
    "headed": _option("show the browser", action="store_true"),
    "frames": _option("keep a picture of every step", action="store_true"),
}
