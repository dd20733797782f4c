"""Who answered an episode's calls, and from where."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

from pytest_s1a.core.episode import Call, Role, Source
from pytest_s1a.core.model_names import JEV
from pytest_s1a.core.text import printable
from pytest_s1a.http.endpoints import OPENROUTER, origin_of, sells_jev
from pytest_s1a.http.price_list import PROVIDERS
from pytest_s1a.http.transport import role_of
from pytest_s1a.models.registry import checkpoint_name
from pytest_s1a.recording.cassettes.traffic import Passthrough
from pytest_s1a.recording.client import RecordedClient

_SELLERS = {*PROVIDERS, origin_of(OPENROUTER)}


class Attribution:
    def __init__(self, client: RecordedClient) -> None:
        self._client = client
        self._settings = client.settings
        self._calls = client.log.calls
        self._traffic = client.connection.opened or Passthrough({})  # if the cassette couldn't be opened
        self._role: Role = "decision" if client.decides else "chat"
        called = [name for name in client.transport.called if role_of(name) == self._role] or [self._role]
        self._models = [self._traffic.models[name] for name in called if name in self._traffic.models]
        self._model = next(iter(self._models), None)
        self._over_http = self._role in client.connection.endpoints

    @property
    def answered_by(self) -> str:
        named = answerers(self._calls, self._role)
        if self._model is None:
            return named or self._settings.name
        mine = [call for call in self._calls if call.role == self._role]
        if mine and all(call.error for call in mine):
            return named  # perhaps nobody
        return named or printable(self._model.answered or self._model.asked, 200)

    @property
    def source(self) -> Source:
        sources = {call.source for call in self._calls} - {"local"}
        if self._traffic.stand_in:
            return "stand-in"
        if not sources and self._over_http:
            return "replay" if self._traffic.replays or not self._traffic.models else "live"
        sources |= {call.source for call in self._client.apart.log.calls if sources}
        return "mixed" if len(sources) > 1 else next(iter(sources), "local")

    @property
    def custom_endpoint(self) -> bool:
        is_own = sells_jev if self._settings.kind == JEV else _SELLERS.__contains__
        return not all(is_own(model.origin) for model in self._models)

    @property
    def identity(self) -> dict[str, Any]:
        identity = {**self._settings.changed(), **getattr(vars(self._client).get("backend"), "identity", {})}
        if self._settings.model and not self._over_http:
            identity["model"] = checkpoint_name(self._settings.model)
        return identity

    @property
    def notes(self) -> list[str]:
        client = self._client
        chat = answerers(self._calls, "chat") if client.decides else None
        return [
            *([f"chat turns were answered by {chat}"] if chat else []),
            *client.log.notes,
            *getattr(vars(client).get("backend"), "notes", ()),
            *(() if self._traffic.stand_in else client.settings.notes),
            *(client.chat_settings.notes if chat else ()),
        ]


def answerers(calls: Iterable[Call], role: Role) -> str:
    return ", ".join(sorted({call.answered_by for call in calls if call.role == role and call.answered_by}))
