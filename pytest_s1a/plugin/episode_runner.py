"""Playing one item's episode."""

from __future__ import annotations

import os
import shlex
from collections.abc import Awaitable, Callable
from contextlib import AbstractContextManager, nullcontext, suppress
from dataclasses import replace
from functools import cache, cached_property, partial
from typing import Any, TextIO, cast

import pytest

from pytest_s1a.core.episode import Episode
from pytest_s1a.core.errors import CassetteError, HarnessError, NoCassette, NotApplicable, SetupError
from pytest_s1a.decide.router import Router
from pytest_s1a.http.endpoints import Endpoint
from pytest_s1a.http.transport import TOOL_HTTP
from pytest_s1a.models.client import Models
from pytest_s1a.models.registry import Registry
from pytest_s1a.plugin import verbs
from pytest_s1a.plugin.options import RunOptions
from pytest_s1a.plugin.selection import Planned
from pytest_s1a.plugin.shared import shared_of
from pytest_s1a.recording import runtime
from pytest_s1a.recording.cassettes.random_ids import without_random_ids
from pytest_s1a.recording.cassettes.selector import CassetteSelector, Mode
from pytest_s1a.recording.cassettes.store import is_of_row
from pytest_s1a.recording.cassettes.traffic import Recorder
from pytest_s1a.recording.client import RecordedClient
from pytest_s1a.runners.episode_builder import EpisodeBuilder

_STDERR = 2
_SEED_BITS = 64
_GRACE_SECONDS = 5.0  # past its timeout, for a cancelled episode to unwind


class EpisodeRunner:
    def __init__(self, config: pytest.Config, options: RunOptions, registry: Registry, planned: Planned) -> None:
        self._config, self._options, self._registry, self.planned = config, options, registry, planned
        self.episode: Episode | None = None
        self._is_app = "run_app" in planned.benchmark.verbs

    @cached_property
    def _selector(self) -> CassetteSelector:
        planned, store, mode = self.planned, shared_of(self._config).cassettes, cast("Mode", self._options.http)
        sample = planned.setup.identities[planned.seed] if planned.setup.identities else None
        return CassetteSelector(
            store,
            mode,
            planned.row,
            planned.seed,
            self._command,
            self._normalize,
            planned.wider_variant,
            sample,
            planned.repeat,
            is_first_trial=planned.key.trial == 1,
        )

    @cached_property
    def client(self) -> RecordedClient:
        planned, shared = self.planned, shared_of(self._config)
        models = Models.find(self._registry, planned.model, app_names_model=self._is_app)
        scenario = planned.setup.scenario
        has_endpoint = self._is_app or "run_agent" in planned.benchmark.verbs
        if not has_endpoint and (scenario.roles or scenario.record_http):
            raise SetupError(f"{scenario.name}: roles and record_http work only under run_app and run_agent.")
        models = models.with_roles(scenario.roles) if has_endpoint else models
        models = models if planned.is_named else _unpaid(models)
        if scenario.record_http:
            models = replace(models, endpoints={**models.endpoints, TOOL_HTTP: Endpoint("http://tool.invalid", "")})
        return RecordedClient(
            models,
            seed=planned.seed + ((planned.repeat - 1) << _SEED_BITS),  # so that `random` draws anew in each trial
            selector=self._selector,
            cost_limit=shared.cost_limit,
            run=shared.run,
        )

    @cached_property
    def slot(self) -> Any:
        try:
            self.client.load()  # first, so that a missing key is reported without waiting for openJiuwen's import
        except CassetteError as error:
            self.client.log.fail(error)
        except NoCassette:
            pass  # a live task never has one, and any other meets this again at its first call
        self._router, used = Router(self.client), self.planned.benchmark.verbs
        return _slot_model(self._router) if not used or any(map(verbs.runs_agent, used)) else _LazySlot(self._router)

    def run(self, verb: str, slot: Any, *args: Any, **kwargs: Any) -> Episode:
        if slot is not self.slot:
            raise SetupError(
                f"{self.planned.benchmark.nodeid}: pass the fixture slot_model to {verb}, as its first argument."
            )
        if self.episode is not None:
            raise SetupError(
                f"{self.planned.benchmark.nodeid} plays two episodes. Make it two tests, or parametrize it."
            )
        planned, options = self.planned, self._options
        builder = EpisodeBuilder(
            planned.setup,
            planned.row,
            planned.key.seed,
            self._router,
            trial=planned.key.trial,
            normalize=self._masked,
            frames_wanted=options.frames,
            headed=options.headed,
        )
        clock, runner = builder.clock, verbs.load(verb)
        if verb in verbs.OF_MANY_SAMPLES:
            kwargs["concurrency"] = options.concurrency
        if not self.client.log.faults:
            try:
                with self._terminal(wanted=verb in verbs.OF_MANY_SAMPLES) as builder.terminal:
                    runtime.run(
                        self._play(builder, verb, lambda: runner(builder, *args, **kwargs)),
                        overdue=lambda: clock.left() < -_GRACE_SECONDS,
                    )
            except HarnessError as error:
                builder.fail(error)
        self.episode = builder.finish()
        self._note_cassette(self.episode)
        return self.episode

    def _note_cassette(self, episode: Episode) -> None:
        shared, setup, stem = shared_of(self._config), self.planned.setup, self._selector.stem
        traffic = self.client.connection.opened
        if traffic is None or traffic.file is None or not episode.cassette or not is_of_row(traffic.file.name, stem):
            return
        if setup.data_size:
            shared.use.played(stem, self.planned.seed, setup.data_size, traffic.file.name)
        # Another variant's cassette may stand in for this one's, and a failure leaves calls unplayed.
        if episode.finished and traffic.file.name == self._selector.name and (unused := traffic.unused_calls()):
            shared.use.count_calls(len(unused))
            if self._options.prune:
                traffic.file.remove_calls(unused)
        if not isinstance(traffic, Recorder):
            return
        if self._options.http == "record" and traffic.holds_answers:
            shared.notices.tell(
                "taking up an interrupted recording. To start it over, delete the *.journal files beside the cassettes."
            )
        if "data" in setup.changes and setup.data and not shared.cassettes.is_ignored_by_git(f"{stem}seed-0.json"):
            folder = shared.cassettes.show(stem.rpartition("/")[0])
            shared.notices.tell(
                f"the cassettes in {folder} hold the text of {setup.data.name}, and git will take them. "
                "To keep it out, ignore that folder, or name another with --s1a-cassettes."
            )

    async def _play(self, builder: EpisodeBuilder, verb: str, runner: Callable[[], Awaitable[None]]) -> None:
        logging: AbstractContextManager[None] = nullcontext()
        with suppress(NoCassette):
            await self.client.transport.connect()
            if verbs.runs_agent(verb):
                from pytest_s1a.integrations.openjiuwen import jiuwen, loop

                await loop.warm_up(self.client)
                logging = jiuwen.logging_to(builder.log)
        try:
            with logging:
                await runner()
        except (SetupError, NotApplicable):
            raise
        except Exception as error:
            builder.fail(error)
        await self.client.settle()

    def _terminal(self, *, wanted: bool) -> AbstractContextManager[TextIO | None]:
        """Standard error as it is without pytest's capture, if it is a terminal that this process has to itself."""
        capture = self._config.pluginmanager.get_plugin("capturemanager")
        if not wanted or hasattr(self._config, "workerinput"):
            return nullcontext()
        with capture.global_and_fixture_disabled() if capture else nullcontext():
            return os.fdopen(os.dup(_STDERR), "w", errors="replace") if os.isatty(_STDERR) else nullcontext()

    def _masked(self, body: str) -> str:
        masked = self._config.hook.pytest_s1a_normalize_request(scenario=self.planned.row.scenario, body=body)
        return body if masked is None else str(masked)

    def _normalize(self, body: str) -> str:
        body = self._masked(body)
        return without_random_ids(body) if self._is_app else body

    def _command(self, model: str) -> str:
        """The command that records this test's cassettes of `model`."""
        planned, option = self.planned, self._config.option
        file, _, test = planned.benchmark.nodeid.partition("::")
        words = ["pytest", f"{os.path.relpath(self._options.root / file, self._config.invocation_params.dir)}::{test}"]
        words += [f"--s1a-model={planned.model if model == planned.row.model else model}", "--s1a-http=record"]
        words += [f"--s1a-set={key}={value}" for key, value in option.s1a_set or ()]
        for name in ("data", "episodes", "trials", "seed", "max_steps", "timeout", "cassettes"):
            if (value := getattr(option, f"s1a_{name}")) is not None:
                words.append(f"--s1a-{name.replace('_', '-')}={value}")
        return shlex.join(words)


def _unpaid(models: Models) -> Models:
    """Return the models with none that can be called, for a run that names no model."""
    lacks = f"--model={models.settings.name}, since nothing is paid for without it"
    endpoints = {name: replace(endpoint, lacks=endpoint.lacks or lacks) for name, endpoint in models.endpoints.items()}
    return replace(models, endpoints=endpoints)


def _slot_model(router: Router) -> Any:
    from pytest_s1a.integrations.openjiuwen import jiuwen, slot

    jiuwen.silence()
    return slot.SlotModel(router)


class _LazySlot:
    """The fixture where no agent runs. It becomes a SlotModel, and imports openJiuwen, only if it is used as one."""

    def __init__(self, router: Router) -> None:
        self._model = cache(partial(_slot_model, router))

    def __getattribute__(self, name: str) -> Any:
        return getattr(super().__getattribute__("_model")(), name)  # also `__class__`, which isinstance reads
