"""The manual's pages, and a shell in which to follow them as a reader would."""

import os
import re
import subprocess
import sys
from pathlib import Path

from tests.project import PLUGINS, REPOSITORY

# What the clock decides: a row's seconds and decide ms, which stand after its interval, and a hybrid's seconds.
_TIMES = re.compile(r"(\] )\S+( \S+ )\S+|[\d.]+(?= s,)")


def page(name):
    return (REPOSITORY / name).read_text(encoding="utf-8")


def blocks(name, language):
    return re.findall(rf"```{language}\n(.*?)```", page(name), re.DOTALL)


def commands(name):
    return [line for block in blocks(name, "sh") for line in block.replace("\\\n", "").splitlines()]


def session(name):
    """Each command after a `$` in the page's console blocks, with the output that is shown below it."""
    return re.findall(r"^\$ (.*)\n((?:(?!\$ ).*\n)*)", "".join(blocks(name, "console")), re.MULTILINE)


def shows(shown, printed):
    """Whether `printed` has the shown parts in their order. `...` stands for lines that the page leaves out."""
    rest = _comparable(printed)
    for part in map(_comparable, re.split(r"^\.\.\.$", shown, flags=re.MULTILINE)):
        if part.strip():
            if part not in rest:
                return False
            rest = rest[rest.index(part) + len(part) - 1 :]
    return True


def _comparable(text):
    lines = (_TIMES.sub(r"\1*\2*", " ".join(line.split())) for line in text.splitlines())
    return "\n" + "".join(f"{line}\n" for line in lines if line)


class Shell:
    """It has the package installed, and no key."""

    def __init__(self, folder):
        self.folder = folder
        ours = ("TYPESAFE_", "OPENROUTER_", "OPENAI_", "S1A_", "PYTEST_", "GITHUB_", "MAKE")
        self._environment = {name: value for name, value in os.environ.items() if not name.startswith(ours)} | {
            "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}",
            "COLUMNS": "100",
            "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1",
            "PYTEST_ADDOPTS": " ".join(PLUGINS),
        }

    def run(self, command, *, status=0):
        if command.startswith("cd "):
            self.folder /= command.removeprefix("cd ")
            return ""
        with self._open(command) as process:
            printed, _ = process.communicate()
        assert process.returncode == status, f"$ {command}\n{printed}"
        return printed

    def start(self, command):
        """With `exec`, a signal to the process reaches the command and not a shell around it."""
        return self._open(f"exec {command}")

    def _open(self, command):
        streams = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
        return subprocess.Popen(command, shell=True, cwd=self.folder, env=self._environment, text=True, **streams)
