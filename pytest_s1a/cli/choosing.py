"""Choosing one episode of stored results, and one or two models that played it, for `s1a show` and `s1a replay`."""

from __future__ import annotations

import argparse
from collections.abc import Sequence
from dataclasses import dataclass
from difflib import get_close_matches
from pathlib import Path

from pytest_s1a.analysis.rows import Row, task_name
from pytest_s1a.cli.arguments import UsageError, add_results
from pytest_s1a.core.episode import EpisodeKey
from pytest_s1a.core.errors import DataError
from pytest_s1a.core.identity import id_in, shown_id
from pytest_s1a.core.text import printable, suggest
from pytest_s1a.plugin.flags import at_least, model_names
from pytest_s1a.report.html.tasks import StyledRow, Task, tasks_of
from pytest_s1a.storage.load import read_rows

_IDS_LISTED = 20


@dataclass(frozen=True)
class Choice:
    task: Task
    styled_rows: list[StyledRow]
    keys: list[EpisodeKey]  # the episodes that fit the arguments, and that all of those models played
    sample: str | None  # its name in the rows, if --sample was given


def add_choice(parser: argparse.ArgumentParser, default: str) -> None:
    add_results(parser)
    add = parser.add_argument
    add("--scenario", metavar="NAME", help="as the table names it; needed where the results hold several")
    add("--model", action="append", default=[], metavar="A,B", help="left and right (default: the first two)")
    which = parser.add_mutually_exclusive_group()
    which.add_argument("--sample", metavar="ID", help=f"the sample's id (default: {default})")
    which.add_argument("--seed", type=at_least(int, 0), metavar="S", help="or its seed")
    add("--trial", type=at_least(int, 1), metavar="K", help="which of its trials")


def choose(args: argparse.Namespace) -> Choice:
    task = _task(tasks_of(read_rows(args.results)), args.scenario)
    styled_rows = _styled_rows(task, model_names(args.model))
    first = styled_rows[0].row
    names = " and ".join(styled.name for styled in styled_rows)
    keys = sorted(set.intersection(*(set(styled.row.by_key) for styled in styled_rows)))
    if not keys:
        raise DataError(f"{names} have no seed in common. Run them together.")
    sample = None if args.sample is None else _sample(first, args.sample)
    fitting = [key for key in keys if args.seed in (None, key.seed) and sample in (None, *first.by_key[key].samples)]
    if not fitting:
        what = f"seed {args.seed}" if sample is None else f'"{printable(args.sample, 80)}"'
        raise UsageError(f"{what} wasn't played by {names}. Their seeds run from {keys[0].seed} to {keys[-1].seed}.")
    if not (trials := [key for key in fitting if args.trial in (None, key.trial)]):
        raise UsageError(f"trial {args.trial} wasn't played by {names}. Their last is {max(k.trial for k in fitting)}.")
    return Choice(task, styled_rows, trials, sample)


def _sample(row: Row, wanted: str) -> str:
    ids = {id_in(identity): name for name, identity in row.identities.items() if id_in(identity)}
    if not ids:
        raise UsageError(f"the samples of {row.key.scenario} have no ids. Name one with --seed.")
    if shown_id(wanted) not in ids:
        known = suggest(wanted, get_close_matches(wanted, ids, n=_IDS_LISTED, cutoff=0))
        raise UsageError(f'no sample has the id "{printable(wanted, 80)}". {known}')
    return ids[shown_id(wanted)]


def _task(tasks: Sequence[Task], name: str | None) -> Task:
    played = {task.name: task for task in tasks if task.styled_rows}
    # Where a scenario was played on several sets of data, its plain name stands for the newest.
    newest = {task_name(task.styled_rows[0].row.key): task for task in sorted(played.values(), key=_latest_job)}
    if not played:
        raise DataError("These results hold no episode. Name those of a run that played some.")
    if name is None and len(newest) > 1:
        raise UsageError(f"these results hold several scenarios. Name one with --scenario: {', '.join(played)}.")
    if name is not None and name not in played | newest:
        raise UsageError(f'these results hold no scenario "{printable(name, 80)}". {suggest(name, played)}')
    return (played | newest)[name or next(iter(newest))]


def _latest_job(task: Task) -> str:
    """The name of a job folder starts with its time."""
    return max((Path(folder).name for styled in task.styled_rows for folder in styled.row.job_dirs), default="")


def _styled_rows(task: Task, names: Sequence[str]) -> list[StyledRow]:
    newest = {styled.row.key.model: styled for styled in task.styled_rows}
    if len(names) > 2:
        raise UsageError(f"two models can be shown, and --model names {len(names)}. Leave some out.")
    for name in names:
        if name not in newest:
            raise UsageError(f'"{printable(name, 80)}" didn\'t play {task.name}. {suggest(name, newest)}')
    return [newest[name] for name in names or list(newest)[:2]]
