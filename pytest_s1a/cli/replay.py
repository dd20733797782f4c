"""Write two models playing one seed as a GIF."""

from __future__ import annotations

import argparse
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from pytest_s1a.cli.arguments import UsageError, add_results, print_json
from pytest_s1a.core.errors import DataError, SetupError
from pytest_s1a.core.files import write_atomically
from pytest_s1a.core.text import printable, suggest
from pytest_s1a.plugin.flags import at_least, model_names

if TYPE_CHECKING:
    from pytest_s1a.report.html.tasks import StyledRow, Task


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_results(parser)
    add = parser.add_argument
    add("-o", "--output", type=Path, default=Path("replay.gif"), metavar="FILE", help="default: %(default)s")
    add("--scenario", metavar="NAME", help="as the table names it; needed where the results hold several")
    add("--model", action="append", default=[], metavar="A,B", help="left and right (default: the first two)")
    add("--seed", type=at_least(int, 0), metavar="S", help="default: the first that both played")
    add("--speed", type=at_least(float, 0.001), metavar="X", help="1 is real time (default: what takes 3 to 20 s)")


def run(args: argparse.Namespace) -> int:
    from pytest_s1a.report.html import gif
    from pytest_s1a.report.html.replay import playback_of
    from pytest_s1a.report.html.tasks import tasks_of
    from pytest_s1a.storage.load import read_rows

    if args.output.suffix.lower() != ".gif":
        raise UsageError(f"-o {args.output} isn't the name of a GIF. End it in .gif.")
    task = _task(tasks_of(read_rows(args.results)), args.scenario)
    styled_rows = _styled_rows(task, model_names(args.model))
    seed = _seed(styled_rows, args.seed)
    sides = []
    for styled in styled_rows:
        if (playback := playback_of(styled.row, seed, Path())) is None:
            raise DataError(f"The steps of {styled.name} aren't in these results. Name the run's job folders.")
        sides.append(gif.ModelPlayback(styled, playback))
    speed = args.speed or gif.fitting_speed(sides)
    try:
        write_atomically(args.output, gif.draw_gif(f"{task.name}, seed {seed}", sides, speed))
    except OSError as error:
        raise SetupError(f"Can't write {args.output}: {error.strerror or error}. Name another file.") from None
    models = [styled.name for styled in styled_rows]
    print_json({"replay": str(args.output), "scenario": task.name, "seed": seed, "models": models, "speed": speed})
    return 0


def _task(tasks: Sequence[Task], name: str | None) -> Task:
    played = {task.name: task for task in tasks if task.styled_rows}
    if not played:
        raise DataError("These results hold no episode. Name those of a run that played some.")
    if name is None and len(played) > 1:
        raise UsageError(f"these results hold several scenarios. Name one with --scenario: {', '.join(played)}.")
    if name is not None and name not in played:
        raise UsageError(f'these results hold no scenario "{printable(name, 80)}". {suggest(name, played)}')
    return played[name or next(iter(played))]


def _styled_rows(task: Task, names: Sequence[str]) -> list[StyledRow]:
    newest = {styled.row.key.model: styled for styled in task.styled_rows}
    if len(names) > 2:
        raise UsageError(f"a replay shows two models, and --model names {len(names)}. Leave some out.")
    for name in names:
        if name not in newest:
            raise UsageError(f'"{printable(name, 80)}" didn\'t play {task.name}. {suggest(name, newest)}')
    return [newest[name] for name in names or list(newest)[:2]]


def _seed(styled_rows: Sequence[StyledRow], wanted: int | None) -> int:
    shared = set.intersection(*({outcome.seed for outcome in styled.row.outcomes} for styled in styled_rows))
    names = " and ".join(styled.name for styled in styled_rows)
    if not shared:
        raise DataError(f"{names} have no seed in common. Run them together.")
    if wanted is not None and wanted not in shared:
        raise UsageError(
            f"seed {wanted} wasn't played by {names}. Their seeds run from {min(shared)} to {max(shared)}."
        )
    return min(shared) if wanted is None else wanted
