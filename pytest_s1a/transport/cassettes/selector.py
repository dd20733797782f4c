"""Which traffic an episode gets: the four modes and the stand-in rule."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Literal

from pytest_s1a.core.episode import Role, RowKey
from pytest_s1a.core.errors import NoCassette, NotApplicable, SetupError
from pytest_s1a.core.text import printable, slug
from pytest_s1a.transport.cassettes.cassette import RecordedModel
from pytest_s1a.transport.cassettes.store import CassetteStore
from pytest_s1a.transport.cassettes.traffic import CassetteFile, Passthrough, Recorder, Replayer
from pytest_s1a.transport.endpoints import Endpoint, same_model

Mode = Literal["auto", "replay", "record", "live"]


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

    def open(self, endpoints: Mapping[Role, Endpoint], needed: tuple[Role, ...], stand_in: str | None) -> Passthrough:
        """`needed` are the roles without which the episode can't start."""
        models = live_models(endpoints)
        lacks = next((endpoints[role].lacks for role in needed if role not in models), None)
        file = self._file(self.row.model, self.row.variant)
        if self.mode in ("live", "record"):
            if lacks:
                raise SetupError(f'--s1a-http={self.mode} calls "{self.row.model}". Set {lacks}.')
            return Recorder(models, file) if models and self.mode == "record" else Passthrough(models)

        can_record = self.mode == "auto" and not lacks
        replay = self._replay(self.row.model, widely=not can_record)
        if replay is not None:
            calls = replay.cassette.interactions
            failed = replay.cassette.status == "error" or not any(call.answered for call in calls)
            if can_record and failed and all(call.role in models for call in calls):
                return Recorder(models, file, replay.cassette)
            return _checked(replay, endpoints, needed)
        if can_record:
            return Recorder(models, file) if models else Passthrough({})
        if not needed:
            return _NothingRecorded(models, self._missing(file, lacks))
        # One real cassette in the scenario rules the stand-in out, so that no row mixes the two.
        if (
            stand_in
            and needed == ("decision",)
            and lacks
            and not self.store.has_cassettes(self._folder(self.row.model))
        ):
            replay = self._replay(stand_in, widely=True)
            if replay is not None:
                return _checked(replay, {}, needed)
            if not self.store.has_cassettes(self._folder(stand_in)):
                raise NotApplicable(
                    f'"{self.row.model}" has no key, and its stand-in has no recording of {self.row.scenario}. '
                    f"Set {lacks}."
                )
            raise self._missing(file, lacks, " Its stand-in was recorded with other seeds, settings or data.")
        raise self._missing(file, lacks)

    def _folder(self, model: str) -> str:
        return f"{slug(self.row.scenario)}/{slug(model)}"

    def _file(self, model: str, variant: str) -> CassetteFile:
        prefix = f"{slug(variant)}-" if variant else ""
        return CassetteFile(self.store, f"{self._folder(model)}/{prefix}seed-{self.seed}.json", self.normalize)

    def _replay(self, model: str, *, widely: bool) -> Replayer | None:
        variants = [self.row.variant, *([self.wider_variant] if widely and self.wider_variant is not None else [])]
        for variant in variants:
            file = self._file(model, variant)
            with contextlib.suppress(MemoryError):  # the error below mustn't keep what was read alive
                if (content := self.store.read(file.name)) is None:
                    continue
                return Replayer(file, content, self.command(model), None if model == self.row.model else model)
            raise SetupError(
                f"there isn't enough memory to read {self.store.show(file.name)}. Free some, or use fewer workers."
            )
        return None

    def _missing(self, file: CassetteFile, lacks: str | None, remark: str = "") -> SetupError:
        path, model = self.store.show(file.name), self.row.model
        if self.mode == "replay":
            command = self.command(model).replace("--s1a-http=record", "--s1a-http=auto")
            return NoCassette(f"no cassette at {path}, and --s1a-http=replay calls no model. Record it with: {command}")
        return SetupError(f'"{model}" has no key and no cassette at {path}.{remark} Set {lacks}.')


def live_models(endpoints: Mapping[Role, Endpoint]) -> dict[Role, RecordedModel]:
    return {
        role: RecordedModel(end.public_url, end.origin, end.model) for role, end in endpoints.items() if not end.lacks
    }


def _checked(replay: Replayer, endpoints: Mapping[Role, Endpoint], needed: tuple[Role, ...]) -> Replayer:
    for role in needed:
        if role not in replay.models:
            raise replay.error(f"was recorded without a {role} model. Record it again")
    # A chat model that stood by unused has no bearing on the recording.
    for role in {call.role for call in replay.cassette.interactions}:
        endpoint, asked = endpoints.get(role), replay.models[role].asked
        if endpoint is not None and endpoint.pinned and not same_model(endpoint.model, asked):
            change = f"{printable(asked, 80)}, and the settings ask for {printable(endpoint.model, 80)}"
            raise replay.error(f"is stale: it was recorded from {change}. Record it again")
    return replay


class _NothingRecorded(Passthrough):
    """A model in this process under --s1a-http=replay, which is fine until it turns to the chat model."""

    def __init__(self, models: Mapping[Role, RecordedModel], error: SetupError) -> None:
        super().__init__(models)
        self._error = error

    def look_up(self, role: Role, request: str, timeout: float) -> None:
        raise self._error
