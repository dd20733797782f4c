"""From marked tests to episodes: one item per model, seed and trial, and the row that each belongs to."""

from __future__ import annotations

import re
from collections import Counter, defaultdict
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import pytest

from pytest_s1a.core.episode import EpisodeKey, RowKey
from pytest_s1a.core.errors import SetupError
from pytest_s1a.core.identity import id_of, shown_id
from pytest_s1a.core.model_names import DEFAULT_MODELS
from pytest_s1a.core.scenario import Scenario
from pytest_s1a.core.settings import NOT_IN_REQUESTS, Setup, knows, read_project, set_up
from pytest_s1a.core.text import printable, slug, suggest
from pytest_s1a.models.registry import Registry, row_name_of
from pytest_s1a.plugin import alias, verbs
from pytest_s1a.plugin.flags import model_names
from pytest_s1a.plugin.namesakes import TestFiles, scenario_of, tests_in
from pytest_s1a.plugin.options import RunOptions

_PARAMETER = "_s1a_entry"


@dataclass(eq=False)
class Benchmark:
    """One marked test function."""

    scenario: Scenario
    nodeid: str
    name: str
    verbs: list[str]
    plain: bool  # whether its rows leave its name out
    file: Path
    keys: list[EpisodeKey] = field(default_factory=list)  # before -k and the like
    setup: Setup | None = None
    # Whether it is selected is known only later, and a problem matters only then.
    problem: SetupError | None = None


@dataclass(frozen=True, slots=True)
class Entry:
    """What a marked test is parametrized with, beside its seed."""

    benchmark: Benchmark = field(repr=False)
    model: str  # as it was given
    repeat: int
    id: str  # our part of the item's


@dataclass(frozen=True, slots=True)
class Planned:
    """One item's episode."""

    benchmark: Benchmark
    setup: Setup
    model: str
    seed: int
    repeat: int  # which time this seed is played, from 1
    row: RowKey
    wider_variant: str | None  # without the settings that change no request, if it has any
    parameters: dict[str, str]  # the test's own
    is_named: bool  # whether the command line names the model

    @property
    def key(self) -> EpisodeKey:
        return self.setup.key_of(self.seed, self.repeat)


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
        scenario = scenario_of(mark)
        if scenario is None:
            pytest.fail(f"{metafunc.definition.nodeid}: write @pytest.mark.s1a(Scenario(...)).", pytrace=False)
        self._config.addinivalue_line("markers", f"{scenario.name}: {printable(scenario.description) or 'a scenario'}")
        definition = metafunc.definition
        name = f"{metafunc.cls.__name__}.{definition.name}" if metafunc.cls else definition.name
        plain = name == f"test_{scenario.name}" or len(tests_in(metafunc.module, scenario.name)) <= 1
        used = verbs.verbs_among(metafunc.fixturenames)
        benchmark = Benchmark(scenario, definition.nodeid, name, used, plain, definition.path)
        self._collected.append(benchmark)
        models = [""]
        episodes = {(0, 1): "seed0"}
        try:
            setup = benchmark.setup = self._set_up(benchmark, definition)
            models = self._models()
            by_id = not callable(scenario.samples) or "sample" in metafunc.fixturenames
            episodes = _episode_ids(setup, self._seeds(setup), by_id=by_id)
            benchmark.keys = [setup.key_of(*episode) for episode in episodes]
        except SetupError as problem:
            benchmark.problem = problem
        metafunc.fixturenames.extend(wanted for wanted in (_PARAMETER, "seed") if wanted not in metafunc.fixturenames)
        values = [
            (Entry(benchmark, model, repeat, f"{row_name_of(model)}-{episode_id}"), seed)
            for model in models
            for (seed, repeat), episode_id in episodes.items()
        ]
        metafunc.parametrize((_PARAMETER, "seed"), values, ids=[entry.id for entry, _ in values])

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
        self._name(benchmarks, items[0].session)

        owners: dict[RowKey, str] = {}
        is_named = bool(self._named_models())
        for item, entry in entries.items():
            item.stash[planned] = episode = _planned(item, entry, names[entry.model], is_named)
            if (other := owners.setdefault(episode.row, entry.benchmark.nodeid)) != entry.benchmark.nodeid:
                raise SetupError(f"{other} and {entry.benchmark.nodeid} would share a row. Rename one of them.")
        self._check_against(list(owners))
        return [item.stash[planned] for item in entries]

    def outline(self, plan: list[Planned]) -> list[dict[str, Any]]:
        """The plan as the controller gets it."""
        return [
            {
                "row": list(row),
                "episodes": [episode.key.dump() for episode in run],
                "deselected": [key.dump() for key in set(run[0].benchmark.keys) - {episode.key for episode in run}],
                "parameters": run[0].parameters,
            }
            for row, run in by_row(plan).items()
        ]

    def _name(self, benchmarks: list[Benchmark], session: pytest.Session) -> None:
        """Tests in two files may each be the only one there, or have the same name."""
        root, folders = self._options.root, dict[Path, TestFiles]()
        collected = [(other.scenario.name, other.file, other.name) for other in self._collected]
        for benchmark in benchmarks:
            scenario, file, name = benchmark.scenario.name, benchmark.file, benchmark.name
            parts = file.relative_to(root).parts if file.is_relative_to(root) else ()
            folder = root / parts[0] if len(parts) > 1 else file.parent
            files = folders.setdefault(folder, TestFiles(session, folder, recursive=len(parts) > 1))
            usual = f"test_{scenario}"
            mention = "" if benchmark.plain and name != usual else f"def {name.rpartition('.')[2]}("
            tests = files.tests(scenario, beside=file, mention=mention)
            tests |= {(path, test) for of, path, test in collected if of == scenario}
            benchmark.plain &= len(tests) == 1 or name == usual
            if file != min((path for path, test in tests if test == name), key=lambda path: (path.stem != usual, path)):
                benchmark.name, benchmark.plain = benchmark.nodeid, False

    def _check_against(self, rows: list[RowKey]) -> None:
        if not (wanted := self._options.against) or row_name_of(wanted) in map(row_name_of, self._models()):
            return
        from pytest_s1a.analysis.gate import variant_names

        known = {*map(row_name_of, self._models()), *(name for row in rows for name in variant_names(row))}
        if wanted not in known:
            hint = suggest(wanted, known)
            raise SetupError(f"--s1a-against={printable(wanted)} isn't among --model, nor a selected variant. {hint}")

    def _models(self) -> list[str]:
        return self._named_models() or list(DEFAULT_MODELS)

    def _named_models(self) -> list[str]:
        ours, shared = model_names(self._config.option.s1a_model), model_names(self._config.option.s1a_model_alias)
        if ours and alias.is_handed_over(self._config):
            return ours
        try:
            for name in shared:
                self.registry().settings(name)
        except SetupError as problem:  # a conftest that is yet to be found may own the flag
            self._alias_problem, shared = problem, []
        return list(dict.fromkeys([*ours, *shared]))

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
            played = replace(scenario, trials=self._options.trials or scenario.trials)
            self._setups[key] = set_up(played, front, overrides, folder)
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


def _planned(item: Any, entry: Entry, model_name: str, is_named: bool) -> Planned:
    benchmark, seed = entry.benchmark, item.callspec.params["seed"]
    assert benchmark.setup is not None
    ours = entry.id.encode("unicode_escape").decode()
    before, _, after = item.callspec.id.partition(ours)
    parameters = "-".join(filter(None, [before.removesuffix("-"), after.removeprefix("-")]))
    head = ["" if benchmark.plain else benchmark.name, parameters]
    changes = {key: f"{key}={value}" for key, value in benchmark.setup.changes.items()}
    variant = ",".join(filter(None, [*head, *changes.values()]))
    wider = ",".join(filter(None, [*head, *(change for key, change in changes.items() if key not in NOT_IN_REQUESTS)]))
    row = RowKey(benchmark.scenario.name, variant, model_name)
    given = {name: value for name, value in item.callspec.params.items() if name not in (_PARAMETER, "seed")}
    # Any other object may print its address, or the user's data.
    own = {name: str(value) if isinstance(value, int | float) else parameters for name, value in given.items()}
    own |= {name: value for name, value in given.items() if type(value) is str and value in parameters}
    wider_variant = None if wider == variant else wider
    return Planned(benchmark, benchmark.setup, entry.model, seed, entry.repeat, row, wider_variant, own, is_named)


def _episode_ids(setup: Setup, seeds: range, *, by_id: bool) -> dict[tuple[int, int], str]:
    """What each seed and repeat is called in the id of its test, such as "refund-late-trial2" or "seed3"."""
    trials = setup.scenario.trials
    firsts = {seed: setup.key_of(seed, 1).seed for seed in seeds}
    names = {first: f"seed{first}" for first in firsts.values()}
    if by_id and setup.samples:
        names = {first: _selectable(id_of(setup.samples[first])) or name for first, name in names.items()}
    found = {}
    for seed, first in firsts.items():
        for repeat in range(1, trials + 1):
            has_trials = trials > 1 or seed in setup.repeated
            found[seed, repeat] = names[first] + (f"-trial{setup.key_of(seed, repeat).trial}" if has_trials else "")
    # pytest would number equal ids itself, and that number would be taken for a parameter of the test.
    counts = Counter(found.values())
    return {
        (seed, repeat): f"{name}-seed{seed}" if counts[name] > 1 else name for (seed, repeat), name in found.items()
    }


def _selectable(sample_id: str) -> str:
    """The id with only those characters that -k takes in a word."""
    return re.sub(r"[^\w:+./-]+", "_", shown_id(sample_id))
