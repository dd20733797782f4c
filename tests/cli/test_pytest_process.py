"""An interruption must reach pytest and stop it, or a cancelled run goes on paying for calls."""

import signal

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
