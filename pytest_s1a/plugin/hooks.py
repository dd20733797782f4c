"""The hooks that a conftest or another plugin may implement."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any

import pytest


@pytest.hookspec
def pytest_s1a_models() -> Mapping[str, Callable[[Any], Any]] | None:
    """Add decision models that run in this process, as {name: factory}.

    The factory gets the model's settings, and is called once a process. What it returns has a method
    `decide(state, questions)`, which takes questions and returns `{"answers": ...}` as Jev's wire has them.
    """


@pytest.hookspec(firstresult=True)
def pytest_s1a_normalize_request(scenario: str, body: str) -> str | None:
    """Mask what changes from run to run in a request's body, such as a timestamp.

    A request then matches a recording if the two are equal once masked. What is sent and stored doesn't change.
    """
