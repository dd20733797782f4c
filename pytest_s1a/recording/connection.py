"""Where an episode's HTTP models are, and the life of its cassette."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from pytest_s1a.core.episode import Role
from pytest_s1a.core.errors import NotApplicable, SetupError
from pytest_s1a.http import clients as http_clients
from pytest_s1a.http.endpoints import Endpoint
from pytest_s1a.recording.cassettes.selector import CassetteSelector, Provisional, live_models
from pytest_s1a.recording.cassettes.subjects import subject_of
from pytest_s1a.recording.cassettes.traffic import Passthrough, Replayer


class Connection:
    """`needed` are the roles without which the episode can't start. Without a `selector` every call is live."""

    def __init__(
        self,
        name: str,
        endpoints: Mapping[Role, Endpoint],
        needed: tuple[Role, ...],
        selector: CassetteSelector | None,
        stand_in: str | None,
    ) -> None:
        self.endpoints = dict(endpoints)
        self.opened: Passthrough | None = None
        self._subject: str | None = None
        self._name, self._needed, self._selector, self._stand_in = name, needed, selector, stand_in

    @property
    def traffic(self) -> Passthrough:
        if self.opened is None:
            if self._selector is not None:
                self.opened = self._selector.open(self.endpoints, self._needed, self._stand_in, self._subject)
            elif lacks := next(filter(None, (self.endpoints[role].lacks for role in self._needed)), None):
                raise SetupError(f'"{self._name}" can\'t be called. Set {lacks}.')
            else:
                self.opened = Passthrough(live_models(self.endpoints))
        return self.opened

    def locate(self, request: Mapping[str, Any]) -> None:
        """Call it with each request, before the model's id is put in. The first may be needed to find the cassette."""
        if isinstance(self.traffic, Provisional):
            self._subject, self.opened = subject_of(request), None
            _ = self.traffic

    def allow_new_samples(self, *, holds_some: bool = True) -> None:
        """For an episode of many samples, once it is known whether its cassette holds some of them."""
        if self._selector is not None:
            self.opened = self._selector.growing(self.traffic, self.endpoints, holds_some=holds_some)

    async def connect(self) -> None:
        if not isinstance(self.traffic, Replayer):
            for role in live_models(self.endpoints):
                http_clients.client_for(self.endpoints[role].url)

    async def keep_no_cassette(self, why: str) -> None:
        """For an episode that can't be repeated, or whose text mustn't be stored. Call it before the first request."""
        if self._selector is not None and self._selector.mode == "replay":
            if self._needed:
                raise NotApplicable(f"{why}, so there is nothing for --s1a-http=replay.")
            # It stays, so that its key is still masked.
            self.endpoints["chat"] = replace(self.endpoints["chat"], lacks="another mode than --s1a-http=replay")
        self._selector = self.opened = None
        await self.connect()

    @property
    def has_keys(self) -> bool:
        return any(endpoint.keys for endpoint in self.endpoints.values())

    def mask(self, text: str) -> str:
        for endpoint in self.endpoints.values():
            text = endpoint.mask(text, thoroughly=False)
        return text
