"""Playing a task through a driver, and what is kept of it."""

from __future__ import annotations

import time
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import mean, median

from pytest_s1a.core.errors import HarnessError
from tools.browser_speed.drivers import Driver
from tools.browser_speed.tasks import Step, Task

AWAIT_SECONDS = 10.0


@dataclass(frozen=True)
class TimedStep:
    operation: str
    acting_ms: float
    reading_ms: float
    was_early: bool  # the first reading lacked what the step awaits
    page: str  # the last reading

    @property
    def ms(self) -> float:
        return self.acting_ms + self.reading_ms


@dataclass(frozen=True)
class Timings:
    """One driver's rounds of one task."""

    rounds: Sequence[Sequence[TimedStep]]

    @property
    def steps(self) -> list[TimedStep]:
        return [step for steps in self.rounds for step in steps]

    @property
    def totals_ms(self) -> list[float]:
        return [sum(step.ms for step in steps) for steps in self.rounds]

    @property
    def early_readings(self) -> float:
        return mean(sum(step.was_early for step in steps) for steps in self.rounds)

    def median_ms(self, operation: str = "") -> float:
        return median(step.ms for step in self.steps if operation in ("", step.operation))


async def play(name: str, driver: Driver, task: Task) -> list[TimedStep]:
    await driver.open(task.url)
    steps = [await _take(name, driver, step) for step in task.steps]
    if not task.is_done(steps[-1].page):
        raise HarnessError(f"{name} took every step, and the task isn't done. It last read:\n{steps[-1].page}")
    return steps


async def _take(name: str, driver: Driver, step: Step) -> TimedStep:
    """A driver that reads too early reads again at once. That is its best case: an agent would spend a model call."""
    acting, reading, page = await driver.step(step)
    was_early, deadline = step.awaits not in page, time.monotonic() + AWAIT_SECONDS
    while step.awaits not in page:
        if time.monotonic() > deadline:
            raise HarnessError(f"{name} never read {step.awaits!r} after {step.operation} {step.name!r}:\n{page}")
        again = await driver.step(None)
        reading, page = reading + again.acting + again.reading, again.page
    return TimedStep(step.operation, acting * 1000, reading * 1000, was_early, page)
