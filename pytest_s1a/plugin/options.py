"""The command line, and the one typed object that it becomes."""

from __future__ import annotations

import argparse
import math
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import pytest

from pytest_s1a.files import expand_home

DEFAULT_MAX_COST = 5.0


class RunOptions(NamedTuple):
    root: Path
    models: tuple[str, ...]
    first_seed: int
    overrides: dict[str, Any]  # of the selected scenarios' fields and settings
    http: str
    cassettes: Path
    results: Path
    json: Path | None
    html: Path | None
    compare_fail: tuple[str, ...]
    against: str | None
    strict: bool
    dry_run: bool
    max_cost: float
    headed: bool
    frames: bool


def add_options(parser: pytest.Parser) -> None:
    add = parser.getgroup("s1a", "decision-model benchmarks").addoption
    add("--s1a-model", action="append", metavar="A,B", help="the models (default: rule,random); --model is an alias")
    add("--s1a-model-alias", action="append", help=argparse.SUPPRESS)
    add("--s1a-episodes", type=_at_least(int, 1), metavar="N", help="play N seeds (default: the scenario's)")
    add("--s1a-seed", type=_at_least(int, 0), metavar="S", help="the first seed (default: 0)")
    add("--s1a-max-steps", type=_at_least(int, 1), metavar="N", help="override the scenario's budget of acts")
    add("--s1a-timeout", type=_at_least(float, 0.001), metavar="SECONDS", help="override an episode's time limit")
    add("--s1a-data", metavar="PATH", help="your own data file, for the one selected scenario")
    add("--s1a-set", action="append", type=_assignment, metavar="KEY=VALUE", help="a setting of the selected scenarios")
    add("--s1a-http", choices=("auto", "replay", "record", "live"), help="how cassettes are used (default: auto)")
    add("--s1a-cassettes", metavar="DIR", help="where cassettes are (default: cassettes/)")
    add("--s1a-results", metavar="DIR", help="where job folders go (default: results/)")
    add("--s1a-json", metavar="FILE", help="write the run as JSON")
    add("--s1a-html", metavar="FILE", help="write the report as one HTML file")
    add("--s1a-compare-fail", action="append", metavar="METRIC:MARGIN", help="fail if a metric got worse than this")
    add("--s1a-against", metavar="MODEL", help="gate against this model in the same run")
    add("--s1a-strict", action="store_true", help="new, missing and inconclusive rows fail the gate too")
    add("--s1a-dry-run", action="store_true", help="check data and settings, print the plan, and call no model")
    add("--s1a-max-cost", type=_at_least(float, 0), metavar="USD", help="stop once live calls cost this (default: 5)")
    add("--s1a-headed", action="store_true", help="show the browser")
    add("--s1a-frames", action="store_true", help="keep a picture of every step")


def given_options(config: pytest.Config) -> list[str]:
    given = (name for name, value in vars(config.option).items() if value is not None and value is not False)
    return [f"--{name.replace('_', '-')}" for name in given if name.startswith("s1a_")]


def model_names(values: list[str] | None) -> list[str]:
    return list(dict.fromkeys(name.strip() for value in values or () for name in value.split(",")))


def run_options(config: pytest.Config) -> RunOptions:
    option, here = config.option, config.invocation_params.dir

    def path(value: str | None) -> Path | None:
        return None if value is None else here / expand_home(value)

    overrides: dict[str, Any] = dict(option.s1a_set or ())
    flags = {"episodes": option.s1a_episodes, "max_steps": option.s1a_max_steps, "timeout": option.s1a_timeout}
    overrides |= {key: value for key, value in {**flags, "data": option.s1a_data}.items() if value is not None}
    if "data" in overrides:
        overrides["data"] = str(path(overrides["data"]))
    results = path(option.s1a_results) or config.rootpath / "results"
    # A cassette holds the text of its requests, and the user's data shouldn't be committed by accident.
    cassettes = results / "cassettes" if "data" in overrides else config.rootpath / "cassettes"
    return RunOptions(
        root=config.rootpath,
        models=tuple(model_names([*(option.s1a_model or ()), *(option.s1a_model_alias or ())])),
        first_seed=option.s1a_seed or 0,
        overrides=overrides,
        http=option.s1a_http or "auto",
        cassettes=path(option.s1a_cassettes) or cassettes,
        results=results,
        json=path(option.s1a_json),
        html=path(option.s1a_html),
        compare_fail=tuple(option.s1a_compare_fail or ()),
        against=option.s1a_against,
        strict=option.s1a_strict,
        dry_run=option.s1a_dry_run,
        max_cost=DEFAULT_MAX_COST if option.s1a_max_cost is None else option.s1a_max_cost,
        headed=option.s1a_headed,
        frames=option.s1a_frames,
    )


def _at_least(kind: type[int] | type[float], least: float) -> Callable[[str], float]:
    def parse(text: str) -> float:
        try:
            if least <= (value := kind(text)) < math.inf:
                return value
        except ValueError:
            pass
        raise argparse.ArgumentTypeError(f"give a {'whole ' if kind is int else ''}number from {least}, not {text!r}")

    return parse


def _assignment(text: str) -> tuple[str, str]:
    key, equals, value = text.partition("=")
    if not equals or not key.strip():
        raise argparse.ArgumentTypeError(f"write KEY=VALUE, not {text!r}")
    return key.strip(), value
