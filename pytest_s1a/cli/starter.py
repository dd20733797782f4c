"""The files that `s1a init` writes. hatch_build.py runs this on its own, so it imports nothing of ours."""

from __future__ import annotations

import tomllib
import zipfile
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import tomli_w

STARTER, TUTORIAL = "starter.zip", "tutorial.zip"  # the two archives in a wheel
SETTINGS = "pyproject.toml"
_FOLDERS = ("benchmarks", "fixtures", "cassettes")
_TUTORIAL_FOLDER = "examples/tutorial"
_TUTORIAL_FILES = ("README.md", "conftest.py", "helpdesk.py", "log.jsonl", "test_helpdesk.py", "tickets.csv")
_LEFTOVERS = (".pyc", ".journal", ".tmp")
_WORKFLOW = ".github/workflows/benchmarks.yml"
_GITIGNORE = "__pycache__/\n/.benchmarks/\n/results/\n*.journal\n.env\n"
_GITATTRIBUTES = (
    "# Data files are known by their hashes, so no checkout may change their line ends.\nfixtures/** -text\n"
    "cassettes/** linguist-generated\n"
)


def files(name: str = STARTER) -> dict[str, bytes]:
    """By path. A wheel has them in an archive; an editable install has the checkout."""
    archive = Path(__file__).with_name(name)
    if not archive.exists():
        return dict(_of_checkout(Path(__file__).parents[2], name))
    with zipfile.ZipFile(archive) as packed:
        return {path: packed.read(path) for path in packed.namelist()}


def pack(checkout: Path, archive: Path) -> None:
    """The archive's name says which of the two it is."""
    with zipfile.ZipFile(archive, "w") as packed:
        for name, content in _of_checkout(checkout, archive.name):
            # A ZipInfo has a fixed date, which keeps the wheel reproducible.
            packed.writestr(zipfile.ZipInfo(name), content, zipfile.ZIP_DEFLATED)


def _of_checkout(checkout: Path, archive: str) -> Iterator[tuple[str, bytes]]:
    return _tutorial(checkout) if archive == TUTORIAL else _starter(checkout)


def _tutorial(checkout: Path) -> Iterator[tuple[str, bytes]]:
    """By name, so that nothing is packed that following the tutorial in that folder leaves behind."""
    for name in _TUTORIAL_FILES:
        yield name, (checkout / _TUTORIAL_FOLDER / name).read_bytes()


def _starter(checkout: Path) -> Iterator[tuple[str, bytes]]:
    for folder in _FOLDERS:
        for path in sorted((checkout / folder).rglob("*")):
            name = path.relative_to(checkout)
            is_hidden = any(part.startswith(".") for part in name.parts)
            if path.is_file() and not is_hidden and path.suffix not in _LEFTOVERS:
                yield name.as_posix(), path.read_bytes()
    yield SETTINGS, _settings(tomllib.loads((checkout / SETTINGS).read_text(encoding="utf-8"))["tool"]).encode()
    yield _WORKFLOW, Path(__file__).with_name("workflow.yml").read_bytes()
    yield ".gitignore", _GITIGNORE.encode()
    yield ".gitattributes", _GITATTRIBUTES.encode()


def _settings(tool: Mapping[str, Any]) -> str:
    options = {"addopts": "--strict-markers", "markers": tool["pytest"]["ini_options"]["markers"]}
    remark = "# Without a key, a model replays the recordings of its stand_in, an open model. Every result says so.\n"
    return remark + tomli_w.dumps({"tool": {"pytest": {"ini_options": options}, "s1a": tool["s1a"]}})
