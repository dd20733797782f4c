"""The files of a starter project. hatch_build.py runs this on its own, so it imports nothing of ours."""

from __future__ import annotations

import tomllib
import zipfile
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import tomli_w

ARCHIVE = "starter.zip"
SETTINGS = "pyproject.toml"
_FOLDERS = ("benchmarks", "fixtures", "cassettes")
_LEFTOVERS = (".pyc", ".journal", ".tmp")
_WORKFLOW = ".github/workflows/benchmarks.yml"
_GITIGNORE = "__pycache__/\n/.benchmarks/\n/results/\n*.journal\n.env\n"
_GITATTRIBUTES = (
    "# Data files are known by their hashes, so no checkout may change their line ends.\nfixtures/** -text\n"
)


def files() -> dict[str, bytes]:
    """By path. A wheel has them in an archive; an editable install has the checkout."""
    archive = Path(__file__).with_name(ARCHIVE)
    if not archive.exists():
        return dict(_of_checkout(Path(__file__).parents[2]))
    with zipfile.ZipFile(archive) as packed:
        return {name: packed.read(name) for name in packed.namelist()}


def pack(checkout: Path, archive: Path) -> None:
    with zipfile.ZipFile(archive, "w") as packed:
        for name, content in _of_checkout(checkout):
            # A ZipInfo has a fixed date, which keeps the wheel reproducible.
            packed.writestr(zipfile.ZipInfo(name), content, zipfile.ZIP_DEFLATED)


def _of_checkout(checkout: Path) -> Iterator[tuple[str, bytes]]:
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
