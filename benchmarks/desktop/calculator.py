"""A seeded sum on galculator."""

from __future__ import annotations

import random
from pathlib import Path

from benchmarks.desktop.environment import WindowTask
from pytest_s1a import Control, Observation, Window

# Without its menu bar the window is a keypad, and no model can quit it or change its mode.
CONFIGURATION = "[general]\nshow_menu_bar=false\n"


def launch_calculator(folder: Path, *, headed: bool = False) -> Window:
    """With its settings in `folder` and in English, so that it is the same on every machine."""
    (folder / "galculator").mkdir(exist_ok=True)
    (folder / "galculator" / "galculator.conf").write_text(CONFIGURATION)
    variables = {"XDG_CONFIG_HOME": str(folder), "LC_ALL": "C.UTF-8", "LANGUAGE": "C"}
    return Window.launch("galculator", execute=True, private=False if headed else None, env=variables)


def draw_sum(seed: int) -> tuple[str, int]:
    """Eight presses with "=". The result has three digits or more, so that stray presses hardly ever spell it."""
    rng = random.Random(seed)
    a, b, c = rng.randrange(40, 100), rng.randrange(5, 10), rng.randrange(10, 100)
    x, y = rng.randrange(600, 1000), rng.randrange(100, 500)
    sums = [(f"{a} * {b} + {c}", a * b + c), (f"{a} * {b} - {c}", a * b - c), (f"{x} + {y}", x + y)]
    return sums[seed % len(sums)]


def _all_keys_are_up(window: Observation) -> bool:
    return not any(key.value for key in window.controls if key.actions)


class Calculation(WindowTask):
    live = False

    def __init__(self, window: Window, seed: int) -> None:
        expression, result = draw_sum(seed)
        self.plan = [*expression.replace(" ", ""), "="]
        super().__init__(window, f"Work out {expression} on the calculator.", str(result), execute=True)

    def press(self, control: Control) -> Observation:
        # A key stays down for a tenth of a second. A model must never see that, or its requests would vary with load.
        return self.window.press(control, until=_all_keys_are_up)

    def is_reached(self, observation: Observation) -> bool:
        return [control.value for control in observation.controls if control.role == "textbox"] == [self.expected]

    def right_key(self) -> str | None:
        """Known only while every press has followed the plan: after a slip, many ways lead on."""
        if self.pressed != self.plan[: len(self.pressed)]:
            return None
        return "done" if self.pressed == self.plan else f"press {self.plan[len(self.pressed)]}"
