"""Paths, and writing files so that a crash or a full disk never leaves half of one."""

from __future__ import annotations

import contextlib
import io
import os
import stat
from collections.abc import Iterable, Iterator
from pathlib import Path


def expand_home(path: str | os.PathLike[str]) -> Path:
    """As a shell does: a name such as ~state.json stays as it is, where Path.expanduser would raise."""
    return Path(os.path.expanduser(path))  # noqa: PTH111


@contextlib.contextmanager
def as_private_as(sources: Iterable[Path]) -> Iterator[None]:
    """Keep what the process creates in the block from the group and from others, if any source is kept from them."""
    modes = [source.stat().st_mode for source in sources]
    mask = before = os.umask(0o077)
    for may_read, all_rights in ((stat.S_IRGRP, stat.S_IRWXG), (stat.S_IROTH, stat.S_IRWXO)):
        if not all(mode & may_read for mode in modes):
            mask |= all_rights
    os.umask(mask)
    try:
        yield
    finally:
        os.umask(before)


def write_atomically(path: Path, content: str | bytes, *, durable: bool = False) -> None:
    """Replace `path` in one step. `durable` also waits for the disk, for what would cost money to make again."""
    data = content.encode() if isinstance(content, str) else content
    path.parent.mkdir(parents=True, exist_ok=True)
    write_in_folder(str(path.parent), path.name, [data], durable=durable)


def write_in_folder(folder: str, name: str, pieces: Iterable[bytes], *, durable: bool = False) -> None:
    """The same, in a folder that exists. Without pathlib, which would double the time of an episode's small files."""
    draft = f"{folder}/.{os.urandom(6).hex()}.tmp"
    try:
        with open(draft, "xb", buffering=0) as file:  # noqa: PTH123
            for data in pieces:
                _write_whole(file, data)
            if durable:
                os.fsync(file.fileno())
        os.replace(draft, f"{folder}/{name}")  # noqa: PTH105
    except BaseException:
        with contextlib.suppress(OSError):
            Path(draft).unlink()
        raise


def append_line(path: Path, line: str) -> None:
    """Add a whole line or nothing."""
    data = line.encode() + b"\n"
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("ab", buffering=0) as file:
        size = file.seek(0, os.SEEK_END)
        try:
            _write_whole(file, data)
        except OSError:
            file.truncate(size)
            raise


def _write_whole(file: io.FileIO, data: bytes) -> None:
    written = 0
    while written < len(data):
        written += file.write(data[written:])


def make_ignored_folder(path: Path) -> None:
    """Create a folder that git ignores, whatever the project's .gitignore says. One that exists stays as it is."""
    try:
        path.mkdir(parents=True)
    except FileExistsError:
        return
    write_atomically(path / ".gitignore", "*\n")
