"""Benchmarks as test cases: can a decision model take the chat model's place in an agent?

These names are the whole public API. They load on first use, because pytest imports this package in every run.
"""

from __future__ import annotations

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from pytest_s1a.browser.task import WebTask as WebTask
    from pytest_s1a.core.episode import Episode as Episode
    from pytest_s1a.core.errors import DataError as DataError
    from pytest_s1a.core.errors import S1AError as S1AError
    from pytest_s1a.core.questions import Question as Question
    from pytest_s1a.core.scenario import Environment as Environment
    from pytest_s1a.core.scenario import Scenario as Scenario
    from pytest_s1a.core.scenario import View as View
    from pytest_s1a.data.case import Case as Case
    from pytest_s1a.data.formats import read_cases as read_cases
    from pytest_s1a.data.records import read_records as read_records
    from pytest_s1a.desktop.inspector import Inspector as Inspector
    from pytest_s1a.desktop.observation import Control as Control
    from pytest_s1a.desktop.observation import Observation as Observation
    from pytest_s1a.desktop.window import Window as Window
    from pytest_s1a.integrations.openjiuwen.guard import DecisionRail as DecisionRail
    from pytest_s1a.integrations.openjiuwen.slot import SlotModel as SlotModel

__version__ = "0.3.0"

_HOMES = {
    "Case": "data.case",
    "Control": "desktop.observation",
    "DataError": "core.errors",
    "DecisionRail": "integrations.openjiuwen.guard",
    "Environment": "core.scenario",
    "Episode": "core.episode",
    "Inspector": "desktop.inspector",
    "Observation": "desktop.observation",
    "Question": "core.questions",
    "S1AError": "core.errors",
    "Scenario": "core.scenario",
    "SlotModel": "integrations.openjiuwen.slot",
    "View": "core.scenario",
    "WebTask": "browser.task",
    "Window": "desktop.window",
    "read_cases": "data.formats",
    "read_records": "data.records",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
