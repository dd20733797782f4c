"""What the parts share: a figure with its target, the peers' environments, and a contestant's process."""

import fcntl
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

ROOT = Path(__file__).parents[2]
PEERS = Path(os.environ.get("S1A_PEERS") or ROOT / ".venv-peers").absolute()
RELEASE = "a7ed176"
REPEATS = 3
INSPECT = ("inspect-ai", "inspect-ai==0.3.298")
PYDANTIC = ("pydantic-evals", "pydantic-evals==2.82.*", "pydantic-ai-slim==2.82.*")
QUIET = {
    "DO_NOT_TRACK": "1",
    "OTEL_SDK_DISABLED": "true",
    "LOGFIRE_SEND_TO_LOGFIRE": "false",
    "PYDANTIC_AI_NO_VERSION_CHECK": "1",
    "PYDANTIC_AI_NO_BANNER": "1",
    "PYTHON_DOTENV_DISABLED": "1",
}
HOMES = ("PYDANTIC_AI_HOME", "XDG_DATA_HOME", "XDG_CACHE_HOME", "XDG_RUNTIME_DIR")
UNWANTED = (
    "PYTHONDONTWRITEBYTECODE",
    "INSPECT_TELEMETRY",
    "TYPESAFE_",
    "OPENROUTER_",
    "OPENAI_",
    "ANTHROPIC_",
    "AZURE_",
)


class Row(NamedTuple):
    """A figure. Without a bound it is only shown."""

    what: str
    value: float
    at_most: float | None = None
    at_least: float | None = None

    @property
    def met(self):
        """Written so that NaN meets no bound."""
        low, high = self.at_least, self.at_most
        return (low is None or self.value >= low) and (high is None or self.value <= high)

    def __str__(self):
        bounds = {"at least": self.at_least, "at most": self.at_most}
        target = " and ".join(f"{words} {bound:.4g}" for words, bound in bounds.items() if bound is not None)
        verdict = f", {target}: {'met' if self.met else 'MISSED'}" if target else ""
        return f"{self.what}: {self.value:.4g}{verdict}"


def environment(folder):
    kept = {name: value for name, value in os.environ.items() if not name.startswith(UNWANTED)}
    return {**kept, **QUIET, **dict.fromkeys(HOMES, str(folder))}


def peer_python(name, *requirements):
    """The interpreter of an environment that has these requirements. It is made anew when they change."""
    venv, wanted = PEERS / name, "\n".join(requirements)
    installed = venv / "installed.txt"
    PEERS.mkdir(parents=True, exist_ok=True)
    with (PEERS / f"{name}.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not installed.exists() or installed.read_text() != wanted:
            subprocess.run([sys.executable, "-m", "venv", "--clear", venv], check=True)
            subprocess.run([venv / "bin/python", "-m", "pip", "install", "-q", *requirements], check=True)
            installed.write_text(wanted)
    return venv / "bin/python"


def release(commit=RELEASE):
    """A folder with a release's files, from git. On PYTHONPATH it takes the place of the installed code."""
    folder = PEERS / commit
    if not folder.exists():
        archive = subprocess.run(["git", "archive", commit], cwd=ROOT, stdout=subprocess.PIPE, check=False)
        if archive.returncode:
            raise RuntimeError(f"This clone lacks commit {commit}. Fetch it with: git fetch --unshallow")
        PEERS.mkdir(parents=True, exist_ok=True)
        draft = Path(tempfile.mkdtemp(dir=PEERS))
        subprocess.run(["tar", "-x"], input=archive.stdout, cwd=draft, check=True)
        draft.rename(folder)
    return folder


def run(script, *arguments, python=sys.executable, env=None):
    """What a script of contestants/ reports on its last line, and when it was started."""
    command = [python, Path(__file__).parent / "contestants" / f"{script}.py", *map(str, arguments)]
    with tempfile.TemporaryDirectory() as folder:
        env = environment(folder) | (env or {})
        started_at = time.time()
        output = subprocess.run(command, cwd=folder, env=env, stdout=subprocess.PIPE, check=True).stdout
    return {**json.loads(output.splitlines()[-1]), "started_at": started_at}


def in_turns(contestants, repeats=REPEATS):
    """Each function's results. They take turns, so that a drift in the machine's speed reaches them all."""
    rounds = [{name: function() for name, function in contestants.items()} for _ in range(repeats)]
    return {name: [results[name] for results in rounds] for name in contestants}
