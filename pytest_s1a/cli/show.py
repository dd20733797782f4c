"""Print one episode's whole conversation, for two models side by side."""

from __future__ import annotations

import argparse
import shutil

from pytest_s1a.analysis.pairs import obstacles
from pytest_s1a.analysis.rows import episode_name
from pytest_s1a.cli.choosing import Choice, add_choice, choose
from pytest_s1a.core.episode import EpisodeKey
from pytest_s1a.core.errors import DataError
from pytest_s1a.core.text import printable
from pytest_s1a.report import conversation, layout
from pytest_s1a.storage.load import stored_episode


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_choice(parser, "where the scores differ most, or else the lowest")


def run(args: argparse.Namespace) -> int:
    choice = choose(args)
    key = min(choice.keys, key=lambda key: _rank(choice, key))
    episodes = []
    for styled in choice.styled_rows:
        if (episode := stored_episode(styled.row, key)) is None:
            raise DataError(f"A saved run holds no text of {styled.name}. Name the run's results folder.")
        episodes.append(episode)
    rows = [styled.row for styled in choice.styled_rows]
    names = [styled.name for styled in choice.styled_rows]
    title = f"{choice.task.name}, {episode_name(rows[0], rows[0].by_key[key])}: {' and '.join(names)}"
    if differences := obstacles(rows[0], rows[-1]):
        title += printable(f", from runs that differ in {', '.join(differences)}")
    said = [conversation.entries(episode, choice.sample) for episode in episodes]
    verdicts = [conversation.verdict(episode, choice.sample) for episode in episodes]
    width = shutil.get_terminal_size().columns
    print("\n".join([*layout.wrap(title, width), "", *conversation.side_by_side(names, said, verdicts, width)]))
    return 0


def _rank(choice: Choice, key: EpisodeKey) -> tuple[float, float]:
    outcomes = [styled.row.by_key[key] for styled in choice.styled_rows]
    scores = [outcome.samples.get(choice.sample or "", outcome.score) for outcome in outcomes]
    return min(scores) - max(scores), min(scores)
