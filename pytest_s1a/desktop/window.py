"""One application's window: launch it or attach to it, read it, press a control and wait for the effect."""

from __future__ import annotations

import contextlib
import os
import shlex
import shutil
import sys
import time
from collections.abc import Callable, Mapping, Sequence
from typing import Literal, Self

from pytest_s1a.core.errors import HarnessError, NotApplicable, SetupError
from pytest_s1a.core.text import printable, suggest
from pytest_s1a.desktop.display import PrivateDesktop
from pytest_s1a.desktop.driver import PRESS, TOGGLE, Application, Driver, Gone, Snapshot, take_snapshot
from pytest_s1a.desktop.observation import Control, Observation, Refused
from pytest_s1a.desktop.processes import ProcessGroup
from pytest_s1a.desktop.redaction import Redactor
from pytest_s1a.desktop.sketch import sketch

DriverName = Literal["atspi", "xa11y"]

_POLL_SECONDS = 0.03
_LAUNCH_SECONDS = 60.0
_PATIENCE_SECONDS = 1.0  # a press may rightly change nothing, and only time can tell
_UNTIL_SECONDS = 20.0


class Window:
    """Made by `launch` or `attach`, and closed by `with` or `close`. Use it from one thread at a time."""

    def __init__(
        self,
        driver: Driver,
        application: Application,
        cleanup: contextlib.ExitStack,
        *,
        execute: bool,
        desktop: PrivateDesktop | None = None,
    ) -> None:
        self._driver = driver
        self._application = application
        self._cleanup = cleanup
        self._execute = execute
        self._desktop = desktop
        self._name = printable(application.name, 80)
        self._is_open = True

    @classmethod
    def launch(
        cls,
        command: str | Sequence[str],
        *,
        execute: bool = False,
        private: bool | None = None,
        env: Mapping[str, str] | None = None,
        driver: DriverName | None = None,
    ) -> Self:
        """Start a program (no shell reads `command`) and wait for its window. `close` ends all that was started.

        With `private` it gets a display, a bus and a home of its own. That is the default on Linux, unless there is
        a display and no Xvfb. `env` adds variables. Nothing can be pressed without `execute`.
        """
        words = _words(command)
        if private is None:
            has_display = bool(os.environ.get("DISPLAY") or os.environ.get("WAYLAND_DISPLAY"))
            private = _driver_name(driver) == "atspi" and not (has_display and shutil.which("Xvfb") is None)
        elif private and _driver_name(driver) != "atspi":
            raise SetupError("A private desktop needs Linux and the atspi driver. Pass private=False.")
        with contextlib.ExitStack() as cleanup:
            processes = cleanup.enter_context(contextlib.closing(ProcessGroup()))
            desktop = PrivateDesktop(processes) if private else None
            environment = desktop.environment if desktop else os.environ
            opened = cleanup.enter_context(contextlib.closing(_open_driver(driver, environment)))
            application = _start(words, {**environment, **(env or {})}, processes, opened)
            return cls(opened, application, cleanup.pop_all(), execute=execute, desktop=desktop)

    @classmethod
    def attach(cls, name: str, *, execute: bool = False, driver: DriverName | None = None) -> Self:
        """The one running application of this name, in any letter case. `close` leaves it running."""
        with contextlib.ExitStack() as cleanup:
            opened = cleanup.enter_context(contextlib.closing(_open_driver(driver, os.environ)))
            return cls(opened, _find(name, opened.applications()), cleanup.pop_all(), execute=execute)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._is_open = False
        self._cleanup.close()

    def read(self) -> Observation:
        """What is on screen now: the application's modal dialog if it has one, else its active or first window."""
        return self._snapshot().observation

    def press(self, control: Control, *, until: Callable[[Observation], bool] | None = None) -> Observation:
        """Press a control of an earlier `read`, and return the window once it has changed and come to rest.

        At rest means that two reads agree, or that `until` holds. A press without effect returns after a second.
        """
        if not self._execute:
            raise Refused(f"Nothing was pressed in {self._name}: its Window was opened without execute=True.")
        before = self._snapshot()
        node = before.nodes.get(control.id)
        # The label stays out of these messages: it may hold a secret.
        if node is None or (node.control.role, node.control.label) != (control.role, control.label):
            raise Refused(f"Nothing was pressed: the control is no longer in {self._name}'s window. Read it again.")
        if PRESS not in node.control.actions or not node.control.enabled:
            raise Refused(f"Nothing was pressed: that control of {self._name} is disabled, or isn't for pressing.")
        with contextlib.suppress(Gone):  # the next read tells whether the control went, or the whole window
            if not self._driver.press(node):
                raise HarnessError(f"{self._name} refused the press. Its toolkit may not offer it to this driver.")
        return self._wait(before.observation, node.control, until)

    def picture(self) -> bytes | str:
        """A PNG screenshot on a private desktop. Elsewhere, a redacted SVG drawing of the controls."""
        snapshot = self._snapshot()
        bounds = snapshot.window.control.bounds
        return self._desktop.photograph(bounds) if self._desktop else sketch(snapshot.observation, bounds)

    def _wait(self, before: Observation, pressed: Control, until: Callable[[Observation], bool] | None) -> Observation:
        started = time.monotonic()
        previous, has_changed = None, False
        while True:
            waited = time.monotonic() - started  # taken first, so that no verdict rests on an older read
            now = self.read()
            has_changed = has_changed or now != before
            out_of_patience = waited > _PATIENCE_SECONDS
            if until is None:
                if out_of_patience or (has_changed and now == previous and not _went_down(pressed, now)):
                    return now
            elif (has_changed or out_of_patience) and until(now):
                return now
            elif waited > _UNTIL_SECONDS:
                raise HarnessError(f"{self._name} didn't reach the awaited state {_UNTIL_SECONDS:.0f} s after a press.")
            previous = now
            time.sleep(_POLL_SECONDS)

    def _snapshot(self) -> Snapshot:
        if not self._is_open:
            raise HarnessError(f"This Window of {self._name} was closed. Launch it or attach to it again.")
        # For a moment there is no window while one gives way to the next, or a part goes while it is being read.
        deadline = time.monotonic() + _PATIENCE_SECONDS
        while True:
            is_last_try = time.monotonic() > deadline
            with contextlib.suppress(Gone):
                return take_snapshot(self._driver, self._application, time.time())
            if is_last_try:
                raise HarnessError(f"The window of {self._name} has closed. Open it again, then retry.")
            time.sleep(_POLL_SECONDS)


def _went_down(pressed: Control, now: Observation) -> bool:
    """Some keypads are made of toggles that spring back by a timer, and lose a press that comes before."""
    return pressed.role == TOGGLE and not pressed.value and any(c.id == pressed.id and c.value for c in now.controls)


def _words(command: str | Sequence[str]) -> list[str]:
    try:
        words = shlex.split(command, posix=sys.platform != "win32") if isinstance(command, str) else list(command)
    except ValueError as error:
        raise SetupError(f"The command can't be split into words: {error}. Check its quotes.") from None
    if not words:
        raise SetupError("The command is empty. Name the program to launch.")
    name = os.fspath(words[0]).strip('"')
    if (program := shutil.which(name)) is None:
        raise SetupError(f"{printable(name)} isn't installed, or isn't on PATH. Install it, then retry.")
    return [program, *words[1:]]


def _start(words: list[str], environment: Mapping[str, str], processes: ProcessGroup, driver: Driver) -> Application:
    """The launched application, once its window has stopped changing. It is known by its process, not its name."""
    process = processes.start(words, environment)
    name = printable(words[0])
    deadline = time.monotonic() + _LAUNCH_SECONDS
    previous: Observation | None = None
    while time.monotonic() < deadline:
        for application in driver.applications():
            if processes.owns(application.pid):
                with contextlib.suppress(Gone):
                    now = take_snapshot(driver, application, time.time()).observation
                    if previous is None:  # a window with a clock in it never comes to rest
                        restless_after = time.monotonic() + _PATIENCE_SECONDS
                    elif now == previous or time.monotonic() > restless_after:
                        return application
                    previous = now
        # A launcher may exit with 0 and leave the application running.
        if process.poll():
            said = printable(Redactor().redact(processes.last_words(process)), 200)
            raise SetupError(f"{name} exited with {process.returncode} ({said}). Make sure that it starts by itself.")
        time.sleep(_POLL_SECONDS)
    raise SetupError(
        f"{name} showed no accessible window within {_LAUNCH_SECONDS:.0f} s. Its toolkit must support accessibility."
    )


def _find(name: str, running: list[Application]) -> Application:
    found = [application for application in running if application.name.casefold() == name.casefold()]
    if len(found) > 1:
        raise SetupError(f'{len(found)} running applications are named "{printable(name)}". Close all but one.')
    if not found:
        others = {printable(application.name, 40) for application in running if application.name}
        hint = f" {suggest(name, others)}" if others else ""
        raise SetupError(f'No running application is named "{printable(name)}". Start it first.{hint}')
    return found[0]


def _driver_name(wanted: DriverName | None) -> DriverName:
    if wanted not in (None, "atspi", "xa11y"):
        raise SetupError(f'There is no driver {wanted!r}. Choose "atspi" or "xa11y".')
    return wanted or ("atspi" if sys.platform == "linux" else "xa11y")


def _open_driver(wanted: DriverName | None, environment: Mapping[str, str]) -> Driver:
    try:
        if _driver_name(wanted) == "atspi":
            from pytest_s1a.desktop.atspi import AtspiDriver

            return AtspiDriver(environment)
        from pytest_s1a.desktop.xa11y_driver import Xa11yDriver

        return Xa11yDriver()
    except ModuleNotFoundError as error:
        raise NotApplicable(f"Reading a window needs {error.name}. Run: pip install 'pytest-s1a[desktop]'") from None
