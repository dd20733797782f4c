"""--s1a-dry-run: what a run would play, and what it would call."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable
from functools import partial

import pytest

from pytest_s1a.analysis.rows import task_name
from pytest_s1a.core.errors import NotApplicable, S1AError
from pytest_s1a.core.scenario import turn_budget
from pytest_s1a.core.text import printable
from pytest_s1a.http.endpoints import HostedModel
from pytest_s1a.http.transport import APART, DECISION
from pytest_s1a.models.registry import Registry
from pytest_s1a.plugin.episode_runner import EpisodeRunner
from pytest_s1a.plugin.options import RunOptions
from pytest_s1a.plugin.selection import Planned, by_row
from pytest_s1a.recording.client import RecordedClient
from pytest_s1a.report.notes import plural


def show(session: pytest.Session, options: RunOptions, registry: Registry, plan: list[Planned]) -> None:
    lines = []
    for row, episodes in by_row(plan).items():
        try:
            account = _account(episodes, partial(EpisodeRunner, session.config, options, registry))
        except NotApplicable as reason:
            account = f"would be skipped: {reason}"
        except S1AError as error:
            account = f"would fail: {error}"
            session.testsfailed += 1
        first, last = episodes[0].seed, episodes[-1].seed
        seeds = f"seeds {first}–{last}" if first != last else f"seed {first}"
        lines.append(f"{task_name(row)} {row.model}: {plural(len(episodes), 'episode')} ({seeds}); {account}")
    if terminal := session.config.pluginmanager.get_plugin("terminalreporter"):
        terminal.write_sep("-", "s1a dry run")
        for line in [*lines, f"No model was called. Live calls would stop at ${options.max_cost:g} (--s1a-max-cost)."]:
            terminal.write_line(printable(line))


def _account(episodes: list[Planned], runner_of: Callable[[Planned], EpisodeRunner]) -> str:
    ways: Counter[str] = Counter()
    live: RecordedClient | None = None
    for runner in map(runner_of, episodes):  # one at a time, since a row may have 200,000
        traffic = runner.client.connection.traffic
        if traffic.replays and "evaluate" in runner.planned.benchmark.verbs and not traffic.stand_in:
            ways["replayed, apart from any new case"] += 1
        elif traffic.replays:
            ways[f"replayed from the stand-in {traffic.stand_in}" if traffic.stand_in else "replayed"] += 1
        elif _called(runner.planned, runner.client) or runner.planned.setup.scenario.record_http:
            live = runner.client
            ways["live"] += 1
        else:
            ways["in process"] += 1
    account = ", ".join(f"{count} {way}" for way, count in ways.items())
    if live is None:
        return f"{account}; no {'other ' * ('new' in account)}live call"
    planned = episodes[0]
    calls = _calls_per_episode(planned)
    parts = []
    for role, model in _called(planned, live).items():
        # Beside the agent's own turns, the chat model may be asked for one plan or value a turn.
        per_turn = (
            2
            if role == "chat" and (planned.setup.settings.get("rethink") or "browse" in planned.benchmark.verbs)
            else 1
        )
        tries = live.transport.settings(role).retries + 1
        bound = "a call a case" if calls is None else f"at most {calls * per_turn * ways['live']:,} calls"
        asked = model.asked or "the app's model"
        price = "" if live.transport.price(role).known else ", price unknown"
        parts.append(f"{bound} to {asked} at {model.origin} (up to {tries} tries each{price})")
    scenario = planned.setup.scenario
    parts += [f"the calls of the role {role} to {model}" for role, model in scenario.roles.items() if model]
    parts += ["the calls of its tools"] * scenario.record_http
    return f"{account}; {' and '.join(parts)}"


def _called(planned: Planned, client: RecordedClient) -> dict[str, HostedModel]:
    """Return the models under test that may be called, by their endpoints. Two of an app's may be one."""
    found: dict[str, HostedModel] = {}
    for name, model in client.connection.traffic.models.items():
        is_known = any((model.origin, model.asked) == (other.origin, other.asked) for other in found.values())
        if name == DECISION or (APART not in name and not is_known and _may_chat(planned, client)):
            found[name] = model
    return found


def _may_chat(planned: Planned, client: RecordedClient) -> bool:
    has_other_turns = bool(
        {"browse", "run_agent", "run_app"} & set(planned.benchmark.verbs) or planned.setup.settings.get("rethink")
    )
    return not client.decides or client.settings.is_hybrid or has_other_turns


def _calls_per_episode(planned: Planned) -> int | None:
    """None for cases that only the test itself knows."""
    setup = planned.setup
    if "audit" in planned.benchmark.verbs:
        return None
    if "evaluate" not in planned.benchmark.verbs:
        return turn_budget(setup.scenario)
    from pytest_s1a.runners.case_protocol import planned_calls

    return None if setup.data is None else planned_calls(setup.data, setup.settings)
