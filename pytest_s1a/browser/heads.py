"""One step as one request: a question for the operation, and one for the target of each operation that has targets."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from itertools import islice
from typing import Any

from pytest_s1a.core.errors import HarnessError
from pytest_s1a.core.questions import MAX_OPTIONS, Question

State = Mapping[str, Any]

OPERATION = "operation"
OPERATIONS = {
    "click": "click a control",
    "type": "type text into a field, replacing what it holds",
    "enter": "press Enter in a field",
    "select": "choose an option of a drop-down list",
    "scroll_up": "scroll up",
    "scroll_down": "scroll down",
    "wait": "wait for the page to change",
    "done": "finish, because the goal is reached",
    "blocked": "give up, because the goal can't be reached",
}
TARGET_QUESTIONS = {
    "click": "If the next action is a click, which control should be clicked?",
    "type": "If the next action is typing, what should be typed where?",
    "enter": "If the next action is pressing Enter, in which field?",
    "select": "If the next action is choosing from a drop-down list, which option?",
}


@dataclass(frozen=True)
class Action:
    operation: str
    target: str | None = None  # a control's id
    argument: str | None = None  # the text or the option; None for a text that the chat model has yet to write

    @property
    def key(self) -> str:
        return f"{self.operation} {self.target}" if self.target else self.operation


def name_of(control: State) -> str:
    places = "".join(f' {word} "{control[word]}"' for word in ("in", "near") if control.get(word, "list") != "list")
    return f'{control["role"]} "{control["name"]}"{places}'


class Heads:
    """The questions for a state, and the way back from their answers to an action."""

    def __init__(self, state: State, rules: str = "") -> None:
        self._rules = rules
        self._targets: dict[str, dict[str, tuple[Action, str]]] = {}
        self.omitted = 0
        withheld = state.get("withheld", ())
        for operation in TARGET_QUESTIONS:
            targets = (target for target in _targets(operation, state) if target[1].key not in withheld)
            if kept := {key: (action, text) for key, action, text in islice(targets, MAX_OPTIONS)}:
                self._targets[operation] = kept
            self.omitted += sum(1 for _ in targets)
        plain = {"wait", *(f"scroll_{way}" for way in state["can_scroll"])} - set(withheld)
        possible = {*self._targets, *plain, "done", "blocked"}
        self.operations = {operation: text for operation, text in OPERATIONS.items() if operation in possible}

    @property
    def questions(self) -> dict[str, Question]:
        """A lone target needs no question."""
        questions = {OPERATION: self._choice("What is the next action?", self.operations)}
        for operation, targets in self._targets.items():
            if len(targets) > 1:
                options = {key: text for key, (_, text) in targets.items()}
                questions[operation] = self._choice(TARGET_QUESTIONS[operation], options)
        return questions

    @property
    def action_keys(self) -> list[str]:
        """The `Action.key` of all that is offered."""
        targeted = (action.key for targets in self._targets.values() for action, _ in targets.values())
        return [*dict.fromkeys(targeted), *(name for name in self.operations if name not in self._targets)]

    def first_keys(self) -> dict[str, str]:
        return {name: next(iter(question.criteria)) for name, question in self.questions.items()}

    def action(self, keys: Mapping[str, str | None]) -> Action:
        """Only the chosen operation's target is used."""
        operation = str(keys[OPERATION])
        if operation not in self._targets:
            return Action(operation)
        targets = self._targets[operation]
        return targets[keys.get(operation) or next(iter(targets))][0]

    def keys(self, action: Action) -> dict[str, str] | None:
        """The answers that lead to `action`, or None if it isn't offered."""
        if action.operation not in self.operations:
            return None
        keys = self.first_keys() | {OPERATION: action.operation}
        if action.operation in self._targets:
            forms = (action, Action(action.operation, action.target))
            key = next((key for key, (offer, _) in self._targets[action.operation].items() if offer in forms), None)
            if key is None:
                return None
            if action.operation in keys:
                keys[action.operation] = key
        return keys

    def _choice(self, question: str, options: Mapping[str, str]) -> Question:
        return Question("choice", f"{self._rules}\n\n{question}".strip(), options)


def _targets(operation: str, state: State) -> Iterator[tuple[str, Action, str]]:
    """Each target's key, action and description. The heads can't see each other's answers, so a field and its value
    are one option."""
    for control in state["controls"]:
        key, name = control["id"], name_of(control)
        if operation == "click" and control["role"] != "select":
            yield key, Action("click", key), name
        elif operation == "select":
            for number, option in enumerate(control.get("options", ()), 1):
                yield f"{key}.{number}", Action("select", key, option), f'"{option}" of {name}'
        elif operation == "type" and control.get("editable"):
            for number, value in enumerate(state.get("values", ()), 1):
                yield f"{key}.{number}", Action("type", key, value), f'"{value}" into {name}'
            if not state.get("values"):
                yield key, Action("type", key), f"into {name}"
        elif operation == "enter" and control.get("editable") and control.get("value"):
            yield key, Action("enter", key), name


def read_rule(choice: object) -> Action:
    """A rule returns an operation, or a tuple of it, a control's id and the text or option."""
    parts = (choice,) if isinstance(choice, str) else choice
    if isinstance(parts, tuple | list) and 1 <= len(parts) <= 3 and all(isinstance(p, str | None) for p in parts):
        return Action(*parts)
    raise HarnessError(
        f'The rule returned a {type(choice).__name__}. Return "done", ("click", ID) or ("type", ID, TEXT), for example.'
    )
