"""Packs the files of `s1a init` into the wheel. An editable install reads them from the checkout instead."""

from __future__ import annotations

import runpy
import tempfile
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface


class StarterHook(BuildHookInterface):
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        self._scratch = tempfile.TemporaryDirectory()
        if version == "editable":
            return
        # By its path, since the package isn't installed where it is built.
        starter = runpy.run_path(str(Path(self.root, "pytest_s1a", "cli", "starter.py")))
        for name in (starter["STARTER"], starter["TUTORIAL"]):
            archive = Path(self._scratch.name, name)
            starter["pack"](Path(self.root), archive)
            build_data["force_include"][str(archive)] = f"pytest_s1a/cli/{name}"

    def finalize(self, version: str, build_data: dict[str, Any], artifact_path: str) -> None:
        self._scratch.cleanup()
