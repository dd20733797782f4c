"""The user's side of a `run_agent` episode: one message, a list of them, or a function that writes the next."""

from __future__ import annotations

import asyncio
from collections.abc import Awaitable, Callable, Mapping, Sequence
from typing import Any, cast
from uuid import uuid4

from pytest_s1a.core.errors import HarnessError, ModelError
from pytest_s1a.core.scenario import turn_budget
from pytest_s1a.core.text import shown
from pytest_s1a.runners.episode_builder import EpisodeBuilder

UserTurn = str | Mapping[str, Any]  # the message, or all the inputs of the agent's `invoke`
Query = UserTurn | Sequence[UserTurn] | Callable[[list[dict[str, str]]], Any]

# A simulated user is off the episode's clock, so it needs a limit of its own. This one is far above a model's reply.
USER_SECONDS = 300.0


class Conversation:
    """`call` calls the user's function with the transcript."""

    def __init__(self, builder: EpisodeBuilder, query: Query, call: Callable[[Any, Any], Awaitable[Any]]) -> None:
        self._call = call
        self._builder = builder
        # With every step taken and every turn answered, the model has then used its budget of turns exactly.
        self._most_turns = turn_budget(builder.scenario) - builder.scenario.max_steps
        self.is_single = isinstance(query, str | Mapping)
        self._user = self._user_of(query)
        self._transcript: list[dict[str, str]] = []
        self.id: Any = uuid4().hex
        self.turns = 0

    def _user_of(self, query: Any) -> Callable[[list[dict[str, str]]], Any]:
        if callable(query) and not self.is_single:
            return cast("Callable[..., Any]", query)
        script = [query] if self.is_single else query
        if not isinstance(script, list | tuple) or not script or not all(map(_is_turn, script)):
            raise HarnessError(
                "run_agent's query is the user's message, a dict of inputs, a list of such turns, or a function from "
                f"the transcript to the next one, not {shown(query)}."
            )
        if len(script) > self._most_turns:
            raise HarnessError(
                f"run_agent's query has {len(script)} turns, and max_steps allows {self._most_turns}. "
                f"Raise max_steps by {len(script) - self._most_turns}."
            )
        left = iter(script)

        async def scripted(transcript: Any) -> Any:
            return next(left, None)

        return scripted

    async def next_inputs(self) -> dict[str, Any] | None:
        """What to invoke the agent with. None when the user is through, or has used up the budget."""
        turn = await self._ask_user()
        if turn is None and self.turns:
            return None
        if not _is_turn(turn):
            raise HarnessError(
                "the simulated user must return a message or a dict of inputs, or after the first turn None to end "
                f"the conversation, not {shown(turn)}."
            )
        if self.turns == self._most_turns:
            self._builder.status = "budget"
            self._builder.notes.append(f"the user went on after {self.turns} turns, which is all that max_steps allows")
            return None
        inputs = {"conversation_id": self.id, **({"query": turn} if isinstance(turn, str) else turn)}
        if self.turns and inputs["conversation_id"] != self.id:
            raise HarnessError(f"user turn {self.turns + 1} has another conversation_id. Give it in the first alone.")
        self.id = inputs["conversation_id"]
        self.turns += 1
        self._transcript.append({"role": "user", "text": message_of(inputs)})
        return inputs

    def hear(self, answer: str) -> None:
        self._transcript.append({"role": "assistant", "text": answer})

    async def _ask_user(self) -> Any:
        limit = asyncio.timeout(USER_SECONDS)
        try:
            with self._builder.clock.paused():
                async with limit:
                    return await self._call(self._user, [dict(entry) for entry in self._transcript])
        except ModelError as error:  # it mustn't count against the model under test
            raise HarnessError(f"the simulated user failed: {error}") from error
        except TimeoutError:
            if limit.expired():
                raise HarnessError(f"the simulated user took more than {USER_SECONDS:g} s for one turn.") from None
            raise


def message_of(inputs: Mapping[str, Any]) -> str:
    return str(inputs.get("query", ""))


def _is_turn(turn: Any) -> bool:
    return isinstance(turn, str | Mapping) and bool(turn)
