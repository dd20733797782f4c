"""Who answered an episode's calls, and from where."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

from pytest_s1a.core.episode import Call, Role, Source
from pytest_s1a.core.text import printable
from pytest_s1a.models.client import ModelClient
from pytest_s1a.models.registry import checkpoint_name
from pytest_s1a.transport.cassettes.traffic import Passthrough, Replayer
from pytest_s1a.transport.endpoints import sells_chat, sells_jev


class Attribution:
    def __init__(self, client: ModelClient) -> None:
        self._client, self._settings, self._calls = client, client.settings, client.log.calls
        self._traffic = client.connection.opened or Passthrough({})  # if the cassette couldn't be opened
        self._role: Role = "decision" if client.decides else "chat"
        self._model = self._traffic.models.get(self._role)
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
            return "replay" if isinstance(self._traffic, Replayer) or not self._traffic.models else "live"
        return "mixed" if len(sources) > 1 else next(iter(sources), "local")

    @property
    def custom_endpoint(self) -> bool:
        official = sells_chat if self._role == "chat" else sells_jev
        return self._model is not None and not official(self._model.origin)

    @property
    def identity(self) -> dict[str, Any]:
        identity = {**self._settings.changed(), **getattr(vars(self._client).get("backend"), "identity", {})}
        if self._settings.model and not self._over_http:
            identity["model"] = checkpoint_name(self._settings.model)
        return identity

    @property
    def notes(self) -> list[str]:
        notes = []
        if self._role != "chat" and (chat := answerers(self._calls, "chat")):
            notes.append(f"chat turns were answered by {chat}")
        if any(call.cached_tokens for call in self._calls if call.role == "chat"):
            price = self._client.transport.price("chat")
            if price.known and price.cached_input is None:
                notes.append("cached input is priced as fresh input; set usd_per_million_cached_input")
        return notes


def answerers(calls: Iterable[Call], role: Role) -> str:
    return ", ".join(sorted({call.answered_by for call in calls if call.role == role and call.answered_by}))
