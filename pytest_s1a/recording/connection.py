"""Where an episode's hosted models are, and the life of its cassette."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from pytest_s1a.core.errors import NotApplicable
from pytest_s1a.http.clients import warm_up
from pytest_s1a.http.endpoints import Endpoint, check_callable, live_models
from pytest_s1a.http.transport import DECISION
from pytest_s1a.recording.cassettes.selector import CassetteSelector
from pytest_s1a.recording.cassettes.traffic import Passthrough


class Connection:
    """`needed` are the endpoints without which the episode can't start. Without a `selector` every call is live."""

    def __init__(
        self,
        name: str,
        endpoints: Mapping[str, Endpoint],
        needed: tuple[str, ...],
        selector: CassetteSelector | None,
        stand_in: str | None,
    ) -> None:
        self.endpoints = dict(endpoints)
        self.opened: Passthrough | None = None
        self._name = name
        self._needed = needed
        self._selector = selector
        self._stand_in = stand_in

    @property
    def traffic(self) -> Passthrough:
        if self.opened is None and self._selector is not None:
            self.opened = self._selector.open(self.endpoints, self._needed, self._stand_in)
        elif self.opened is None:
            check_callable(self._name, self.endpoints, self._needed)
            self.opened = Passthrough(live_models(self.endpoints))
        return self.opened

    def locate(self, body: Mapping[str, Any]) -> None:
        """Show the traffic a request before the model's id is put in, since it may take one to find the cassette."""
        self.opened = self.traffic.given(body)

    def allow_new_samples(self, *, holds_some: bool = True) -> None:
        """Let the cassette of an episode of many samples grow, once it is known whether it holds some of them."""
        if self._selector is not None:
            self.opened = self._selector.growing(self.traffic, self.endpoints, holds_some=holds_some)

    async def keep_no_cassette(self, why: str) -> None:
        """Make the calls live, for an episode that can't be repeated. Call it before the first request."""
        if self._selector is not None and self._selector.mode == "replay":
            if self._needed:
                raise NotApplicable(f"{why}, so there is nothing for --s1a-http=replay.")
            for name in self.endpoints.keys() - {DECISION}:
                self.endpoints[name] = replace(self.endpoints[name], lacks="another mode than --s1a-http=replay")
        self._selector = self.opened = None
        warm_up(self.endpoints)
