"""A chat request in the form that its server takes, or that its cassette holds."""

from __future__ import annotations

from typing import Any

from pytest_s1a import wires
from pytest_s1a.core.episode import Call
from pytest_s1a.core.errors import ModelError
from pytest_s1a.core.text import digest
from pytest_s1a.http.failures import RequestFailed, lacks_route
from pytest_s1a.models.hosted import chat, quirks
from pytest_s1a.models.hosted.app_request import AppRequest, responses_form
from pytest_s1a.recording.cassettes.traffic import Replayer
from pytest_s1a.recording.recorded import Answered, Delivery, RecordedTransport, encode


def server_name(transport: RecordedTransport, model: object) -> str:
    """What a run keeps a chat model's quirks under."""
    return f"{transport.connection.traffic.models['chat'].url} {model}"


class ChatSender:
    """Sends one request. A server's quirk is learnt once a run, so a cassette may begin at any of the forms."""

    def __init__(
        self,
        transport: RecordedTransport,
        request: quirks.Request,
        *,
        forced: bool,
        app: AppRequest | None = None,
        relays_forced: bool = False,
    ) -> None:
        self._transport, self._request, self._forced, self._app = transport, request, forced, app or AppRequest()
        self._relays_forced = relays_forced or (self._app.is_served and request.get("tool_choice") == "none")
        self._traffic, self._settings = transport.connection.traffic, transport.settings("chat")
        self._server = server_name(transport, request.get("model"))
        self._tried: list[str] = []
        self._met: set[str] = set()  # the quirks that this request ran into
        self._calls: tuple[Call, ...] = ()

    async def send(self, *, purpose: str, retries: bool) -> Answered[dict[str, Any]]:
        way, retries = self._next_way(), retries and not self._app.is_served
        while True:
            assert way is not None
            form, responses = way
            self._tried.append(body := self._body(form, responses))
            # A stream is passed on only on the wire that the app speaks, and where the router won't change it.
            relays = responses == (self._app.responses is not None) and (self._relays_forced or not self._forced)
            via = Delivery(responses, self._app.relay if relays else None, self._app.has_relayed)
            try:
                completion, calls = await self._transport.request(
                    "chat", body, self._read, purpose=purpose, retries=retries, via=via
                )
            except RequestFailed as failure:
                self._calls = failure.calls = self._calls + failure.calls
                quirk = quirks.quirk_in_refusal(failure.response, form)
                no_route = responses and not quirk and lacks_route(failure.response)
                if (way := self._step_down(quirks.NO_RESPONSES if no_route else quirk)) is None:
                    advice = _NEEDS_RESPONSES if no_route else quirks.advice(failure.response, form, self._settings)
                    failure.args = (f"{failure.args[0].rstrip('.')}. {advice}",) if advice else failure.args
                    raise
            else:
                self._calls += calls
                if quirks.is_schema_form(form):
                    quirks.as_tool_call(completion, self._request["tool_choice"]["function"]["name"], digest(body)[:9])
                if (way := self._step_down(quirks.quirk_in_reply(completion, form) if self._forced else None)) is None:
                    return completion, self._calls

    def _read(self, reply: Any) -> dict[str, Any]:
        is_responses = self._app.responses is not None and isinstance(reply, dict) and "choices" not in reply
        self._app.reply = reply if is_responses else None
        try:
            completion = chat.read_completion(wires.to_completion(reply) if is_responses else reply)
        except wires.WireError as error:
            raise ModelError(str(error)) from None
        choice = completion["choices"][0]
        if self._request.get("tools") and not choice["message"].get("tool_calls"):
            self._check_text(choice)
        return completion

    def _check_text(self, choice: dict[str, Any]) -> None:
        """A reply without a call, where tools were offered, may still be no answer."""
        request = self._request
        # Cut off before it could call a tool, such as in its thoughts. An agent that sets a limit expects cut text.
        own_limit = {"max_tokens", "max_completion_tokens"} & (request.keys() - self._settings.body.keys())
        may_be_cut = request.get("tool_choice") == "none" or (own_limit and not self._forced)
        if choice.get("finish_reason") == "length" and not may_be_cut:
            raise ModelError(chat.CUT_OFF)
        # After a tool's result an agent may well have nothing to add.
        if chat.is_empty(choice["message"]) and request["messages"][-1].get("role") != "tool":
            raise ModelError("the reply is empty")

    def _body(self, form: quirks.Request, responses: bool) -> str:
        model = self._traffic.models["chat"].asked
        return encode(responses_form(self._app, form, model, self._settings, self._forced) if responses else form)

    def _next_way(self) -> tuple[quirks.Request, bool] | None:
        """The next form to try, and whether it goes on the Responses wire."""
        has_responses = self._app.responses is not None
        for responses in [True] * has_responses + [False] if self._traffic.holds_answers else ():
            for applied, form in quirks.forms(self._request, forced=self._forced):
                if responses and quirks.is_schema_form(form):
                    continue
                body = self._body(form, responses)
                if body not in self._tried and self._transport.is_recorded("chat", body):
                    self._met |= applied
                    return form, responses
        if isinstance(self._traffic, Replayer):
            return None if self._tried else (self._request, has_responses)  # the replayer says how it differs
        with self._transport.clock.paused():
            known = {*self._met, *self._transport.run.quirks(self._server)}
        form = quirks.adapted(self._request, known, forced=self._forced)
        responses = has_responses and not (quirks.NO_RESPONSES in known and self._app.is_translated_whole)
        if quirks.is_schema_form(form) and responses:  # it exists only as a chat request
            responses = not self._app.is_translated_whole
            form = quirks.adapted(self._request, {*known, quirks.NO_NAMED_CHOICE}, forced=True) if responses else form
        return None if self._tried and self._body(form, responses) in self._tried else (form, responses)

    def _step_down(self, quirk: str | None) -> tuple[quirks.Request, bool] | None:
        if quirk is None:
            return None
        self._met.add(quirk)
        if (way := self._next_way()) is not None and self._calls[-1].source == "live":
            with self._transport.clock.paused():
                self._transport.run.learn(self._server, quirk)
        return way


_NEEDS_RESPONSES = "The request has parts that only the Responses route takes. Check the chat model's URL."
