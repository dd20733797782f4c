"""An interruption must reach pytest and stop it, or a cancelled run goes on paying for calls."""

import signal
import subprocess
import sys
import time

import anyio
import pytest

from pytest_s1a.cli.pytest_process import follow_pytest

SWALLOWING = """
import contextlib, signal

def test_swallows_the_interruption():
    with contextlib.suppress(KeyboardInterrupt):  # as Python does in a finalizer
        signal.raise_signal(signal.SIGINT)

def test_next():
    pass
"""


def test_pytest_can_be_interrupted_though_its_starter_ignores_ctrl_c(project):
    """As whatever a shell script starts with & does."""
    project.write("conftest.py", "import signal; signal.raise_signal(signal.SIGINT)")
    before = signal.signal(signal.SIGINT, signal.SIG_IGN)
    try:
        followed = anyio.run(follow_pytest, [])
        signal.raise_signal(signal.SIGINT)  # the starter itself still takes no notice
    finally:
        signal.signal(signal.SIGINT, before)
    assert "KeyboardInterrupt" in followed.output


def test_an_interruption_that_is_swallowed_still_ends_the_run(project):
    project.write("test_two.py", SWALLOWING)
    followed = anyio.run(follow_pytest, [])
    assert (followed.status, followed.facts["done"]) == (pytest.ExitCode.INTERRUPTED, 1)


# As on Windows, where a process keeps its parent's id for life.
WAITING = """
import os, pathlib, time

os.getppid = lambda parent=os.getppid(): parent

def test_waits():
    pathlib.Path("started").touch()
    try:
        time.sleep(120)
    except KeyboardInterrupt:
        pathlib.Path("interrupted").touch()
        raise
"""
STARTER = "import anyio; from pytest_s1a.cli.pytest_process import follow_pytest; anyio.run(follow_pytest, [])"


def appears(path):
    deadline = time.monotonic() + 60
    while not path.exists() and time.monotonic() < deadline:
        time.sleep(0.05)
    return path.exists()


@pytest.mark.parametrize("is_reaped", [True, False])
def test_pytest_stops_when_its_starter_is_killed(project, is_reaped):
    project.write("test_waiting.py", WAITING)
    with subprocess.Popen([sys.executable, "-c", STARTER], cwd=project.path) as starter:
        assert appears(project.path / "started")
        starter.kill()
        if is_reaped:
            starter.wait()
        assert appears(project.path / "interrupted")
