"""A private Linux desktop: an X display with no screen, a session bus and an empty home."""

from __future__ import annotations

import io
import os
import secrets
import select
import shutil
import struct
from collections.abc import Callable
from urllib.parse import quote

from pytest_s1a.core.errors import NotApplicable, SetupError
from pytest_s1a.core.text import printable
from pytest_s1a.desktop.processes import ProcessGroup

_PACKAGES = {"Xvfb": "xvfb", "dbus-daemon": "dbus"}
_WIDTH, _HEIGHT = 1280, 960
_START_SECONDS = 60


class PrivateDesktop:
    """It ends with `processes`. Programs started with `environment` run on it, and get none of the user's keys."""

    def __init__(self, processes: ProcessGroup) -> None:
        for program, package in _PACKAGES.items():
            if shutil.which(program) is None:
                raise NotApplicable(
                    f"A private display and bus need {program}, which isn't on PATH. Install the package {package}."
                )
        self._processes = processes
        folder = processes.folder
        authority = folder / "Xauthority"
        authority.write_bytes(_new_authority())
        self.environment = {
            "PATH": os.environ.get("PATH", os.defpath),
            "HOME": str(folder),
            "XDG_RUNTIME_DIR": str(folder),
            "XAUTHORITY": str(authority),
            "LANG": "C.UTF-8",
            "GSETTINGS_BACKEND": "memory",
            "GSK_RENDERER": "cairo",
            "GIO_USE_VFS": "local",
            "QT_LINUX_ACCESSIBILITY_ALWAYS_ON": "1",
            "ATSPI_DBUS_IMPLEMENTATION": "dbus-daemon",
        }
        screen = ["-screen", "0", f"{_WIDTH}x{_HEIGHT}x24", "-fbdir", str(folder), "-nocursor"]
        # GLX costs most of the server's start. Xvfb picks a free display itself, so workers can't collide.
        server = ["-auth", str(authority), "-nolisten", "tcp", "-noreset", "-extension", "GLX"]
        number = self._start(lambda pipe: ["Xvfb", "-displayfd", str(pipe), *screen, *server])
        self.environment["DISPLAY"] = f":{number}"
        socket = f"--address=unix:path={quote(str(folder / 'bus'))}"
        self.environment["DBUS_SESSION_BUS_ADDRESS"] = self._start(
            lambda pipe: ["dbus-daemon", "--session", "--nofork", socket, f"--print-address={pipe}"]
        )

    def photograph(self, bounds: tuple[int, int, int, int] | None) -> bytes:
        """A part of the screen as PNG. Xvfb keeps the screen in an XWD file, whose last bytes are the pixels."""
        from PIL import Image

        pixels = (self._processes.folder / "Xvfb_screen0").read_bytes()[-4 * _WIDTH * _HEIGHT :]
        image = Image.frombytes("RGB", (_WIDTH, _HEIGHT), pixels, "raw", "BGRX")
        if bounds and min(bounds[2:]) > 0:
            x, y, width, height = bounds
            image = image.crop((x, y, x + min(width, _WIDTH), y + min(height, _HEIGHT)))
        png = io.BytesIO()
        image.save(png, "PNG")
        return png.getvalue()

    def _start(self, command_for: Callable[[int], list[str]]) -> str:
        """Start a server that writes its address to a pipe once it is ready."""
        reader, writer = os.pipe()
        command = command_for(writer)
        with os.fdopen(reader) as pipe:
            try:
                process = self._processes.start(command, self.environment, pass_fds=[writer])
            finally:
                os.close(writer)
            address = pipe.readline().strip() if select.select([pipe], [], [], _START_SECONDS)[0] else ""
        if not address:
            said = printable(self._processes.last_words(process), 200)
            raise SetupError(f"{command[0]} didn't start ({said}). Check its installation and the temporary folder.")
        return address


def _new_authority() -> bytes:
    """An Xauthority file with one cookie for any host and display. Without it, every local user could connect."""
    any_family = struct.pack(">H", 0xFFFF)
    host_display_scheme_cookie = (b"", b"", b"MIT-MAGIC-COOKIE-1", secrets.token_bytes(16))
    return any_family + b"".join(struct.pack(">H", len(part)) + part for part in host_display_scheme_cookie)
