"""Running one contestant in a process and a folder of its own."""

import json
import os
import subprocess
import sys
import tempfile
import time
from functools import cache
from pathlib import Path

ROOT = Path(__file__).parents[2]
OURS, BARE, INSPECT, PYDANTIC = "ours", "bare_openjiuwen", "with_inspect", "with_pydantic_evals"
PEERS = {
    INSPECT: ("inspect-ai", ["inspect-ai==0.3.298"]),
    PYDANTIC: ("pydantic-evals", ["pydantic-evals==2.82.*", "pydantic-ai-slim==2.82.*"]),
}
QUIET = {
    "DO_NOT_TRACK": "1",
    "OTEL_SDK_DISABLED": "true",
    "LOGFIRE_SEND_TO_LOGFIRE": "false",
    "PYDANTIC_AI_NO_VERSION_CHECK": "1",
    "PYDANTIC_AI_NO_BANNER": "1",
    "PYTHON_DOTENV_DISABLED": "1",
}
HOMES = ("PYDANTIC_AI_HOME", "XDG_DATA_HOME", "XDG_CACHE_HOME", "XDG_RUNTIME_DIR")
UNWANTED = ("PYTHONDONTWRITEBYTECODE", "INSPECT_TELEMETRY", "TYPESAFE_", "OPENROUTER_", "OPENAI_")


def environment(folder):
    kept = {name: value for name, value in os.environ.items() if not name.startswith(UNWANTED)}
    return {**kept, **QUIET, **dict.fromkeys(HOMES, str(folder))}


@cache
def python_for(contestant):
    if contestant not in PEERS:
        return sys.executable
    name, packages = PEERS[contestant]
    venv = ROOT / ".venv-peers" / name
    if not list(venv.glob(f"lib/*/site-packages/{name.replace('-', '_')}")):
        subprocess.run([sys.executable, "-m", "venv", venv], check=True)
        subprocess.run([venv / "bin/python", "-m", "pip", "install", "-q", *packages], check=True)
    return venv / "bin/python"


def run(contestant, episodes, steps):
    """What the contestant reports, and when it was started."""
    command = [
        python_for(contestant),
        Path(__file__).parent / "contestants" / f"{contestant}.py",
        str(episodes),
        str(steps),
    ]
    with tempfile.TemporaryDirectory() as folder:
        started_at = time.time()
        output = subprocess.run(command, cwd=folder, env=environment(folder), stdout=subprocess.PIPE, check=True).stdout
    return {**json.loads(output.splitlines()[-1]), "started_at": started_at}
