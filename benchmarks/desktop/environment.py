"""A goal in a real window, reached by pressing its controls."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Mapping
from typing import Any

from pytest_s1a import Control, DataError, Inspector, Observation, View, Window

RULES = (
    "You operate an application by pressing one of its controls at a time. The state gives the goal, what you have "
    "pressed so far, and the window as it is now. On a calculator, key in the sum from left to right, one digit or "
    "sign a press, and then press =. Choose done once the window shows what the goal asks for. Choose abstain if the "
    "goal can't be reached in this window. Only what the window shows at the end counts."
)
ENDINGS = {"done": "the window shows what the goal asks for", "abstain": "the goal can't be reached in this window"}
MAX_CONTROLS = 128


def offers(report: Mapping[str, Any]) -> dict[str, Mapping[str, Any]]:
    """Each pressable control of a report under its key, which has the reference only where a label isn't enough."""
    pressable = [c for c in report["controls"] if "press" in c.get("actions", ()) and not c.get("disabled")]
    labels = [" ".join(control.get("label", "").split()) for control in pressable]
    uses = Counter(labels)
    return {
        f"press {label}"
        if label and uses[label] == 1
        else f"press {label or control['role']} ({control['ref']})": control
        for label, control in zip(labels, pressable, strict=True)
    }


def shows(observation: Observation, expected: str) -> bool:
    """Whether the text stands whole in the window's title, text or values. 87 isn't in 187, -87, 0.87 or 87.5.

    Labels of controls don't count: a keypad shows every digit all the time.
    """
    before = r"(?<![0-9A-Za-z])" if re.match(r"[0-9A-Za-z]", expected) else ""
    after = r"(?![0-9A-Za-z])" if re.match(r"[0-9A-Za-z]", expected[-1]) else ""
    if expected[0].isdigit():
        before += r"(?<![0-9][.,])(?<!(?<![0-9A-Za-z])[-−.])"
    if expected[-1].isdigit():
        after += r"(?![.,][0-9])"
    pattern = re.compile(before + r"\s+".join(map(re.escape, expected.split())) + after)
    texts = (observation.title, observation.text, *(control.value for control in observation.controls))
    return any(pattern.search(text) for text in texts)


class WindowTask:
    """Without `execute`, the first press is only noted, and ends the episode."""

    live = True  # a cassette would hold the text of the user's window

    def __init__(self, window: Window, goal: str, expected: str, *, execute: bool) -> None:
        self.window, self.goal, self.expected, self.execute = window, goal, expected.strip(), execute
        self.pressed: list[str] = []
        self.note = None if execute else "nothing was pressed, so the scores mean nothing: add --s1a-set execute=on"
        self._inspector = Inspector()
        self._offered: dict[str, Control] = {}
        self._after_press: Observation | None = None
        self._is_over = False
        if self.is_reached(window.read()):
            raise DataError(
                "desktop: the window shows the expected text before anything is pressed, so any model would score. "
                "Reset the application, or expect another text."
            )

    def observe(self) -> View:
        observation, self._after_press = self._after_press or self.window.read(), None
        report = self._inspector.inspect(observation, max_controls=MAX_CONTROLS)
        # Resolved now, because a slow model may outlast the references. `press` checks the control once more.
        inspection = report.pop("inspection")
        self._offered = {key: self._inspector.control(inspection, c["ref"]) for key, c in offers(report).items()}
        return View(
            # The window comes last: a model with a short context loses the end first.
            state={"goal": self.goal, "pressed": list(self.pressed), "window": report},
            options={} if self._is_over else {**dict.fromkeys(self._offered), **ENDINGS},
            score=float(self.is_reached(observation)),
            # An operator key changes nothing on a calculator's display, and is a move all the same.
            progress=[report, self.pressed[-1:]],
            expected=None if self._is_over else self.right_key(),
        )

    def act(self, key: str) -> None:
        if key in ENDINGS or not self.execute:
            self._is_over = True
            return
        self._after_press = self.press(self._offered[key])
        self.pressed.append(key.removeprefix("press "))

    def picture(self) -> bytes | str:
        return self.window.picture()

    def press(self, control: Control) -> Observation:
        return self.window.press(control)

    def is_reached(self, observation: Observation) -> bool:
        return shows(observation, self.expected)

    def right_key(self) -> str | None:
        return None
