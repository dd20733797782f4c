"""Where cassettes and their journals are kept. Names are relative, with forward slashes."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path

from pytest_s1a.core.errors import CassetteError, SetupError
from pytest_s1a.core.files import append_line, make_ignored_folder, write_atomically

MAX_CASSETTE_BYTES = 512 * 2**20  # 5,000 calls take about 8 MB; a chat arm's long transcripts take far more


class CassetteStore:
    """`ignored` are folders to keep out of git if they have to be made, the outermost first."""

    def __init__(self, root: Path, *, shown_from: Path, ignored: Sequence[Path] = ()) -> None:
        self._root, self._shown_from, self._ignored = root, shown_from, ignored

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
        return any((self._root / folder).glob("*seed-*.json"))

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
