"""What a run was made with: package versions, the git commit and the platform."""

from __future__ import annotations

import os
import platform
import re
import subprocess
from importlib import metadata
from pathlib import Path
from typing import Any

_OURS = "pytest-s1a"
_GIT_SECONDS = 10


def provenance(root: Path) -> dict[str, Any]:
    commit = _git(root, "rev-parse", "HEAD")
    changes = _git(root, "status", "--porcelain") if commit else None
    return {
        "packages": {name: version for name in _packages() if (version := _version(name))},
        "git": {"commit": commit, "dirty": None if changes is None else bool(changes)},
        "platform": machine(),
    }


def machine() -> dict[str, Any]:
    """Enough to judge a timing by, and nothing that names the machine. The keys are pytest-benchmark's."""
    return {
        "system": platform.system(),
        "machine": platform.machine(),
        "python_implementation": platform.python_implementation(),
        "python_version": platform.python_version(),
        "cpu": {"brand_raw": _processor(), "count": os.cpu_count()},
    }


def is_this_machine(stored: Any) -> bool:
    match stored:
        case {"system": system, "cpu": {"brand_raw": processor}}:
            return (system, processor) == (platform.system(), _processor())
    return False


def _processor() -> str:
    try:
        with Path("/proc/cpuinfo").open(encoding="utf-8", errors="replace") as lines:
            return next((line.partition(":")[2].strip() for line in lines if line.startswith("model name")), "")
    except OSError:
        return platform.processor()


def _packages() -> list[str]:
    """Ours, and all that it or an extra needs to play an episode."""
    requirements = (metadata.requires(_OURS) or []) if _version(_OURS) else []
    playing = (line for line in requirements if not re.search(r"extra == .(test|lint)", line))
    return [_OURS, *sorted({re.split(r"[^\w.-]", line)[0] for line in playing})]


def _version(package: str) -> str | None:
    try:
        return metadata.version(package)
    except metadata.PackageNotFoundError:
        return None


def _git(root: Path, *arguments: str) -> str | None:
    # Without optional locks, a run never gets in the way of the user's own git command.
    command = ["git", "--no-optional-locks", *arguments]
    try:
        done = subprocess.run(command, cwd=root, capture_output=True, timeout=_GIT_SECONDS, check=True)
    except (OSError, subprocess.SubprocessError):
        return None
    return done.stdout.decode(errors="replace").strip()
