"""Servers in processes of their own, on loopback."""

import socket
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path

from tools.overhead import contest

CLIENT_KEY, PROVIDER_KEY = "sk-the-clients-own-key", "sk-the-providers-key"
HEADERS = {"authorization": f"Bearer {CLIENT_KEY}", "content-type": "application/json"}
_START_SECONDS = 120
_SETTINGS = """
[tool.s1a.models.hybrid]
kind = "jev"
url = "http://127.0.0.1:{decision_port}/v1/systemone"
escalate_below = 0.8
usd_per_million_input = 0.05

[tool.s1a.models.llm]
url = "http://127.0.0.1:{chat_port}/v1"
key_env = "PROVIDER_KEY"
usd_per_million_input = 2.5
usd_per_million_output = 10
"""


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


@contextmanager
def serving(command, port, folder, env=None, **popen):
    """The process, once it listens."""
    process = subprocess.Popen(
        list(map(str, command)), cwd=folder, env=contest.environment(folder) | (env or {}), **popen
    )
    try:
        deadline = time.monotonic() + _START_SECONDS
        while not listens(port):
            if process.poll() is not None or time.monotonic() > deadline:
                raise RuntimeError(f"This server didn't start: {' '.join(process.args)}")
            time.sleep(0.05)
        yield process
    finally:
        process.kill()
        process.wait()


def models(port, folder, chat_seconds=0, decision_seconds=0):
    script = Path(__file__).with_name("models.py")
    return serving([sys.executable, script, port, chat_seconds, decision_seconds], port, folder)


def proxy(port, folder, chat_port, decision_port, *flags):
    Path(folder, "pyproject.toml").write_text(_SETTINGS.format(chat_port=chat_port, decision_port=decision_port))
    command = [sys.executable, "-m", "pytest_s1a.cli", "proxy", "--model=hybrid", f"--port={port}", *flags]
    return serving(command, port, folder, {"S1A_PROXY_KEY": CLIENT_KEY, "PROVIDER_KEY": PROVIDER_KEY})


def listens(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0
