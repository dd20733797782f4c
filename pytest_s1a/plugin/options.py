"""The command line, and the one typed object that it becomes."""

from __future__ import annotations

import argparse
from pathlib import Path
from typing import Any, NamedTuple

import pytest

from pytest_s1a.core.files import expand_home
from pytest_s1a.plugin.flags import DEFAULT_MAX_COST, RUN_OPTIONS, model_names


class RunOptions(NamedTuple):
    root: Path
    models: tuple[str, ...]
    first_seed: int
    trials: int | None
    overrides: dict[str, Any]  # of the selected scenarios' fields and settings
    http: str
    cassettes: Path
    prune: bool
    results: Path
    keep: int | None
    compact: bool
    json: Path | None
    html: Path | None
    compare_fail: tuple[str, ...]
    against: str | None
    strict: bool
    allow_inconclusive: bool
    dry_run: bool
    max_cost: float
    concurrency: int
    headed: bool
    frames: bool


def add_options(parser: pytest.Parser) -> None:
    add = parser.getgroup("s1a", "decision-model benchmarks (--model is an alias of --s1a-model)").addoption
    for name, declaration in RUN_OPTIONS.items():
        add(f"--s1a-{name}", **declaration)
    add("--s1a-json", metavar="FILE", help="write the run as JSON")
    add("--s1a-dry-run", action="store_true", help="check data and settings, print the plan, and call no model")
    add("--s1a-model-alias", action="append", help=argparse.SUPPRESS)


def given_options(config: pytest.Config) -> list[str]:
    given = (name for name, value in vars(config.option).items() if value is not None and value is not False)
    return [f"--{name.replace('_', '-')}" for name in given if name.startswith("s1a_")]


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
        trials=option.s1a_trials,
        overrides=overrides,
        http=option.s1a_http or "auto",
        cassettes=path(option.s1a_cassettes) or cassettes,
        prune=option.s1a_prune,
        results=results,
        keep=option.s1a_keep,
        compact=option.s1a_compact,
        json=path(option.s1a_json),
        html=path(option.s1a_html),
        compare_fail=tuple(option.s1a_compare_fail or ()),
        against=option.s1a_against,
        strict=option.s1a_strict,
        allow_inconclusive=option.s1a_allow_inconclusive,
        dry_run=option.s1a_dry_run,
        max_cost=DEFAULT_MAX_COST if option.s1a_max_cost is None else option.s1a_max_cost,
        concurrency=option.s1a_concurrency or 1,
        headed=option.s1a_headed,
        frames=option.s1a_frames,
    )
