"""Where cassettes and their journals are kept. Names are relative, with forward slashes."""

from __future__ import annotations

import re
import subprocess
from collections.abc import Sequence
from pathlib import Path

from pytest_s1a.core.errors import CassetteError, SetupError
from pytest_s1a.core.files import append_line, make_ignored_folder, write_atomically
from pytest_s1a.recording.cassettes.seeded import SeedIndex

MAX_CASSETTE_BYTES = 512 * 2**20  # 5,000 calls take about 8 MB; a chat arm's long transcripts take far more
# By our own names, since vcrpy's cassettes may share the folder.
_GIT_ATTRIBUTES = "# Recorded by pytest-s1a. To review a change, use s1a compare.\n" + "".join(
    f"*{kind}-*.json linguist-generated gitlab-generated\n" for kind in ("seed", "sample")
)


def is_of_row(name: str, stem: str) -> bool:
    own = first_trial(name)[len(stem) :]
    return name.startswith(stem) and bool(re.fullmatch(r"(seed-\d+|sample-[0-9a-f]+)\.json", own))


def first_trial(name: str) -> str:
    """Return the name of the cassette of the same sample's first trial."""
    return re.sub(r"-trial\d+\.json$", ".json", name)


class CassetteStore:
    """`ignored` are folders to keep out of git if they have to be made, the outermost first."""

    def __init__(self, root: Path, *, shown_from: Path, ignored: Sequence[Path] = ()) -> None:
        self._root = root
        self._shown_from = shown_from
        self._ignored = ignored
        self.to_remove: list[str] = []  # once the run has come to its end
        self._git_ignores: dict[str, bool] = {}
        self._seed_index = SeedIndex(self.names, self.read)

    def read(self, name: str) -> bytes | None:
        path = self._root / name
        try:
            if path.stat().st_size > MAX_CASSETTE_BYTES:
                raise CassetteError(
                    f"{self.show(name)} is over the limit of {MAX_CASSETTE_BYTES // 2**20} MB. Delete it."
                )
            return path.read_bytes()
        except (FileNotFoundError, NotADirectoryError):
            return None
        except OSError as error:
            raise CassetteError(f"{self.show(name)} can't be read: {error.strerror}.") from None

    def write(self, name: str, text: str) -> None:
        try:
            write_atomically(self._prepared(name), text, durable=True)
            if not (attributes := self._root / ".gitattributes").exists():
                write_atomically(attributes, _GIT_ATTRIBUTES)
        except OSError as error:
            raise self._unwritable(name, error) from None

    def append(self, name: str, line: str) -> None:
        try:
            append_line(self._prepared(name), line)
        except OSError as error:
            raise self._unwritable(name, error) from None

    def remove(self, name: str) -> None:
        (self._root / name).unlink(missing_ok=True)

    def has_cassettes(self, folder: str) -> bool:
        return any((self._root / folder).glob("*.json"))

    def names(self, stem: str) -> list[str]:
        """List the cassettes of one row, whose names all start with `stem`."""
        folder = stem.rpartition("/")[0]
        names = (f"{folder}/{file.name}" for file in (self._root / folder).glob("*.json"))
        return sorted(name for name in names if is_of_row(name, stem))

    def find_seeded(self, stem: str, seed: int, subject: str | None) -> str | None:
        return self._seed_index.find(stem, seed, subject)

    def remove_after_run(self, name: str) -> None:
        self.to_remove.append(name)

    def is_ignored_by_git(self, name: str) -> bool:
        """Tell whether git leaves the file alone, as it does where there is no repository."""
        if name not in self._git_ignores:
            self._git_ignores[name] = self._ask_git(name)
        return self._git_ignores[name]

    def _ask_git(self, name: str) -> bool:
        path = self._prepared(name)
        try:
            folder = next(parent for parent in path.parents if parent.is_dir())
            asked = subprocess.run(
                ["git", "check-ignore", "-q", str(path)], cwd=folder, capture_output=True, timeout=10
            )
        except (OSError, subprocess.SubprocessError):
            return True
        return asked.returncode != 1

    def show(self, name: str) -> str:
        """Return the path for a message."""
        path = self._root / name
        return str(path.relative_to(self._shown_from) if path.is_relative_to(self._shown_from) else path)

    def _prepared(self, name: str) -> Path:
        for folder in self._ignored:
            make_ignored_folder(folder)
        return self._root / name

    def _unwritable(self, name: str, error: OSError) -> SetupError:
        # Going on would pay for calls that can't be kept.
        return SetupError(
            f"{self.show(name)} can't be written: {error.strerror}. Make room, or name another folder with "
            "--s1a-cassettes, and run the command again."
        )
