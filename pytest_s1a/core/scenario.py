"""What a benchmark's author writes: a Scenario, and an environment that returns Views."""

from __future__ import annotations

import os
import re
from collections.abc import Awaitable, Callable, Iterable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from numbers import Integral
from typing import Any, Literal, Protocol

from pytest_s1a.core.text import shown
from pytest_s1a.core.values import is_number

Settings = Mapping[str, Any]
Direction = Literal["higher", "lower"]

# A scenario's name becomes a marker, and these already mean something to pytest, its plugins or `-m`.
_RESERVED = frozenset(
    {"skip", "skipif", "xfail", "parametrize", "usefixtures", "filterwarnings", "tryfirst", "trylast"}
    | {"s1a", "benchmark", "timeout", "asyncio", "anyio", "vcr", "xdist_group", "and", "or", "not"}
)
OVERRIDABLE = ("rules", "description", "episodes", "max_steps", "timeout", "stall_after", "score_range", "data")


class _Unstated(int):
    """A number that the author didn't give."""


DEFAULT_EPISODES = _Unstated(10)


def _is_count(value: object, least: int) -> bool:
    return isinstance(value, Integral) and not isinstance(value, bool) and int(value) >= least


def _is_name(value: object) -> bool:
    return isinstance(value, str) and bool(value.strip()) and value.isprintable()


@dataclass(frozen=True, eq=False)
class Scenario:
    """A task, its budget and its reference policy.

    `settings` declares the scenario's own settings with their defaults, and `directions` says which way each of its
    metrics is better. `rules` and `data` may be functions of the settings. `episodes` may be a function of the data
    file, or of the file and the settings; it then gives the size of the data, and no seed lies beyond it.

    `samples` is a list of JSON values, one for each seed, or such a function that returns one. Cassettes and
    comparisons then follow a sample wherever it moves. Each is played `trials` times, and those with one "id" are
    trials too.

    `roles` are the models that aren't under test: a request that names a role goes to its model. A name with None is
    under test on purpose. `record_http` keeps an app's other HTTP traffic in its cassettes.
    """

    name: str
    _: KW_ONLY
    rules: str | Callable[[Settings], str] = ""
    description: str = ""
    episodes: int | Callable[..., int] = DEFAULT_EPISODES
    max_steps: int = 50
    timeout: float = 300.0
    stall_after: int = 0
    score_range: tuple[float, float] | None = None
    data: str | os.PathLike[str] | Callable[[Settings], str | os.PathLike[str] | None] | None = None
    rule: Callable[..., Any] | None = None
    settings: Settings = field(default_factory=dict)
    directions: Mapping[str, Direction] = field(default_factory=dict)
    samples: Sequence[Any] | Callable[..., Iterable[Any]] | None = None
    trials: int = 1
    roles: Mapping[str, str | None] = field(default_factory=dict)
    record_http: bool = False

    def __post_init__(self) -> None:
        if not isinstance(self.name, str) or not re.fullmatch(r"[A-Za-z][A-Za-z0-9_]{0,63}", self.name):
            raise ValueError(
                f"Scenario name {self.name!r} can't be a marker: start with a letter, and use at most 64 letters, "
                "digits and underscores."
            )
        if self.name in _RESERVED:
            raise ValueError(f"Scenario name {self.name!r} already means something to pytest. Choose another.")
        ends = self.score_range
        checks = {
            "rules": (isinstance(self.rules, str) or callable(self.rules), "text, or a function of the settings"),
            "description": (isinstance(self.description, str), "text"),
            "episodes": (_is_count(self.episodes, 1) or callable(self.episodes), "a whole number from 1"),
            "max_steps": (_is_count(self.max_steps, 1), "a whole number from 1"),
            "timeout": (is_number(self.timeout) and self.timeout > 0, "a number of seconds above 0"),
            "stall_after": (_is_count(self.stall_after, 0), "a whole number from 0"),
            "score_range": (
                ends is None
                or (
                    isinstance(ends, tuple | list)
                    and len(ends) == 2
                    and all(map(is_number, ends))
                    and ends[0] < ends[1]
                ),
                "two numbers, the lowest score and then the highest",
            ),
            "data": (self.data is None or isinstance(self.data, str | os.PathLike) or callable(self.data), "a path"),
            "samples": (
                isinstance(self.samples, list | tuple | None) or callable(self.samples),
                "a list of JSON values, or a function of the data file",
            ),
            "trials": (_is_count(self.trials, 1), "a whole number from 1"),
            "roles": (
                isinstance(self.roles, Mapping)
                and all(_is_name(name) and (model is None or _is_name(model)) for name, model in self.roles.items()),
                "a dict from each role's name to a model's id",
            ),
            "record_http": (isinstance(self.record_http, bool), "True or False"),
            "rule": (self.rule is None or callable(self.rule), "a function"),
            "settings": (
                isinstance(self.settings, Mapping)
                and all(
                    isinstance(key, str) and key not in OVERRIDABLE and isinstance(value, str | int | float | dict)
                    for key, value in self.settings.items()
                ),
                "a dict from new names to their defaults (text, a number, True/False or a dict)",
            ),
            "directions": (
                isinstance(self.directions, Mapping)
                and all(way in ("higher", "lower") for way in self.directions.values()),
                'a dict from metrics to "higher" or "lower"',
            ),
        }
        for name, (holds, wanted) in checks.items():
            if not holds:
                raise ValueError(f"Scenario {self.name!r}: {name} must be {wanted}, not {shown(getattr(self, name))}.")


@dataclass(frozen=True)
class View:
    """One moment of an episode. A model sees `state` and `options` alone; no options means that it is over."""

    state: Any
    options: Mapping[str, str | None]
    score: float
    _: KW_ONLY
    progress: Any = None
    expected: str | None = None
    metrics: Mapping[str, float | None] = field(default_factory=dict)

    def __post_init__(self) -> None:
        if not isinstance(self.options, Mapping) or not all(
            isinstance(key, str) and key and isinstance(text, str | None) for key, text in self.options.items()
        ):
            raise ValueError(f"View.options must be a dict from keys to descriptions, both text, not {self.options!r}.")
        if not (is_number(self.score) or isinstance(self.score, bool)):
            raise ValueError(f"View.score must be a finite number within ±1e50, not {self.score!r}.")
        if self.options and self.expected is not None and self.expected not in self.options:
            raise ValueError(f"View.expected is {self.expected!r}, which isn't among the options {list(self.options)}.")
        for name, value in self.metrics.items():
            if not isinstance(name, str) or not (value is None or is_number(value) or isinstance(value, bool)):
                raise ValueError(
                    f"View.metrics[{name!r}] must be a finite number within ±1e50, or None, not {value!r}."
                )


class Environment(Protocol):
    """Either method may be async.

    Three members are optional: `picture()` returns PNG bytes or SVG text for `--s1a-frames`, `note` is a caveat that
    stands beside the scores, and `live = True` says that the episode can't be repeated, and keeps no cassette.
    """

    def observe(self) -> View | Awaitable[View]: ...

    def act(self, key: str, /) -> object: ...


def turn_budget(scenario: Scenario) -> int:
    """The most model turns in an episode: enough to look before every act, and a few to spare."""
    return 2 * scenario.max_steps + 4
