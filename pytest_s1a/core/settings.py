"""`[tool.s1a]` in pyproject.toml, and a scenario with its overrides applied."""

from __future__ import annotations

import hashlib
import inspect
import json
import re
import tomllib
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from types import MappingProxyType
from typing import Any

from pytest_s1a.core.episode import EpisodeKey
from pytest_s1a.core.errors import DataError, SetupError
from pytest_s1a.core.files import expand_home
from pytest_s1a.core.identity import id_of, identities, repeats
from pytest_s1a.core.scenario import DEFAULT_EPISODES, OVERRIDABLE, Scenario, Settings
from pytest_s1a.core.text import digest, printable, shown, suggest
from pytest_s1a.core.values import is_json, is_number

# Room for 100,000 tickets twice over. pytest keeps over 3 KB a test, in every worker, and each model has its own.
MAX_EPISODES = 200_000
_SWITCHES = {"on": True, "true": True, "yes": True, "1": True, "off": False, "false": False, "no": False, "0": False}
# An example of each overridable field, which gives the type that its overrides are read as.
_FIELD_TYPES = dict(zip(OVERRIDABLE, ("", "", 0, 0, 0.0, 0, (), ""), strict=True))
_NOT_IN_VARIANT = ("episodes", "description", "data")
_SHARES = ("precision", "margin")
_NOT_IN_EPISODES = ("chromium", *_SHARES)  # of the runners' settings: they change nothing that is played
_OF_READING = ("encoding", "skip_unlabelled")
RESULTS_SETTINGS = ("keep", "compact")
NOT_IN_REQUESTS = ("max_steps", "timeout", "score_range")


def read_project(root: Path) -> dict[str, dict[str, Any]]:
    """The `models`, `scenarios` and `results` tables of the nearest pyproject.toml at or above `root`."""
    tables: dict[str, dict[str, Any]] = {"models": {}, "scenarios": {}, "results": {}}
    path = next((file for folder in (root, *root.parents) if (file := folder / "pyproject.toml").is_file()), None)
    if path is None:
        return tables
    try:
        tool = tomllib.loads(path.read_text(encoding="utf-8-sig")).get("tool", {})
    except (OSError, ValueError, RecursionError) as error:
        raise SetupError(f"{path} can't be read: {printable(str(error), 200)}. Correct it.") from None
    ours = tool.get("s1a", {}) if isinstance(tool, dict) else {}
    if not isinstance(ours, dict):
        raise SetupError(f"{path}: tool.s1a must be a table, such as [tool.s1a.models.NAME].")
    for section, entries in ours.items():
        if section not in tables:
            raise SetupError(f'{path}: unknown key "{printable(section)}" in [tool.s1a]. {suggest(section, tables)}')
        if section == "results":
            _check_results(entries, f"{path}: [tool.s1a.results]")
        elif not isinstance(entries, dict) or not all(isinstance(entry, dict) for entry in entries.values()):
            raise SetupError(f"{path}: write each entry of {section} as a table, [tool.s1a.{section}.NAME].")
        tables[section] = entries
    return tables


def _check_results(table: Any, where: str) -> None:
    if not isinstance(table, dict):
        raise SetupError(f"{where} must be a table, with keep or compact in it.")
    for key, value in table.items():
        if key not in RESULTS_SETTINGS:
            raise SetupError(f'{where}: unknown key "{printable(key)}". {suggest(key, RESULTS_SETTINGS)}')
        if key == "keep" and (type(value) is not int or value < 1):
            raise SetupError(f"{where}: keep is a whole number of runs from 1, not {shown(value)}.")
        if key == "compact" and not isinstance(value, bool):
            raise SetupError(f"{where}: compact is true or false, not {shown(value)}.")


@dataclass(frozen=True)
class Setup:
    """A scenario as this run plays it."""

    scenario: Scenario
    settings: Settings
    rules: str
    episodes: int
    changes: Mapping[str, str]  # what differs from the scenario's defaults, as the variant names it
    data: Path | None = None
    data_sha256: str | None = None
    data_size: int | None = None  # in seeds
    samples: Sequence[Any] = ()  # by seed, where the scenario says what its samples are
    identities: Sequence[str] = ()  # of those
    repeated: Mapping[int, Sequence[int]] = field(default_factory=dict)  # by seed: all the seeds that have its id

    @cached_property
    def sample_count(self) -> int | None:
        """How many samples the whole of the data gives."""
        return self.data_size and self.data_size - sum(seed != same[0] for seed, same in self.repeated.items())

    def key_of(self, seed: int, repeat: int) -> EpisodeKey:
        """The episode that plays `seed` for the `repeat`-th time. Seeds with one id are trials of the first of them."""
        same = self.repeated.get(seed, [seed])
        return EpisodeKey(same[0], (repeat - 1) * len(same) + same.index(seed) + 1)


def knows(scenario: Scenario, runner_settings: Settings, key: str) -> bool:
    return _locate(key, {**_FIELD_TYPES, **runner_settings, **scenario.settings}) is not None


def set_up(scenario: Scenario, runner_settings: Settings, overrides: Mapping[str, Any], folder: Path) -> Setup:
    """Apply `overrides`, which are typed or text. A relative data path is taken from `folder`."""
    defaults = {**runner_settings, **scenario.settings}
    values = _read_overrides(scenario.name, {**_FIELD_TYPES, **defaults}, overrides)
    settings = MappingProxyType({key: values.get(key, default) for key, default in defaults.items()})
    for key in _SHARES:
        if key in runner_settings and not (is_number(settings[key]) and 0 <= settings[key] <= 1):
            raise SetupError(
                f"{scenario.name}: the setting {key} must be a share from 0 to 1, not {shown(settings[key])}."
            )
    try:
        played = replace(scenario, **{key: values[key] for key in OVERRIDABLE if key in values})
    except ValueError as error:
        raise SetupError(str(error)) from None

    before = {**{key: getattr(scenario, key) for key in OVERRIDABLE}, **defaults}
    unnamed = {*_NOT_IN_VARIANT, *(key for key in _NOT_IN_EPISODES if key not in scenario.settings)}
    if scenario.samples or "protocol" in runner_settings:  # its samples are known by their content
        unnamed |= {*_OF_READING}
    changes = {
        key: _name(value) for key, value in sorted(values.items()) if key not in unnamed and value != before[key]
    }
    source = played.data(settings) if callable(played.data) else played.data
    data = folder / expand_home(source) if source else None
    # A folder that a function finds, such as an official download, isn't the data that the scenario ships with.
    if data is not None and ("data" in values or (callable(played.data) and data.is_dir())):
        changes = {"data": data.name, **changes}
    fingerprint = None if data is None else _fingerprint(data)
    samples, named = _samples(scenario, data, settings)
    ids = list(map(id_of, samples))
    if isinstance(scenario.samples, Sequence):
        fingerprint = digest(json.dumps([fingerprint, named]))
        # A function leaves out the labels, so only in a list are two equal values known to be one sample.
        ids = [given or json.dumps(sample, sort_keys=True) for given, sample in zip(ids, samples, strict=True)]
    size = len(named) or _count(scenario, data, settings)
    plays_all = named and played.episodes is DEFAULT_EPISODES
    episodes = (size or 0) if plays_all or callable(played.episodes) else played.episodes
    if episodes * scenario.trials > MAX_EPISODES:
        raise SetupError(
            f"{scenario.name}: {episodes * scenario.trials:,} episodes are more than the limit of {MAX_EPISODES:,} "
            "a run. Play a part with --s1a-episodes, and the next with --s1a-seed."
        )
    rules = played.rules(settings) if callable(played.rules) else played.rules
    return Setup(played, settings, rules, episodes, changes, data, fingerprint, size, samples, named, repeats(ids))


def _locate(key: str, examples: Settings) -> tuple[str, str | None] | None:
    """The setting that `key` names, whichever of - and _ it has, and the entry if it is `table.entry`."""
    head, dot, entry = key.partition(".")
    for name, example in examples.items():
        if name.replace("-", "_") == head.replace("-", "_") and (not dot or isinstance(example, dict)):
            return name, entry if dot else None
    return None


def _read_overrides(scenario: str, examples: Settings, overrides: Mapping[str, Any]) -> dict[str, Any]:
    values: dict[str, Any] = {}
    for key, given in overrides.items():
        place = _locate(key, examples)
        if place is None:
            raise SetupError(f'{scenario} has no setting "{printable(key, 60)}". {suggest(key, examples)}')
        name, entry = place
        if entry is not None:
            table: Any = values.get(name, examples[name])
            values[name] = {**table, entry: _convert(scenario, key, given, "")}
        else:
            values[name] = _convert(scenario, name, given, examples[name])
    return values


def _convert(scenario: str, key: str, given: Any, example: Any) -> Any:
    value = given
    try:
        if isinstance(example, bool):
            wanted = "on or off"
            return _SWITCHES[str(given).strip().lower()]
        if isinstance(example, int):
            wanted = "a whole number"
            return int(str(given))
        if isinstance(example, float):
            wanted = "a number"
            if is_number(value := float(str(given))):
                return value
        elif isinstance(example, tuple):
            wanted = "two numbers, such as -1,1"
            low, high = given.strip("[]() ").split(",") if isinstance(given, str) else given
            return float(low), float(high)
        elif isinstance(example, dict):
            wanted = f"a table (or give its entries one by one, as {key}.NAME=TEXT)"
            if isinstance(value := json.loads(given) if isinstance(given, str) else given, dict) and is_json(value):
                return value
        else:
            wanted = "text"
            if isinstance(given, str):
                return given
    except (KeyError, ValueError, TypeError, OverflowError, RecursionError):
        pass
    raise SetupError(f"{scenario}: the setting {printable(key)} must be {wanted}, not {printable(repr(given), 60)}.")


def _name(value: Any) -> str:
    """A short form of a value for the variant. A long text, or a path, stands there as its digest."""
    if isinstance(value, bool):
        return "on" if value else "off"
    if is_number(value):
        return f"{value:.12g}"
    if isinstance(value, str) and re.fullmatch(r"[\w.+-]{1,24}", value):
        return value
    return digest(json.dumps(value))[:8]


def _of_data(function: Callable[..., Any], data: Path | None, settings: Settings) -> Any:
    takes_settings = sum(p.default is p.empty for p in inspect.signature(function).parameters.values()) > 1
    return function(data, settings) if takes_settings else function(data)


def _samples(scenario: Scenario, data: Path | None, settings: Settings) -> tuple[list[Any], list[str]]:
    """The samples, and the identity of each."""
    if scenario.samples is None:
        return [], []
    given = _of_data(scenario.samples, data, settings) if callable(scenario.samples) else scenario.samples
    try:
        samples = list(given)
        named = identities(samples)
    except (TypeError, ValueError, RecursionError) as error:
        raise SetupError(
            f"{scenario.name}: samples must give a list of JSON values, one a seed: {error}. "
            "Use dicts, lists, text and numbers."
        ) from None
    if not named:
        raise DataError(f"{data or scenario.name} gives no samples. Give {scenario.name} data with at least one.")
    return samples, named


def _count(scenario: Scenario, data: Path | None, settings: Settings) -> int | None:
    count = scenario.episodes
    if not callable(count):
        return None
    size = _of_data(count, data, settings)
    if not isinstance(size, int) or size < 1:
        raise DataError(
            f"{data or scenario.name} gives {size!r} episodes. Give {scenario.name} data with at least one."
        )
    return size


def _fingerprint(path: Path) -> str:
    try:
        if not path.is_dir():
            if path.exists() and not path.is_file():
                raise DataError(f"{printable(str(path))} is a pipe or a device. Save the data to a file.")
            with path.open("rb") as file:
                return hashlib.file_digest(file, "sha256").hexdigest()
        files = sorted((file.relative_to(path).as_posix(), file) for file in path.rglob("*") if file.is_file())
        return digest(json.dumps([(name, _fingerprint(file)) for name, file in files]))
    except (OSError, ValueError) as error:
        cause = getattr(error, "strerror", None) or error
        raise DataError(f"{printable(str(path))} can't be read: {cause}. Check the path of the data file.") from None
