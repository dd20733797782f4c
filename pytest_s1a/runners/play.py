"""The tool runner: an environment behind the tools `observe` and `act`."""

from __future__ import annotations

import base64
import functools
import json
from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import takewhile
from typing import Any

from pytest_s1a.core.episode import Step
from pytest_s1a.core.errors import HarnessError
from pytest_s1a.core.questions import MAX_OPTIONS, Answer, Question
from pytest_s1a.core.scenario import Environment, View
from pytest_s1a.core.text import printable, shown
from pytest_s1a.core.values import as_json
from pytest_s1a.decide import asking
from pytest_s1a.decide.turn import Delegate, Move, Tool, Turn
from pytest_s1a.recording import runtime
from pytest_s1a.runners.episode_builder import EpisodeBuilder
from pytest_s1a.runners.rethink import Advice, Rethink
from pytest_s1a.runners.tool_loop import drive
from pytest_s1a.wires.message import ToolCall

_PROTOCOL = (
    "You are shown a view: a state, and the options that are open. Call the tool act with the key of one option, once "
    "a turn. It returns the next view. Go on until no options are left. Don't answer in text."
)
_NO_RULES = "Choose the best option."
_KEY = {
    "type": "object",
    "properties": {"key": {"type": "string", "description": "An option's key"}},
    "required": ["key"],
}


async def play(builder: EpisodeBuilder, environment: Environment, *, rails: Sequence[Any] = ()) -> None:
    builder.require_rule()
    if getattr(environment, "live", False):
        await builder.client.connection.keep_no_cassette("this environment is live")
    game = _Game(builder, environment)
    async with builder.playing():
        await game.start()
        if not game.is_over():
            await drive(
                builder,
                tools=[
                    Tool("observe", "Return the present view.", {"type": "object", "properties": {}}, game.observe),
                    Tool("act", "Take one option, and return the next view.", _KEY, game.act),
                ],
                system=f"{builder.rules or _NO_RULES}\n\n{_PROTOCOL}",
                query=game.shown(),
                policy=game.decide,
                is_over=game.is_over,
                rails=rails,
            )
    game.close()


class _Game:
    def __init__(self, builder: EpisodeBuilder, environment: Environment) -> None:
        self._builder, self._router, self._environment = builder, builder.router, environment
        self._view = View(None, {}, builder.score)
        self._advice = Advice()
        self._rethink: Rethink | None = None
        self._answer: Answer | None = None  # the decision model's, on this turn
        self._acted_on_turn = 0
        builder.metrics.update(invalid_keys=0, invalid_calls=0)

    async def start(self) -> None:
        builder = self._builder
        for method in ("observe", "act"):
            if not callable(getattr(self._environment, method, None)):
                raise HarnessError(f"the environment, a {type(self._environment).__name__}, has no method {method}.")
        if note := getattr(self._environment, "note", None):
            builder.notes.append(str(note))
        await self._look()
        await self._take_picture()
        if builder.settings.get("rethink"):
            write = functools.partial(asking.write, builder.client, purpose="plan") if builder.client.has_chat else None
            self._rethink = Rethink(
                builder.rules, builder.scenario.stall_after, write, score=self._view.score, progress=self._view.progress
            )

    def is_over(self) -> bool:
        return not self._view.options or self._builder.steps >= self._builder.scenario.max_steps or self._advice.give_up

    @property
    def _options(self) -> dict[str, str | None]:
        return {key: text for key, text in self._view.options.items() if key != self._advice.withheld}

    def shown(self, error: str | None = None) -> str:
        view = {"error": error, "plan": self._advice.plan}
        view = {name: text for name, text in view.items() if text}
        return json.dumps({**view, "state": self._view.state, "options": self._options}, ensure_ascii=False)

    async def observe(self, arguments: Mapping[str, Any]) -> str:
        await self._look()
        return self.shown()

    async def act(self, arguments: Mapping[str, Any]) -> str:
        builder, before, options = self._builder, self._view, self._options
        if self._acted_on_turn == self._router.turns:
            # It would be taken blind, and let the chat arm spend one call on two steps.
            builder.count("invalid_calls")
            return self.shown("One act a turn: this one was not taken.")
        if (key := asking.read_key(arguments.get("key", ()), self._view.options)) not in options or key is None:
            builder.count("invalid_keys")
            return self.shown("That is not the key of an option.")
        self._acted_on_turn = self._router.turns
        builder.steps += 1
        try:
            await runtime.call(self._environment.act, key)
            await self._look()
        finally:
            self._record(before, options, key)
        await self._take_picture()
        await self._reconsider(key)
        return self.shown()

    async def decide(self, turn: Turn) -> Move | Delegate:
        """The decision arm's policy. It goes by the transcript, so that a rail which edits a view binds it too."""
        self._answer = None
        news = takewhile(lambda message: message.role != "assistant", reversed(turn.messages))
        view = next(filter(None, (_read_view(message.text) for message in news)), None)
        if view is None:
            return Move([ToolCall("observe")])
        state = {"plan": view["plan"], "state": view["state"]} if "plan" in view else view["state"]
        question = Question("choice", self._builder.rules or _NO_RULES, view["options"])
        client = self._builder.client
        self._answer = (await client.ask(state, {"act": question}, rule=self._ask_rule)).answers["act"]
        if client.escalates(self._answer):
            return Delegate("escalation")
        return Move([ToolCall("act", {"key": self._answer.key})])

    def close(self) -> None:
        builder, view = self._builder, self._view
        if not view.options:
            return
        if builder.status == "done":
            builder.status = "blocked" if self._advice.give_up else "budget"
        if view.expected is not None and not self.is_over():
            self._record(view, self._options, None)  # a question that got no answer counts as wrong

    async def _ask_rule(self) -> dict[str, Any]:
        assert self._builder.scenario.rule is not None
        key = await runtime.call(self._builder.scenario.rule, self._environment)
        if not isinstance(key, str) or key not in self._view.options:
            offered = printable(", ".join(self._view.options), 200)
            raise HarnessError(f"the rule returned {shown(key)}, which isn't among the options: {offered}.")
        return {"act": key if key != self._advice.withheld else next(iter(self._options))}

    async def _look(self) -> None:
        view = await runtime.call(self._environment.observe)
        if not isinstance(view, View):
            raise HarnessError(f"observe() must return a View, not {type(view).__name__}.")
        if len(view.options) > MAX_OPTIONS:
            raise HarnessError(f"the view has {len(view.options)} options, and a question may have {MAX_OPTIONS}.")
        # A copy, since the environment goes on changing its own objects.
        state, options = as_json(view.state, "View.state"), as_json(dict(view.options), "View.options")
        expected = None if view.expected is None else str(view.expected)
        self._view = replace(view, state=state, options=options, score=float(view.score), expected=expected)
        self._builder.score = self._view.score
        self._builder.metrics.update(view.metrics)

    def _record(self, view: View, options: Mapping[str, str | None], key: str | None) -> None:
        by_chat = self._router.chat_took_last_turn or not self._builder.client.decides
        answer, self._answer = self._answer, None
        self._builder.add_step(
            Step(
                view.state,
                options,
                key,
                self._view.score,
                by="chat" if by_chat else "decision",
                probabilities=answer.probabilities if answer else None,
                expected=view.expected,
                note="escalated" if by_chat and answer else None,
            )
        )

    async def _reconsider(self, key: str) -> None:
        self._advice, view = Advice(), self._view
        if self._rethink is None or self.is_over():
            return
        self._advice = await self._rethink.after(
            key, state=view.state, score=view.score, progress=view.progress, options=view.options
        )
        if self._advice.note:
            last = self._builder.trajectory[-1]
            self._builder.trajectory[-1] = replace(last, note="; ".join(filter(None, [last.note, self._advice.note])))

    async def _take_picture(self) -> None:
        if self._builder.frames_wanted and callable(draw := getattr(self._environment, "picture", None)):
            with self._builder.clock.paused():
                picture = await runtime.call(draw)
                kind, data = ("svg+xml", picture.encode()) if isinstance(picture, str) else ("png", picture)
                self._builder.frames.append(f"data:image/{kind};base64,{base64.b64encode(data).decode()}")


def _read_view(text: str) -> dict[str, Any] | None:
    try:
        view = json.loads(text)
    except ValueError:
        return None
    is_view = isinstance(view, dict) and "state" in view and isinstance(view.get("options"), dict) and view["options"]
    return view if is_view else None
