"""Starting programs so that none outlives this process, however it ends."""

from __future__ import annotations

import contextlib
import os
import shutil
import signal
import subprocess
import sys
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path

from pytest_s1a.core.errors import SetupError
from pytest_s1a.core.text import printable

_GRACE_SECONDS = 3
# Leads the process group, and reads a pipe that only this process holds open. If we are killed, it ends the group.
_WATCHDOG = f'trap "" TERM; read _; kill 0; sleep {_GRACE_SECONDS}; rm -rf -- "$0"; kill -9 0'


class ProcessGroup:
    """Programs, all that they start in turn, and a scratch folder. On Windows, only the programs themselves."""

    def __init__(self) -> None:
        self.folder = Path(tempfile.mkdtemp(prefix="s1a-"))
        self._logs: dict[subprocess.Popen[bytes], Path] = {}
        self._watchdog: subprocess.Popen[bytes] | None = None
        if sys.platform != "win32":
            self._watchdog = subprocess.Popen(
                ["/bin/sh", "-c", _WATCHDOG, self.folder],
                stdin=subprocess.PIPE,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                process_group=0,
            )

    def start(
        self, command: Sequence[str], environment: Mapping[str, str], pass_fds: Sequence[int] = ()
    ) -> subprocess.Popen[bytes]:
        log = self.folder / f"{len(self._logs)}.log"
        try:
            with log.open("wb") as output:
                process = subprocess.Popen(
                    command,
                    env=environment,
                    stdin=subprocess.DEVNULL,
                    stdout=output,
                    stderr=output,
                    pass_fds=pass_fds,
                    process_group=self._watchdog.pid if self._watchdog else None,
                )
        except OSError as error:
            raise SetupError(f"{printable(command[0])} can't be started: {error.strerror}. Check the file.") from None
        self._logs[process] = log
        return process

    def last_words(self, process: subprocess.Popen[bytes]) -> str:
        lines = self._logs[process].read_text(errors="replace").strip().splitlines()
        return lines[-1] if lines else "no output"

    def owns(self, pid: int | None) -> bool:
        if pid is None or self._watchdog is None:
            return any(process.pid == pid for process in self._logs)
        try:
            return os.getpgid(pid) == self._watchdog.pid
        except OSError:
            return False

    def close(self) -> None:
        # The latest first: an application goes before its bus and its display.
        for process in reversed(self._logs):
            process.terminate()
            try:
                process.wait(_GRACE_SECONDS)
            except subprocess.TimeoutExpired:
                process.kill()
                process.wait()
        if self._watchdog:
            with contextlib.suppress(ProcessLookupError, PermissionError):
                os.killpg(self._watchdog.pid, signal.SIGKILL)
            self._watchdog.communicate()
            self._watchdog = None
        shutil.rmtree(self.folder, ignore_errors=True)
