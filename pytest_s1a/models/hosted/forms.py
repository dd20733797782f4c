"""The forms in which a chat request is tried, until its server takes one."""

from __future__ import annotations

from collections.abc import Collection
from contextlib import suppress
from typing import Any, NamedTuple

from pytest_s1a.core.model_settings import ModelSettings
from pytest_s1a.http.failures import lacks_route
from pytest_s1a.http.post import Response
from pytest_s1a.http.transport import Transport
from pytest_s1a.models.hosted import quirks
from pytest_s1a.wires import CHAT_COMPLETIONS, RESPONSES
from pytest_s1a.wires.errors import WireError
from pytest_s1a.wires.responses.from_chat import from_chat
from pytest_s1a.wires.wire import ChatRequest, Wire


class Form(NamedTuple):
    wire: Wire
    body: dict[str, Any]  # the request's own, if nothing is changed


class Forms:
    """One request's forms. The first has only the settings' changes, and what its server is known to demand.

    With `forced`, the request is one of our own, and its tool_choice may be stepped down to what the server takes.
    """

    def __init__(self, request: ChatRequest, transport: Transport, known: quirks.KnownQuirks, *, forced: bool) -> None:
        self.target = request.target
        self._request = request
        self._known = known
        self._forced = forced
        model = transport.models[self.target].asked
        self._overrides = _overrides(model, transport.settings(self.target))
        self._server = f"{transport.models[self.target].url} {model or request.body.get('model')}"
        self._tried: list[Form] = []
        self._met: set[str] = set()  # the quirks that this request ran into

    def first(self) -> Form:
        self._tried.append(form := self._next() or self.form(()))
        return form

    def after_refusal(self, response: Response) -> Form | None:
        """Return the form to try next, if the refusal shows a quirk."""
        sent = self._tried[-1].body
        return self._after(quirks.NO_RESPONSES if lacks_route(response) else quirks.quirk_in_refusal(response, sent))

    def after_reply(self, completion: dict[str, Any]) -> Form | None:
        """Return the form to try next, if the server has ignored a forced choice."""
        wire, sent = self._tried[-1]
        is_checked = self._forced and wire is CHAT_COMPLETIONS
        return self._after(quirks.quirk_in_reply(completion, sent) if is_checked else None)

    def taken(self) -> None:
        """Remember what the last form showed of the server, now that it has answered."""
        for quirk in self._met:
            self._known.learn(self._server, quirk)

    def form(self, met: Collection[str]) -> Form:
        """Return the request as a server with these quirks takes it."""
        wire, given = self._request.wire, self._request.body
        if quirks.NO_RESPONSES in met and wire is RESPONSES and not self._request.lost:
            wire = CHAT_COMPLETIONS
            given = wire.with_usage(self._request.chat)
        body = wire.with_settings(given, self._overrides) if self._overrides else given
        if wire is CHAT_COMPLETIONS and not self._request.lost:
            body = quirks.adapted(body, met, forced=self._forced)
        # Where the app chose the model itself, it is to get the refusal that it would get without us.
        if quirks.NEEDS_RESPONSES in met and wire is CHAT_COMPLETIONS and "model" in self._overrides:
            with suppress(WireError):
                return Form(RESPONSES, RESPONSES.with_settings({}, from_chat(body)))
        return Form(wire, given if body == given else body)

    def _next(self) -> Form | None:
        form = self.form({*self._met, *self._known.quirks(self._server)})
        return None if form in self._tried else form

    def _after(self, quirk: str | None) -> Form | None:
        if quirk is None:
            return None
        self._met.add(quirk)
        if (form := self._next()) is None:
            self._met.discard(quirk)
        else:
            self._tried.append(form)
        return form


def _overrides(model: str, settings: ModelSettings) -> dict[str, Any]:
    temperature = {} if settings.temperature is None else {"temperature": float(settings.temperature)}
    return {**({"model": model} if model else {}), **temperature, **settings.body}
