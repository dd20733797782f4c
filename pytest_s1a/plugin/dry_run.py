"""--s1a-dry-run: what a run would play, and what it would call."""

from __future__ import annotations

from collections import Counter

import pytest

from pytest_s1a.cassettes.tape import Live, Replay
from pytest_s1a.errors import NotApplicable, S1AError
from pytest_s1a.models.registry import Registry
from pytest_s1a.models.team import Team
from pytest_s1a.plugin.options import RunOptions
from pytest_s1a.plugin.player import Player
from pytest_s1a.plugin.selection import Planned, by_row
from pytest_s1a.results.notes import plural
from pytest_s1a.results.rows import task_name
from pytest_s1a.scenario import turn_budget
from pytest_s1a.text import printable


def show(session: pytest.Session, options: RunOptions, registry: Registry, plan: list[Planned]) -> None:
    lines = []
    for row, episodes in by_row(plan).items():
        try:
            account = _account([Player(session.config, options, registry, episode) for episode in episodes])
        except NotApplicable as reason:
            account = f"would be skipped: {reason}"
        except S1AError as error:
            account = f"would fail: {error}"
            session.testsfailed += 1
        seeds = f"seeds {episodes[0].seed}–{episodes[-1].seed}" if len(episodes) > 1 else f"seed {episodes[0].seed}"
        lines.append(f"{task_name(row)} {row.model}: {plural(len(episodes), 'episode')} ({seeds}); {account}")
    if terminal := session.config.pluginmanager.get_plugin("terminalreporter"):
        terminal.write_sep("-", "s1a dry run")
        for line in [*lines, f"No model was called. Live calls would stop at ${options.max_cost:g} (--s1a-max-cost)."]:
            terminal.write_line(printable(line))


def _account(players: list[Player]) -> str:
    ways: Counter[str] = Counter()
    live: Team | None = None
    for player in players:
        tape = player.team.line.tape
        if isinstance(tape, Replay):
            ways[f"replayed from the stand-in {tape.stand_in}" if tape.stand_in else "replayed"] += 1
        elif _goes_live(player, tape):
            live = player.team
            ways["live"] += 1
        else:
            ways["in process"] += 1
        del player.team
    account = ", ".join(f"{count} {way}" for way, count in ways.items())
    if live is None:
        return f"{account}; no live call"
    planned = players[0].planned
    calls = _calls_per_episode(planned)
    parts = []
    for role, speaker in live.line.tape.speakers.items():
        if role == "chat" and not _may_chat(planned, live):
            continue
        # Beside the agent's own turns, the chat model may be asked for one plan or value a turn.
        per_turn = (
            2
            if role == "chat" and (planned.setup.settings.get("rethink") or "browse" in planned.benchmark.verbs)
            else 1
        )
        tries = live.line.settings[role].retries + 1
        bound = "a call a case" if calls is None else f"at most {calls * per_turn * ways['live']:,} calls"
        price = "" if live.line.price(role).known else ", price unknown"
        parts.append(f"{bound} to {speaker.asked} at {speaker.origin} (up to {tries} tries each{price})")
    return f"{account}; {' and '.join(parts)}"


def _goes_live(player: Player, tape: Live) -> bool:
    return "decision" in tape.speakers or ("chat" in tape.speakers and _may_chat(player.planned, player.team))


def _may_chat(planned: Planned, team: Team) -> bool:
    has_other_turns = bool(
        {"browse", "run_agent"} & set(planned.benchmark.verbs) or planned.setup.settings.get("rethink")
    )
    return not team.decides or team.escalate_below is not None or has_other_turns


def _calls_per_episode(planned: Planned) -> int | None:
    """None for cases that only the test itself knows."""
    setup = planned.setup
    if "evaluate" not in planned.benchmark.verbs:
        return turn_budget(setup.scenario)
    from pytest_s1a.cases.protocol import planned_calls

    return None if setup.data is None else planned_calls(setup.data, setup.settings)
