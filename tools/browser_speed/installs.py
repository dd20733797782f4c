"""What the other drivers run in: an environment each, variables that keep them offline, and a Chromium to attach to."""

from __future__ import annotations

import os
import shutil
import signal
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory

from pytest_s1a.browser.chromium import FLAGS, HEIGHT, LOOPBACK_FLAGS, WIDTH
from pytest_s1a.core.errors import SetupError

PEERS = Path(__file__).with_name("peers")
REPOSITORY = Path(__file__).parents[2]
INSTALLS = Path(os.environ.get("S1A_PEERS") or REPOSITORY).absolute()
MCP_PACKAGE = "@playwright/mcp@0.0.78"
START_SECONDS = 30

_OFFLINE = {
    "ANONYMIZED_TELEMETRY": "false",
    "BROWSER_USE_CLOUD_SYNC": "false",
    "BROWSER_USE_CLOUD_HINTS": "false",
    "BROWSER_USE_VERSION_CHECK": "false",
    "BROWSER_USE_CALCULATE_COST": "false",  # it would download a list of prices
    "BROWSER_USE_DISABLE_EXTENSIONS": "true",
    "BH_TELEMETRY": "false",
    "BH_UPDATE_CHECK": "false",
    "BH_REQUIRE_EXISTING_DAEMON": "1",  # else its command looks for a browser by itself
    "PYTHON_DOTENV_DISABLED": "1",  # browser-use would read the keys in this repository's .env
}


def python_with(package: str, pins_in: Path = PEERS) -> Path:
    """The interpreter of `.venv-PACKAGE`, which is made anew when its pins have changed."""
    folder, pins = INSTALLS / f".venv-{package}", pins_in / f"{package}.txt"
    python, installed = folder / "bin/python", folder / pins.name
    if not (installed.exists() and installed.read_bytes() == pins.read_bytes()):
        uv = [sys.executable, "-m", "uv", "--quiet"]
        subprocess.run([*uv, "venv", "--clear", "--python", sys.executable, folder], check=True)
        subprocess.run([*uv, "pip", "sync", "--python", python, pins], check=True)
        shutil.copy(pins, installed)
    return python


def mcp_script() -> Path:
    if not (shutil.which("npm") and shutil.which("node")):
        raise SetupError("Playwright MCP needs Node.js: install node and npm.")
    folder = INSTALLS / f".venv-playwright-mcp-{MCP_PACKAGE.rpartition('@')[2]}"
    script = folder / "node_modules/@playwright/mcp/cli.js"
    if not script.exists():
        install = ["npm", "install", "--silent", "--no-audit", "--no-fund", "--ignore-scripts", "--prefix"]
        subprocess.run([*install, str(folder), MCP_PACKAGE], check=True)
    return script


def offline_variables(home: Path) -> dict[str, str]:
    """A whole environment. It inherits no key, proxy or profile, and all that is written goes under `home`."""
    return {"PATH": os.environ["PATH"], "HOME": str(home), "TMPDIR": str(home), **_OFFLINE}


@contextmanager
def chromium_over_cdp(program: str, url: str = "about:blank") -> Iterator[str]:
    """A Chromium with the runner's flags and an empty profile, which resolves nothing but loopback. Gives its ws://."""
    with TemporaryDirectory(ignore_cleanup_errors=True) as profile:
        browser = subprocess.Popen(
            [
                *(program, *FLAGS, *LOOPBACK_FLAGS, "--headless", "--no-sandbox", f"--window-size={WIDTH},{HEIGHT}"),
                *("--remote-debugging-port=0", f"--user-data-dir={profile}", url),
            ],
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            start_new_session=True,  # Debian's launcher is a script, which passes no signal on
        )
        try:
            yield _address(Path(profile, "DevToolsActivePort"), browser)
        finally:
            with suppress(ProcessLookupError):
                os.killpg(browser.pid, signal.SIGKILL)
            browser.wait()


def _address(announcement: Path, browser: subprocess.Popen[bytes]) -> str:
    deadline = time.monotonic() + START_SECONDS
    while browser.poll() is None and time.monotonic() < deadline:
        if announcement.exists() and len(parts := announcement.read_text(encoding="utf-8").split()) == 2:
            return "ws://127.0.0.1:{}{}".format(*parts)
        time.sleep(0.05)
    raise SetupError("Chromium didn't start with a debugging port. Name another with --chromium.")
