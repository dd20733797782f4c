"""From marked tests to episodes: one item per model and seed, and the row that each belongs to."""

from __future__ import annotations

import inspect
from collections import defaultdict
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import pytest

from pytest_s1a.core.episode import RowKey
from pytest_s1a.core.errors import SetupError
from pytest_s1a.core.flags import model_names
from pytest_s1a.core.model_names import DEFAULT_MODELS
from pytest_s1a.core.scenario import Scenario
from pytest_s1a.core.settings import NOT_IN_REQUESTS, Setup, knows, read_project, set_up
from pytest_s1a.core.text import printable, slug
from pytest_s1a.models.registry import Registry, row_name_of
from pytest_s1a.plugin import alias, verbs
from pytest_s1a.plugin.options import RunOptions

_PARAMETER = "_s1a_entry"


@dataclass(eq=False)
class Benchmark:
    """One marked test function."""

    scenario: Scenario
    nodeid: str
    name: str
    verbs: list[str]
    plain: bool
    setup: Setup | None = None
    # Whether it is selected is known only later, and a problem matters only then.
    problem: SetupError | None = None


@dataclass(frozen=True)
class Entry:
    benchmark: Benchmark = field(repr=False)
    model: str  # as it was given


@dataclass(frozen=True)
class Planned:
    """One item's episode."""

    benchmark: Benchmark
    setup: Setup
    model: str
    seed: int
    row: RowKey
    wider_variant: str | None  # without the settings that change no request, if it has any


planned = pytest.StashKey[Planned]()


class Selection:
    def __init__(self, config: pytest.Config, options: RunOptions) -> None:
        self._config, self._options = config, options
        self._setups: dict[tuple[Any, ...], Setup] = {}
        self._collected: list[Benchmark] = []
        self._alias_problem: SetupError | None = None

    @cached_property
    def _project(self) -> dict[str, dict[str, dict[str, Any]]]:
        return read_project(self._options.root)

    def registry(self) -> Registry:
        """Made anew, since each conftest that is found may add models."""
        added = {name: factory for models in self._config.hook.pytest_s1a_models() for name, factory in models.items()}
        return Registry(self._project["models"], added)

    def parametrize(self, metafunc: pytest.Metafunc, mark: pytest.Mark) -> None:
        scenario = _scenario_of(mark)
        if scenario is None:
            pytest.fail(f"{metafunc.definition.nodeid}: write @pytest.mark.s1a(Scenario(...)).", pytrace=False)
        self._config.addinivalue_line("markers", f"{scenario.name}: {printable(scenario.description) or 'a scenario'}")
        definition = metafunc.definition
        name = f"{metafunc.cls.__name__}.{definition.name}" if metafunc.cls else definition.name
        plain = name == f"test_{scenario.name}" or _count_tests(metafunc.module, scenario.name) <= 1
        benchmark = Benchmark(scenario, definition.nodeid, name, verbs.verbs_among(metafunc.fixturenames), plain)
        self._collected.append(benchmark)
        models, seeds = [""], range(1)
        try:
            benchmark.setup = self._set_up(benchmark, definition)
            models, seeds = self._models(), self._seeds(benchmark.setup)
        except SetupError as problem:
            benchmark.problem = problem
        metafunc.fixturenames.extend(wanted for wanted in (_PARAMETER, "seed") if wanted not in metafunc.fixturenames)
        entries = [Entry(benchmark, model) for model in models]
        metafunc.parametrize(
            (_PARAMETER, "seed"),
            [(entry, seed) for entry in entries for seed in seeds],
            ids=[_item_id(entry.model, seed) for entry in entries for seed in seeds],
        )

    def plan(self, items: list[pytest.Item]) -> list[Planned]:
        """Check what was selected, and give each item its episode. Raises SetupError."""
        entries = {item: entry for item in items if (entry := entry_of(item))}
        benchmarks = list(dict.fromkeys(entry.benchmark for entry in entries.values()))
        if not benchmarks:
            return []
        self._check_overrides(benchmarks)
        registry = self.registry()
        names = {model: registry.settings(model).name for model in dict.fromkeys(e.model for e in entries.values())}
        if len({slug(name) for name in names.values()}) < len(names):
            raise SetupError("two of the models have one name. Name them in [tool.s1a.models.NAME].")
        # Tests in two files may each be the only one there.
        for benchmark in benchmarks:
            rivals = sum(other.scenario.name == benchmark.scenario.name for other in self._collected) > 1
            benchmark.plain &= not rivals or benchmark.name == f"test_{benchmark.scenario.name}"

        owners: dict[RowKey, str] = {}
        for item, entry in entries.items():
            item.stash[planned] = episode = _planned(item, entry, names[entry.model])
            if (other := owners.setdefault(episode.row, entry.benchmark.nodeid)) != entry.benchmark.nodeid:
                raise SetupError(f"{other} and {entry.benchmark.nodeid} would share a row. Rename one of them.")
        return [item.stash[planned] for item in entries]

    def outline(self, plan: list[Planned]) -> list[dict[str, Any]]:
        """The plan as the controller gets it."""
        return [{"row": list(row), "seeds": [episode.seed for episode in run]} for row, run in by_row(plan).items()]

    def _models(self) -> list[str]:
        ours, shared = model_names(self._config.option.s1a_model), model_names(self._config.option.s1a_model_alias)
        if ours and alias.is_handed_over(self._config):
            return ours
        try:
            for name in shared:
                self.registry().settings(name)
        except SetupError as problem:  # a conftest that is yet to be found may own the flag
            self._alias_problem, shared = problem, []
        return list(dict.fromkeys([*ours, *shared])) or list(DEFAULT_MODELS)

    def _set_up(self, benchmark: Benchmark, definition: pytest.Item) -> Setup:
        scenario, front = benchmark.scenario, verbs.settings_of(benchmark.verbs)
        given = {key: value for key, value in self._options.overrides.items() if knows(scenario, front, key)}
        overrides = {**self._project["scenarios"].get(scenario.name, {}), **given}
        folder = self._options.root
        source = scenario.data
        if "data" not in overrides and source and not callable(source) and (definition.path.parent / source).exists():
            folder = definition.path.parent
        key = scenario, tuple(benchmark.verbs), folder
        if key not in self._setups:
            self._setups[key] = set_up(scenario, front, overrides, folder)
        return self._setups[key]

    def _seeds(self, setup: Setup) -> range:
        first = self._options.first_seed
        end = first + setup.episodes if setup.data_size is None else min(first + setup.episodes, setup.data_size)
        if end <= first:
            raise SetupError(f"{setup.scenario.name} has seeds 0 to {end - 1} only. Lower --s1a-seed.")
        return range(first, end)

    def _check_overrides(self, benchmarks: list[Benchmark]) -> None:
        scenarios = sorted({benchmark.scenario.name for benchmark in benchmarks})
        if "data" in self._options.overrides and len(scenarios) > 1:
            raise SetupError(f"--s1a-data is for one scenario. Select one with -m: {', '.join(scenarios)}.")
        for benchmark in benchmarks:
            if benchmark.problem is not None:
                raise benchmark.problem
        if self._alias_problem is not None and not alias.is_handed_over(self._config):
            raise self._alias_problem
        for key, value in self._options.overrides.items():
            if not any(knows(b.scenario, verbs.settings_of(b.verbs), key) for b in benchmarks):
                # Its own message lists the settings that there are.
                set_up(benchmarks[0].scenario, verbs.settings_of(benchmarks[0].verbs), {key: value}, self._options.root)


def entry_of(item: pytest.Item) -> Entry | None:
    callspec = getattr(item, "callspec", None)
    return callspec.params.get(_PARAMETER) if callspec else None


def by_row(episodes: list[Planned]) -> dict[RowKey, list[Planned]]:
    rows = defaultdict(list)
    for episode in episodes:
        rows[episode.row].append(episode)
    return rows


def _planned(item: Any, entry: Entry, model_name: str) -> Planned:
    benchmark, seed = entry.benchmark, item.callspec.params["seed"]
    assert benchmark.setup is not None
    ours = _item_id(entry.model, seed).encode("unicode_escape").decode()
    before, _, after = item.callspec.id.partition(ours)
    parameters = "-".join(filter(None, [before.removesuffix("-"), after.removeprefix("-")]))
    head = ["" if benchmark.plain else benchmark.name, parameters]
    changes = {key: f"{key}={value}" for key, value in benchmark.setup.changes.items()}
    variant = ",".join(filter(None, [*head, *changes.values()]))
    wider = ",".join(filter(None, [*head, *(change for key, change in changes.items() if key not in NOT_IN_REQUESTS)]))
    row = RowKey(benchmark.scenario.name, variant, model_name)
    return Planned(benchmark, benchmark.setup, entry.model, seed, row, None if wider == variant else wider)


def _item_id(model: str, seed: int) -> str:
    return f"{row_name_of(model)}-seed{seed}"


def _scenario_of(mark: pytest.Mark) -> Scenario | None:
    given = [*mark.args, *mark.kwargs.values()]
    return given[0] if mark.name == "s1a" and len(given) == 1 and isinstance(given[0], Scenario) else None


def _count_tests(owner: Any, scenario: str, inherited: bool = False) -> int:
    """The scenario's tests in a module or class, selected or not: a row's name mustn't hang on the selection."""
    marks = getattr(owner, "pytestmark", [])
    marks = [getattr(mark, "mark", mark) for mark in (marks if isinstance(marks, list | tuple) else [marks])]
    named = [found.name for mark in marks if (found := _scenario_of(mark))]
    marked = named[0] == scenario if named else inherited
    if inspect.isfunction(owner):
        return int(marked)
    return sum(
        _count_tests(member, scenario, marked)
        for name, member in vars(owner).items()
        if name.lower().startswith("test") and (inspect.isfunction(member) or inspect.isclass(member))
    )
