"""pytest in a process of its own, followed through the events that plugin/listing.py writes."""

from __future__ import annotations

import contextlib
import json
import os
import signal
import subprocess
import sys
import tempfile
import threading
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, BinaryIO

import anyio
from anyio.abc import Process

from pytest_s1a.core.text import printable

Progress = Callable[[int, int], Awaitable[None]]

_POLL_SECONDS = 0.1
_GRACE_SECONDS = 15.0  # for an interrupted run to close its browser and finish its job folders


@dataclass
class Followed:
    facts: dict[str, Any] = field(default_factory=dict)  # the latest value of each event
    problems: list[str] = field(default_factory=list)
    output: str = ""
    status: int | None = None

    @property
    def complaint(self) -> str:
        """Why pytest itself gave up."""
        lines = [line.strip() for line in self.output.splitlines() if line.strip()]
        marked = [line.partition(" ")[2].strip() for line in lines if line.startswith(("ERROR: ", "E ", "Exit: "))]
        misused = [line for line in lines if ": error: " in line]
        return (misused or marked or lines or [f"pytest ended with status {self.status}."])[-1]


async def follow_pytest(arguments: Sequence[str], on_progress: Progress | None = None) -> Followed:
    """Cancelling it interrupts pytest as Ctrl-C would.

    pytest's output goes to standard error from the first episode on. A run that plays none has one line to say.
    """
    followed, shown = Followed(), 0
    _let_children_be_interrupted()
    with tempfile.TemporaryDirectory(prefix="s1a-") as scratch:
        events_path, output_path = Path(scratch, "events"), Path(scratch, "output")
        command = [sys.executable, "-m", "pytest", "-p", "pytest_s1a.plugin.listing", f"--events-file={events_path}"]
        with events_path.open("w+b") as events, output_path.open("wb") as sink, output_path.open("rb") as output:
            process = await anyio.open_process(
                [*command, f"--starter-pid={os.getpid()}", *arguments],
                stdin=subprocess.DEVNULL,
                stdout=sink,
                stderr=subprocess.STDOUT,
                env={**os.environ, "PYTHONIOENCODING": "utf-8"},
                start_new_session=True,  # or Ctrl-C would reach it twice, the second time while it saves
            )

            def catch_up() -> None:
                nonlocal shown
                _read_events(events, followed)
                followed.output += output.read().decode(errors="replace")
                if followed.facts.get("played"):
                    lines = followed.output[shown:].replace("\r", "").expandtabs().split("\n")
                    print("\n".join(map(printable, lines)), end="", file=sys.stderr, flush=True)
                    shown = len(followed.output)

            try:
                told = None
                while followed.status is None:
                    with anyio.move_on_after(_POLL_SECONDS):
                        followed.status = await process.wait()
                    catch_up()
                    count = followed.facts.get("done", 0), followed.facts.get("total", 0)
                    if on_progress and count[1] and count != told:
                        await on_progress(*(told := count))
            finally:
                with anyio.CancelScope(shield=True):
                    await _end(process)
                catch_up()
    return followed


def _let_children_be_interrupted() -> None:
    """What a script starts with & ignores SIGINT. A child would inherit that, but inherits no handler."""
    if signal.getsignal(signal.SIGINT) == signal.SIG_IGN and threading.current_thread() is threading.main_thread():
        signal.signal(signal.SIGINT, lambda *_: None)


def _read_events(events: BinaryIO, followed: Followed) -> None:
    for line in events.readlines():
        if not line.endswith(b"\n"):  # it is still being written
            events.seek(-len(line), os.SEEK_CUR)
        elif "problem" in (event := json.loads(line)):
            followed.problems.append(event["problem"])
        else:
            followed.facts.update(event)


async def _end(process: Process) -> None:
    with contextlib.suppress(ProcessLookupError):
        if process.returncode is None and sys.platform != "win32":
            process.send_signal(signal.SIGINT)
            try:
                with anyio.move_on_after(_GRACE_SECONDS):
                    await process.wait()
            finally:
                if process.returncode is None:
                    os.killpg(process.pid, signal.SIGKILL)
        elif process.returncode is None:
            process.terminate()
    await process.aclose()
