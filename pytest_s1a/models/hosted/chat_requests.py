"""A chat request in the form that its server takes, or that its cassette holds."""

from __future__ import annotations

from typing import Any

from pytest_s1a.core.episode import Call
from pytest_s1a.models.hosted import chat, quirks
from pytest_s1a.transport.cassettes.traffic import Replayer
from pytest_s1a.transport.failures import RequestFailed
from pytest_s1a.transport.recorded import Answered, RecordedTransport, encode


async def send(
    transport: RecordedTransport, request: quirks.Request, *, purpose: str, retries: bool, forced: bool
) -> Answered[dict[str, Any]]:
    """A server's quirk is learnt once a run, so a cassette may begin at any of the forms, and holds those tried."""
    settings, traffic = transport.settings("chat"), transport.connection.traffic
    server = f"{traffic.models['chat'].url} {request['model']}"
    calls: tuple[Call, ...] = ()
    tried: list[quirks.Request] = []
    found: set[str] = set()  # of the quirks, those that this request met

    def next_form() -> quirks.Request | None:
        if traffic.holds_answers:
            for applied, form in quirks.forms(request, forced=forced):
                if form not in tried and transport.is_recorded("chat", encode(form)):
                    found.update(applied)
                    return form
        if isinstance(traffic, Replayer):
            return None if tried else request  # the replayer says how it differs
        with transport.clock.paused():
            form = quirks.adapted(request, {*found, *transport.run.quirks(server)}, forced=forced)
        return None if form in tried else form

    def step_down(quirk: str | None) -> quirks.Request | None:
        if quirk is None:
            return None
        found.add(quirk)
        if (form := next_form()) is not None and calls[-1].source == "live":
            with transport.clock.paused():
                transport.run.learn(server, quirk)
        return form

    form = next_form() or request
    while True:
        tried.append(form)
        try:
            completion, made = await transport.request(
                "chat", encode(form), chat.read_completion, purpose=purpose, retries=retries
            )
        except RequestFailed as failure:
            calls = failure.calls = calls + failure.calls
            if (other := step_down(quirks.quirk_in_refusal(failure.response, form))) is None:
                if advice := quirks.advice(failure.response, form, settings):
                    failure.args = (f"{failure.args[0].rstrip('.')}. {advice}",)
                raise
        else:
            calls += made
            if (other := step_down(quirks.quirk_in_reply(completion, form) if forced else None)) is None:
                return completion, calls
        form = other
