"""Write a starter project or the tutorial's sample, and leave every file that exists as it is."""

from __future__ import annotations

import argparse
import shlex
import sys
import tomllib
from pathlib import Path

import tomli_w

from pytest_s1a.cli import starter
from pytest_s1a.cli.arguments import print_json
from pytest_s1a.core.errors import SetupError
from pytest_s1a.core.files import expand_home
from pytest_s1a.core.settings import read_project
from pytest_s1a.core.text import printable
from pytest_s1a.report.notes import plural

_NEXT = {starter.STARTER: "pytest benchmarks -m blackjack --model=jev", starter.TUTORIAL: "s1a audit log.jsonl"}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("directory", nargs="?", type=Path, default=Path(), metavar="DIR", help="default: this folder")
    parser.add_argument("--tutorial", action="store_true", help="write the tutorial's app, log and benchmark instead")


def run(args: argparse.Namespace) -> int:
    folder = expand_home(args.directory)
    root = folder.absolute()
    archive = starter.TUTORIAL if args.tutorial else starter.STARTER
    files = starter.files(archive)
    _check_folders({parent for name in files for parent in (root / name).parents})
    lacking = _lacking_settings(root, files[starter.SETTINGS]) if starter.SETTINGS in files else None
    written = {name for name, content in files.items() if _create(root / name, content)}
    kept = [name for name, content in files.items() if name not in written and not _holds(root / name, content)]
    step = _NEXT[archive] if root.samefile(".") else f"cd {shlex.quote(str(folder))} && {_NEXT[archive]}"
    if sys.stdout.isatty():
        print(f"Wrote {plural(len(written), 'file')} to {printable(str(root))}.")
        if kept:
            print(f"These were there already, and differ from the shipped ones: {printable(', '.join(kept), 400)}.")
        print(f"Next: {printable(step)}")
    else:
        counts = {"written": len(written), "unchanged": len(files) - len(written) - len(kept), "kept": kept}
        print_json({"directory": str(root), **counts, "add_to_pyproject": lacking or None, "next": step})
    if lacking:
        print(f"Your {starter.SETTINGS} was left as it is. Add this to it:\n\n{lacking}", file=sys.stderr)
    return 0


def _check_folders(folders: set[Path]) -> None:
    """Before anything is written, so that a refusal leaves no half of a project."""
    for folder in sorted(folders):
        if (folder.exists() or folder.is_symlink()) and not folder.is_dir():
            raise SetupError(
                f"{folder} is not a folder, and the project needs one there. Move it, or name another DIR."
            )


def _lacking_settings(root: Path, shipped: bytes) -> str:
    """The tables of [tool.s1a] that the user's own pyproject.toml would need."""
    if not (root / starter.SETTINGS).is_file():
        return ""
    theirs, ours = read_project(root), tomllib.loads(shipped.decode())["tool"]["s1a"]
    models = {name: table for name, table in ours["models"].items() if name not in theirs["models"]}
    return tomli_w.dumps({"tool": {"s1a": {"models": models}}}) if models else ""


def _create(path: Path, content: bytes) -> bool:
    """False if something is there already."""
    path.parent.mkdir(parents=True, exist_ok=True)
    try:
        file = path.open("xb")
    except FileExistsError:
        return False
    try:
        with file:
            file.write(content)
    except BaseException:
        path.unlink()  # or the next `s1a init` would keep half a file as the user's own
        raise
    return True


def _holds(path: Path, content: bytes) -> bool:
    return path.is_file() and path.stat().st_size == len(content) and path.read_bytes() == content
