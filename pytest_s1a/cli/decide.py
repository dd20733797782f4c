"""Put one choice to a model."""

from __future__ import annotations

import argparse
import contextlib
import json
import sys
from pathlib import Path
from typing import Any

from pytest_s1a.cli.arguments import UsageError, print_json
from pytest_s1a.cli.asking import choice_question, choose, open_client
from pytest_s1a.core.errors import DataError
from pytest_s1a.core.files import expand_home
from pytest_s1a.core.text import printable
from pytest_s1a.data.json_text import JsonText, read_json
from pytest_s1a.recording import runtime


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--model", required=True, help="a name from `s1a list`, with :VERSION or :ID if need be")
    add("--state", required=True, metavar="JSON|@FILE", help="what the model sees: JSON, or a file that holds JSON")
    add("--option", required=True, action="append", metavar="KEY=TEXT", help="two or more; =TEXT may be left out")
    add("--rules", metavar="TEXT", help="the instructions")


def run(args: argparse.Namespace) -> int:
    question, state = choice_question(args.rules, _options(args.option)), _state(args.state)
    with contextlib.redirect_stdout(sys.stderr):  # libraries print as they load
        answer = runtime.run(choose(open_client(args.model), state, question))
    print_json(answer)
    return 0


def _options(given: list[str]) -> dict[str, str | None]:
    options: dict[str, str | None] = {}
    for option in given:
        key, _, text = (part.strip() for part in option.partition("="))
        if not key or key in options:
            cause = "repeats a key" if key else "has no key"
            raise UsageError(f'--option "{printable(option, 60)}" {cause}. Write KEY=TEXT, each with a key of its own.')
        options[key] = text or None
    return options


def _state(given: str) -> Any:
    if given.startswith("@"):
        return read_json(expand_home(given[1:]))
    try:
        json.loads(given)
    except ValueError as problem:
        raise UsageError(
            f'--state is not JSON ({problem}). Write an object such as \'{{"text": "…"}}\', '
            "a text in double quotes, or @FILE."
        ) from None
    except RecursionError:
        pass  # the reader below has the words for this
    try:
        return next(JsonText(Path("--state"), given.strip()).values())[1]
    except DataError as problem:
        raise UsageError(str(problem)) from None
