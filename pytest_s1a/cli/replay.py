"""Write two models playing one seed as a GIF."""

from __future__ import annotations

import argparse
from pathlib import Path

from pytest_s1a.analysis.rows import episode_name, model_name
from pytest_s1a.cli.arguments import UsageError, print_json
from pytest_s1a.cli.choosing import add_choice, choose
from pytest_s1a.core.errors import DataError, SetupError
from pytest_s1a.core.files import write_atomically
from pytest_s1a.plugin.flags import at_least


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_choice(parser, "the first that both played")
    add = parser.add_argument
    add("-o", "--output", type=Path, default=Path("replay.gif"), metavar="FILE", help="default: %(default)s")
    add("--speed", type=at_least(float, 0.001), metavar="X", help="1 is real time (default: what takes 3 to 20 s)")


def run(args: argparse.Namespace) -> int:
    from pytest_s1a.report.html import gif
    from pytest_s1a.report.html.replay import playback_of

    if args.output.suffix.lower() != ".gif":
        raise UsageError(f"-o {args.output} isn't the name of a GIF. End it in .gif.")
    choice = choose(args)
    key = choice.keys[0]
    sides = []
    for styled in choice.styled_rows:
        if (playback := playback_of(styled.row, key, Path())) is None:
            raise DataError(
                f"The steps of {model_name(styled.row)} aren't in these results. Name the run's job folders."
            )
        sides.append(gif.ModelPlayback(styled, playback))
    speed = args.speed or gif.fitting_speed(sides)
    row = choice.styled_rows[0].row
    name = choice.task.name
    try:
        write_atomically(args.output, gif.draw_gif(f"{name}, {episode_name(row, row.by_key[key])}", sides, speed))
    except OSError as error:
        raise SetupError(f"Can't write {args.output}: {error.strerror or error}. Name another file.") from None
    models = [model_name(styled.row) for styled in choice.styled_rows]
    print_json({"replay": str(args.output), "scenario": name, "seed": key.seed, "models": models, "speed": speed})
    return 0
