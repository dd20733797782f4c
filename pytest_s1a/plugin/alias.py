"""`--model` as an alias of `--s1a-model`.

Declaring it would stop pytest wherever a plugin or a conftest declares it too, so the arguments are rewritten instead,
and only when nobody owns the flag.
"""

from __future__ import annotations

from collections.abc import Generator
from itertools import pairwise
from pathlib import Path

import pytest

FLAG = "--model"
_HIDDEN = "--s1a-model-alias"
_parser = pytest.StashKey[pytest.Parser]()
_handed_over = pytest.StashKey[bool]()


def rewrite(config: pytest.Config, parser: pytest.Parser, args: list[str]) -> Generator[None, None, None]:
    """Wraps the loading of the first conftests."""
    end = args.index("--") if "--" in args else len(args)
    if not any(arg.partition("=")[0] == FLAG for arg in args[:end]) or _is_owned(parser):
        return (yield)
    joined = _joined(args[:end])
    # Taken for a path, the value in `--model jev` would keep the conftests under `testpaths` from loading.
    paths = config.known_args_namespace.file_or_dir
    for flag, value in pairwise(args[:end]):
        if flag == FLAG and value in paths and not Path(value.partition("::")[0]).exists():
            paths.remove(value)
    yield
    if not _is_owned(parser):
        args[:end] = [_HIDDEN + arg.removeprefix(FLAG) if arg.startswith(f"{FLAG}=") else arg for arg in joined]
        config.stash[_parser] = parser
    return None


def hand_over(config: pytest.Config) -> None:
    """If a conftest found during collection has declared the flag after all, give it its value."""
    parser = config.stash.get(_parser, None)
    if parser is None or is_handed_over(config) or not _is_owned(parser):
        return
    config.stash[_handed_over] = True
    unset = vars(parser.parse_known_args([]))
    given = vars(parser.parse_known_args([f"{FLAG}={value}" for value in config.option.s1a_model_alias or ()]))
    for name, value in given.items():
        if value != unset.get(name):
            setattr(config.option, name, value)


def is_handed_over(config: pytest.Config) -> bool:
    return config.stash.get(_handed_over, False)


def _is_owned(parser: pytest.Parser) -> bool:
    # Parsing a probe would run the owner's own checks on it, so look at the declarations.
    groups = [parser._anonymous, *parser._groups]
    return any(FLAG in option.names() for group in groups for option in group.options)


def _joined(args: list[str]) -> list[str]:
    joined: list[str] = []
    for arg in args:
        if joined and joined[-1] == FLAG and not arg.startswith("-"):
            joined[-1] = f"{FLAG}={arg}"
        else:
            joined.append(arg)
    return joined
