"""The router's questions about a logged call, each with the option that the logged answer amounts to."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from pytest_s1a.core.model_names import FIRST
from pytest_s1a.core.questions import Question
from pytest_s1a.decide.arguments import LEFT_OUT, key_of
from pytest_s1a.decide.fields import GIVEN, NONE_OF_THESE
from pytest_s1a.decide.mapping import WHAT_NEXT, WHICH_LABEL, Mapper
from pytest_s1a.decide.messages import parse_arguments, read_message
from pytest_s1a.decide.router import Router
from pytest_s1a.decide.turn import ANSWER, Message, SiteSettings
from pytest_s1a.models.client import ModelClient
from pytest_s1a.models.local.baselines import free_reply, sure_answer
from pytest_s1a.models.registry import Registry


class Example(NamedTuple):
    name: str
    question: Question
    key: str


class ExampleFinder:
    """Plays the decision model that knows the logged answer, so the questions are those that a real one gets."""

    def __init__(self, *, copy_arguments: bool) -> None:
        self._client = ModelClient(Registry({FIRST: {"copy_arguments": copy_arguments}}), FIRST)
        self._client.backend = self
        self._logged, self._state = Message("assistant", ""), None
        self._found: list[Example] = []

    async def find(
        self, request: Mapping[str, Any], message: Mapping[str, Any], labels: Sequence[str]
    ) -> tuple[Any, list[Example]]:
        """The state, or None if nothing is asked, and the examples. Copied values differ from call to call, and give
        none. At a site with labels, `message` holds the label as it is spelled there."""
        self._logged, self._state, self._found = read_message(message), None, []
        mapper = Mapper(self._client, sites=lambda _: SiteSettings(0.0, labels), needs_chat=False)
        await Router(self._client, mapper).plan(request)
        self._client.log.calls.clear()
        return self._state, self._found

    def decide(self, state: Any, questions: Mapping[str, Mapping[str, Any]]) -> Mapping[str, Any]:
        self._state, answers = state, {}
        for name, wire in questions.items():
            question = Question.from_wire(wire)
            options = question.options
            key = next((key for key in self._keys(name, question) if key in options), None)
            if key is not None and NONE_OF_THESE not in options:
                self._found.append(Example(name, question, key))
            if key is None:  # the next questions are about a tool that wasn't called
                self._logged = self._logged if question.instructions != WHAT_NEXT else Message("assistant", "")
            answers[name] = sure_answer(question, key or list(options)[-1])
        return free_reply(FIRST, answers)

    def _keys(self, name: str, question: Question) -> list[str]:
        logged = self._logged
        if question.instructions == WHICH_LABEL:
            return [logged.text]
        if question.instructions == WHAT_NEXT:
            return [logged.moves[0].tool or "" if logged.moves else ANSWER]
        value: Any = logged.moves[0].arguments if logged.moves else logged.text and parse_arguments(logged.text)
        for part in [name] if isinstance(value, Mapping) and name in value else name.split("."):
            if not isinstance(value, Mapping):
                return []
            value = value.get(part, LEFT_OUT)
        if isinstance(value, Mapping):
            return [key_of(value), GIVEN]
        if value is None or value is LEFT_OUT:
            return [key_of(value), key_of(LEFT_OUT)]
        return [key_of(value), *([key_of(int(value))] if isinstance(value, float) and value.is_integer() else [])]
