"""A desktop that stands in for the user's own, with test forms running on it."""

import contextlib
import ctypes.util
import shutil
import sys
import time
from pathlib import Path

import pytest

from pytest_s1a import S1AError, Window
from pytest_s1a.desktop.display import PrivateDesktop
from pytest_s1a.desktop.processes import ProcessGroup

FORM = [sys.executable, str(Path(__file__).with_name("form.py"))]

needs_desktop = pytest.mark.skipif(
    not (all(map(shutil.which, ("Xvfb", "dbus-daemon", "galculator"))) and ctypes.util.find_library("gtk-3")),
    reason="needs the packages xvfb, dbus, at-spi2-core and galculator",
)


def eventually(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "the condition never held"
        time.sleep(0.05)
    return result


def running_with(word):
    """The ids of live processes that have `word` in their environment or command."""
    found = []
    for folder in Path("/proc").glob("[0-9]*"):
        with contextlib.suppress(OSError):
            if word.encode() in (folder / "environ").read_bytes() + (folder / "cmdline").read_bytes():
                found.append(int(folder.name))
    return found


def labelled(observation, label):
    return next(control for control in observation.controls if control.label == label)


class Session:
    def __init__(self, processes):
        self._processes = processes
        self.environment = PrivateDesktop(processes).environment

    def start(self, name):
        return self._processes.start([*FORM, name], self.environment)

    def open(self, name):
        process = self.start(name)
        eventually(lambda: self._has_controls(name))
        return process

    def _has_controls(self, name):
        with contextlib.suppress(S1AError), Window.attach(name) as window:
            return window.read().controls


@contextlib.contextmanager
def users_session(monkeypatch):
    with contextlib.closing(ProcessGroup()) as processes:
        session = Session(processes)
        for name in ("AT_SPI_BUS_ADDRESS", "WAYLAND_DISPLAY"):
            monkeypatch.delenv(name, raising=False)
        for name in ("DISPLAY", "XAUTHORITY", "DBUS_SESSION_BUS_ADDRESS"):
            monkeypatch.setenv(name, session.environment[name])
        yield session
