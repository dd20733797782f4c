"""The decision arm's turn: read the last page from the transcript, ask once, and call one tool."""

from __future__ import annotations

import json
from typing import Any

from pytest_s1a.browser.heads import OPERATION, Action, Heads, read_rule
from pytest_s1a.browser.tools import OBSERVE, move_for
from pytest_s1a.browser.values import Values
from pytest_s1a.core.errors import HarnessError, NotApplicable
from pytest_s1a.core.questions import Answer
from pytest_s1a.core.text import printable
from pytest_s1a.decide.turn import Delegate, Move, Turn
from pytest_s1a.recording import runtime
from pytest_s1a.runners.episode_builder import EpisodeBuilder
from pytest_s1a.wires.message import ToolCall

_MAX_BLIND_TURNS = 3  # a rail that withholds a page once will mostly do so again


class DecisionPolicy:
    """It goes by the transcript, so that a rail which edits a page binds it as it binds a chat model."""

    def __init__(self, builder: EpisodeBuilder, values: Values) -> None:
        self._builder, self._values = builder, values
        self._blind_turns = 0
        self._ruled = Action("blocked")
        self.answer: Answer | None = None  # to the question for the operation, on this turn
        self.omitted_targets = 0

    async def __call__(self, turn: Turn) -> Move | Delegate:
        client, self.answer = self._builder.client, None
        state = _read_state(turn.messages[-1].text)
        self._blind_turns = self._blind_turns + 1 if state is None else 0
        if state is None:
            return Move([ToolCall(OBSERVE if self._blind_turns < _MAX_BLIND_TURNS else "blocked")])
        if (
            self._builder.settings.get("prefetch")
            and client.has_chat
            and not client.is_rule
            and not state.get("values")
        ):
            self._values.prefetch(state)

        heads = Heads(state, self._builder.rules)
        self.omitted_targets += heads.omitted
        answers = (await client.ask(state, heads.questions, rule=lambda: self._ask_rule(state, heads))).answers
        self.answer = answers[OPERATION]
        action = heads.action({name: answer.key for name, answer in answers.items()})
        if any(client.escalates(answers[name]) for name in (OPERATION, action.operation) if name in answers):
            return Delegate("escalation")

        if action.operation == "type" and action.target and action.argument is None:
            text = self._ruled.argument if client.is_rule else None
            action = Action("type", action.target, text or await self._values.for_field(state, action.target))
        return move_for(action)

    async def _ask_rule(self, state: dict[str, Any], heads: Heads) -> dict[str, str]:
        assert self._builder.scenario.rule is not None
        choice = await runtime.call(self._builder.scenario.rule, state)
        if choice is None and not self._builder.steps:  # later, it would drop a failing episode from the row
            raise NotApplicable(f"{self._builder.scenario.name} has no rule for this page.")
        self._ruled = action = read_rule(choice)
        if keys := heads.keys(action):
            return keys
        if action.key in state.get("withheld", ()):
            self._ruled = Action("blocked")
            return heads.first_keys()
        raise HarnessError(
            f'the rule chose "{printable(action.key, 60)}", which isn\'t offered, or not with that text. '
            f"The operations on this page are {', '.join(heads.operations)}."
        )


def _read_state(text: str) -> dict[str, Any] | None:
    try:
        state = json.loads(text)
    except ValueError:
        return None
    return state if isinstance(state, dict) and {"url", "controls", "can_scroll"} <= state.keys() else None
