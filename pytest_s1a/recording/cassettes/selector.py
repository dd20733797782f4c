"""Which traffic an episode gets: the four modes and the stand-in rule."""

from __future__ import annotations

import contextlib
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Literal, NoReturn

from pytest_s1a.core.episode import Call, RowKey
from pytest_s1a.core.errors import NoCassette, NotApplicable, SetupError
from pytest_s1a.core.text import digest, printable, slug
from pytest_s1a.http.endpoints import Endpoint, HostedModel, is_loopback, is_same_model, live_models
from pytest_s1a.http.transport import role_of
from pytest_s1a.recording.cassettes.cassette import Interaction
from pytest_s1a.recording.cassettes.seeded import SeedNamed
from pytest_s1a.recording.cassettes.store import CassetteStore
from pytest_s1a.recording.cassettes.traffic import CassetteFile, Passthrough, Recorder, Replayer
from pytest_s1a.recording.timeouts import cause_of_timeout
from pytest_s1a.wires.wire import Wire

Mode = Literal["auto", "replay", "record", "live"]

_NAME_LENGTH = 16


@dataclass(frozen=True)
class CassetteSelector:
    """The cassettes of one episode."""

    store: CassetteStore
    mode: Mode
    row: RowKey
    seed: int
    command: Callable[[str], str]  # the command that records this row with the model of that name
    normalize: Callable[[str], str] = field(default=lambda request: request)
    # The variant without the settings that change no request. Its cassettes serve when this one can't be recorded.
    wider_variant: str | None = None
    sample: str | None = None  # its identity, which then names the cassette in the seed's place
    repeat: int = 1  # which time the seed is played
    is_first_trial: bool = True  # another mustn't take a cassette that is named by seed, and so repeat the first

    def open(
        self,
        endpoints: Mapping[str, Endpoint],
        needed: tuple[str, ...],
        stand_in: str | None,
        subject: str | None = None,
    ) -> Passthrough:
        """Open the episode's traffic. It can't start without the `needed` endpoints, of which the model's is first.

        `subject` is that of the first request, once that is known.
        """

        def checked(replay: Replayer, against: Mapping[str, Endpoint]) -> Passthrough:
            if subject is None and self.sample and re.search(r"seed-\d+\.json$", replay.file.name):
                return SeedNamed(replay, partial(self.open, endpoints, needed, stand_in))
            used = {call.target for call in replay.cassette.interactions}
            if against and can_record and _failed(replay) and used <= models.keys():
                return Recorder(models, file, _answered(replay, models))
            return _checked(replay, against, needed)

        models = live_models(endpoints)
        lacks = next((endpoints[target].lacks for target in needed if target not in models), None)
        file = self._file(self.row.model, self.row.variant)
        if self.mode in ("live", "record"):
            if lacks:
                raise SetupError(f'--s1a-http={self.mode} calls "{self.row.model}". Set {lacks}.')
            recording = models and self.mode == "record"
            return Recorder(models, file, keeps_journal=True) if recording else Passthrough(models)

        can_record = self.mode == "auto" and not lacks
        replay = self._replay(self.row.model, subject, widely=not can_record)
        if replay is not None:
            return checked(replay, endpoints)
        if can_record:
            return Recorder(models, file) if models else Passthrough({})
        if not needed:
            return _NothingRecorded(models, self._missing(file, lacks))
        # One real cassette in the scenario rules the stand-in out, so that no row mixes the two.
        has_no_key = needed[0] not in models and not endpoints[needed[0]].keys
        if stand_in and has_no_key and not self.store.has_cassettes(self._folder(self.row.model)):
            replay = self._replay(stand_in, subject, widely=True)
            if replay is not None:
                return checked(replay, {})
            if not self.store.has_cassettes(self._folder(stand_in)):
                raise NotApplicable(
                    f'"{self.row.model}" has no key, and its stand-in has no recording of {self.row.scenario}. '
                    f"Set {lacks}."
                )
            raise self._missing(file, lacks, " Its stand-in was recorded with other seeds, settings or data.")
        raise self._missing(file, lacks)

    def growing(self, traffic: Passthrough, endpoints: Mapping[str, Endpoint], *, holds_some: bool) -> Passthrough:
        """Return the traffic for an episode of many samples, which asks and adds the new ones if that is allowed.

        If it holds none of them, it is the prompt that has changed, and the replay says so.
        """
        own = self._file(self.row.model, self.row.variant)
        replay = traffic if isinstance(traffic, Replayer) else self._load(own, self.row.model)
        if replay is None or self.mode == "record":
            return traffic
        if not holds_some:
            return replay if isinstance(traffic, Recorder) and traffic.earlier else traffic
        replay.lacks_only_new_samples = True
        models = live_models(endpoints)
        used = {call.target for call in replay.cassette.interactions}
        same = all(target in models and _same_server(models[target], replay.models[target]) for target in used)
        same = same and all(models[target].asked == replay.models[target].asked for target in used)
        if self.mode != "auto" or replay.file.name != own.name or not same:
            return traffic
        recorder = Recorder(models, own, _answered(replay, models) if _failed(replay) else replay.cassette.interactions)
        recorder.grows = replay
        return recorder

    @property
    def stem(self) -> str:
        """What the names of this row's cassettes start with."""
        return self._stem(self.row.model, self.row.variant)

    @property
    def name(self) -> str:
        return self._file(self.row.model, self.row.variant).name

    def _folder(self, model: str) -> str:
        return f"{slug(self.row.scenario)}/{slug(model)}"

    def _stem(self, model: str, variant: str) -> str:
        return f"{self._folder(model)}/{f'{slug(variant)}-' if variant else ''}"

    def _file(self, model: str, variant: str) -> CassetteFile:
        own = f"seed-{self.seed}" if self.sample is None else f"sample-{digest(self.sample)[:_NAME_LENGTH]}"
        trial = f"-trial{self.repeat}" if self.repeat > 1 else ""
        return CassetteFile(self.store, f"{self._stem(model, variant)}{own}{trial}.json", self.normalize)

    def _replay(self, model: str, subject: str | None, *, widely: bool) -> Replayer | None:
        variants = [self.row.variant, *([self.wider_variant] if widely and self.wider_variant is not None else [])]
        for variant in variants:
            file = self._file(model, variant)
            if (replay := self._load(file, model)) is not None:
                return replay
            stem = self._stem(model, variant)
            if self.sample and self.is_first_trial and (name := self.store.find_seeded(stem, self.seed, subject)):
                return self._load(replace(file, name=name), model)
        return None

    def _load(self, file: CassetteFile, model: str) -> Replayer | None:
        with contextlib.suppress(MemoryError):  # the error below mustn't keep what was read alive
            if (content := self.store.read(file.name)) is None:
                return None
            return Replayer(file, content, self.command(model), None if model == self.row.model else model)
        raise SetupError(
            f"there isn't enough memory to read {self.store.show(file.name)}. Free some, or use fewer workers."
        )

    def _missing(self, file: CassetteFile, lacks: str | None, remark: str = "") -> SetupError:
        path = self.store.show(file.name)
        model = self.row.model
        if self.mode == "replay":
            command = self.command(model).replace("--s1a-http=record", "--s1a-http=auto")
            return NoCassette(f"no cassette at {path}, and --s1a-http=replay calls no model. Record it with: {command}")
        # With others there, this is a replay with a gap. With none, every episode would fail for want of the key.
        error = NoCassette if self.store.has_cassettes(self._folder(model)) else SetupError
        return error(f'"{model}" has no key and no cassette at {path}.{remark} Set {lacks}.')


def _checked(replay: Replayer, endpoints: Mapping[str, Endpoint], needed: tuple[str, ...]) -> Replayer:
    for target in needed:
        if role_of(target) not in map(role_of, replay.models):  # an app needs only the provider that it speaks to
            raise replay.error(f"was recorded without a {target} model. Record it again")
    # A chat model that stood by unused has no bearing on the recording.
    for target in {call.target for call in replay.cassette.interactions}:
        endpoint = endpoints.get(target)
        asked = replay.models[target].asked
        if endpoint is not None and endpoint.pinned and not is_same_model(endpoint, replay.models[target]):
            change = f"{printable(asked, 80)}, and the settings ask for {printable(endpoint.model, 80)}"
            raise replay.error(f"is stale: it was recorded from {change}. Record it again")
    return replay


class _NothingRecorded(Passthrough):
    """A model in this process under --s1a-http=replay, which is fine until it turns to the chat model."""

    def __init__(self, models: Mapping[str, HostedModel], error: SetupError) -> None:
        super().__init__(models)
        self._error = error

    def begin(self, target: str, request: str, wire: Wire | None) -> NoReturn:
        raise self._error


def _failed(replay: Replayer) -> bool:
    """Tell whether to record it again: it ended in an error, got no answer, or ran out of time on a failure."""
    cassette = replay.cassette
    if cassette.status == "timeout" and cassette.timeout:
        calls = [
            Call(role_of(c.target), "", "replay", c.response.seconds, c.response.seconds, error=_error_of(c))
            for c in cassette.interactions
        ]
        if cause_of_timeout(cassette.timeout, calls) or any(
            c.response.status >= 400 for c in cassette.interactions[-1:]
        ):
            return True
    return cassette.status == "error" or not any(call.answered for call in cassette.interactions)


def _error_of(call: Interaction) -> str | None:
    return None if call.answered else call.response.complaint()


def _answered(replay: Replayer, models: Mapping[str, HostedModel]) -> list[Interaction]:
    calls = (call for call in replay.cassette.interactions if call.answered)
    kept = (call for call in calls if _same_server(replay.models[call.target], models[call.target]))
    return [replace(call, response=replace(call.response, pause=0.0)) for call in kept]


def _same_server(one: HostedModel, other: HostedModel) -> bool:
    """Compare two origins. A server on this machine may get another port on every start."""
    return one.origin == other.origin or (is_loopback(one.origin) and is_loopback(other.origin))
