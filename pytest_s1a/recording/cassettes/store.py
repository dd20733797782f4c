"""Where cassettes and their journals are kept. Names are relative, with forward slashes."""

from __future__ import annotations

import re
import subprocess
from collections.abc import Sequence
from pathlib import Path

from pytest_s1a.core.errors import CassetteError, SetupError
from pytest_s1a.core.files import append_line, make_ignored_folder, write_atomically
from pytest_s1a.recording.cassettes.subjects import subject_in

MAX_CASSETTE_BYTES = 512 * 2**20  # 5,000 calls take about 8 MB; a chat arm's long transcripts take far more


def is_of_row(name: str, stem: str) -> bool:
    return name.startswith(stem) and bool(re.fullmatch(r"(seed-\d+|sample-[0-9a-f]+)\.json", name[len(stem) :]))


class CassetteStore:
    """`ignored` are folders to keep out of git if they have to be made, the outermost first."""

    def __init__(self, root: Path, *, shown_from: Path, ignored: Sequence[Path] = ()) -> None:
        self._root, self._shown_from, self._ignored = root, shown_from, ignored
        self.to_remove: list[str] = []  # once the run has come to its end
        self._git_ignores: dict[str, bool] = {}
        self._seeded_names: dict[str, list[str]] = {}
        self._subjects: dict[str, dict[str | None, str]] = {}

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
        """The cassettes of one row, whose names all start with `stem`."""
        folder = stem.rpartition("/")[0]
        names = (f"{folder}/{file.name}" for file in (self._root / folder).glob("*.json"))
        return sorted(name for name in names if is_of_row(name, stem))

    def has_seeded(self, stem: str) -> bool:
        """Whether the row has cassettes that are named by seed."""
        return bool(self._seeded(stem))

    def first_seeded(self, stem: str) -> str:
        return self._seeded(stem)[0]

    def seeded_about(self, stem: str, seed: int, subject: str) -> str | None:
        """The one of them whose first request has this subject."""
        usual = f"{stem}seed-{seed}.json"
        if subject_in(self.read(usual) or b"") == subject:
            return usual
        if stem not in self._subjects:
            self._subjects[stem] = {subject_in(self.read(name) or b""): name for name in self._seeded(stem)}
        is_damaged = self._subjects[stem].get(None) == usual
        return self._subjects[stem].get(subject, usual if is_damaged else None)

    def _seeded(self, stem: str) -> list[str]:
        if stem not in self._seeded_names:
            self._seeded_names[stem] = [name for name in self.names(stem) if name.startswith(f"{stem}seed-")]
        return self._seeded_names[stem]

    def remove_after_run(self, name: str) -> None:
        self.to_remove.append(name)

    def is_ignored_by_git(self, name: str) -> bool:
        """Also where there is no repository. Asked once: a row's cassettes share their folder."""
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
        """The path for a message."""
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
