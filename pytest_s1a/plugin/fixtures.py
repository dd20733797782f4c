"""The fixtures. `seed` is a parameter of each marked test, so that it shadows no other plugin's fixture."""

from __future__ import annotations

import copy
from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, cast

import pytest

if TYPE_CHECKING:
    from pytest_s1a.core.episode import Episode
    from pytest_s1a.integrations.openjiuwen.slot import SlotModel
    from pytest_s1a.plugin.episode_runner import EpisodeRunner


def _runner(request: pytest.FixtureRequest) -> EpisodeRunner:
    from pytest_s1a.plugin.session import session_of

    if request.node.get_closest_marker("s1a") is None:
        pytest.fail(f"{request.fixturename} needs a test with @pytest.mark.s1a(Scenario(...)).", pytrace=False)
    return session_of(request.config).runner(request.node)


@pytest.fixture
def slot_model(request: pytest.FixtureRequest) -> SlotModel:
    """The openJiuwen Model of this episode."""
    return cast("SlotModel", _runner(request).slot)


@pytest.fixture
def play(request: pytest.FixtureRequest) -> Callable[..., Episode]:
    """play(slot_model, environment, *, rails=()): an agent with the tools observe and act."""
    return partial(_runner(request).run, "play")


@pytest.fixture
def browse(request: pytest.FixtureRequest) -> Callable[..., Episode]:
    """browse(slot_model, WebTask(...), *, rails=()): an agent in a real browser."""
    return partial(_runner(request).run, "browse")


@pytest.fixture
def evaluate(request: pytest.FixtureRequest) -> Callable[..., Episode]:
    """evaluate(slot_model, cases): labelled questions."""
    return partial(_runner(request).run, "evaluate")


@pytest.fixture
def run_agent(request: pytest.FixtureRequest) -> Callable[..., Episode]:
    """run_agent(slot_model, build, query, *, score): your own agent, on one user turn or several."""
    return partial(_runner(request).run, "run_agent")


@pytest.fixture
def run_app(request: pytest.FixtureRequest) -> Callable[..., Episode]:
    """run_app(slot_model, app, *, score): an agent on any framework, behind a loopback OpenAI endpoint."""
    from pytest_s1a.plugin.session import session_of

    runner = _runner(request)
    async_tests = session_of(request.config).async_tests
    return lambda *args, **kwargs: runner.run("run_app", *args, loop=async_tests.loop_of(request.node), **kwargs)


@pytest.fixture
def audit(request: pytest.FixtureRequest) -> Callable[..., Episode]:
    """audit(slot_model, files): logged chat calls, with their answers as the reference."""
    return partial(_runner(request).run, "audit")


@pytest.fixture
def sample(request: pytest.FixtureRequest) -> Any:
    """This episode's entry of the scenario's `samples`."""
    planned = _runner(request).planned
    if not planned.setup.samples:
        pytest.fail(f"sample needs a scenario that has some: Scenario({planned.row.scenario!r}, samples=[...]).", False)
    return copy.deepcopy(planned.setup.samples[planned.seed])  # what one episode changes mustn't reach the next


@pytest.fixture
def s1a_settings(request: pytest.FixtureRequest) -> Mapping[str, Any]:
    """The scenario's settings and its `rules`, after pyproject.toml and --s1a-set."""
    setup = _runner(request).planned.setup
    return {"rules": setup.rules, **setup.settings}


@pytest.fixture
def s1a_data(request: pytest.FixtureRequest) -> Path | None:
    """The scenario's data file, or the one that --s1a-data names."""
    return _runner(request).planned.setup.data
