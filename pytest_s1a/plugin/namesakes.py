"""All the tests of one scenario, selected or not: a row's name mustn't hang on the selection."""

from __future__ import annotations

import contextlib
import inspect
from functools import cached_property
from pathlib import Path
from typing import Any

import pytest

from pytest_s1a.core.scenario import Scenario


def scenario_of(mark: pytest.Mark) -> Scenario | None:
    given = [*mark.args, *mark.kwargs.values()]
    return given[0] if mark.name == "s1a" and len(given) == 1 and isinstance(given[0], Scenario) else None


def tests_in(owner: Any, scenario: str, inherited: bool = False) -> list[str]:
    """The names of the scenario's tests in a module or class."""
    marks = getattr(owner, "pytestmark", [])
    marks = [getattr(mark, "mark", mark) for mark in (marks if isinstance(marks, list | tuple) else [marks])]
    named = [found.name for mark in marks if (found := scenario_of(mark))]
    marked = named[0] == scenario if named else inherited
    if inspect.isfunction(owner):
        return [""] if marked else []
    return [
        f"{name}.{inner}" if inner else name
        for name, member in vars(owner).items()
        if name.lower().startswith("test") and (inspect.isfunction(member) or inspect.isclass(member))
        for inner in tests_in(member, scenario, marked)
    ]


class TestFiles:
    """The files with benchmarks under one top folder of the project, or in its root."""

    def __init__(self, session: pytest.Session, folder: Path, *, recursive: bool) -> None:
        self._session, self._find = session, folder.rglob if recursive else folder.glob

    @cached_property
    def _sources(self) -> dict[Path, bytes]:
        files = {file for pattern in self._session.config.getini("python_files") for file in self._find(pattern)}
        sources = {}
        for file in files:
            with contextlib.suppress(OSError):
                sources[file] = file.read_bytes()
        return {file: source for file, source in sources.items() if b"mark.s1a" in source}

    def tests(self, scenario: str, *, beside: Path, mention: str = "") -> set[tuple[Path, str]]:
        """Each with its file. Only another file that holds the text `mention` is imported."""
        found: set[tuple[Path, str]] = set()
        for file, source in self._sources.items():
            if file != beside and mention.encode() in source:
                # A file that can't be imported has no tests, and says why when it is selected.
                with contextlib.suppress(Exception, pytest.skip.Exception):
                    module = pytest.Module.from_parent(self._session, path=file).obj
                    found.update((file, name) for name in tests_in(module, scenario))
        return found
