"""Answering a model's calls of `inspect` and `prepare_fill`, for a fixed list of running applications."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from pytest_s1a.desktop.inspector import Inspector
from pytest_s1a.desktop.observation import Observation, Refused
from pytest_s1a.desktop.window import Window


class DesktopTools:
    """`call` blocks, returns JSON data and raises S1AError. When a call is cancelled, call `inspector.invalidate`."""

    def __init__(self, apps: Sequence[str]) -> None:
        self._apps = list(apps)
        self.definitions = Inspector.tools(self._apps)
        self.inspector = Inspector()

    def call(self, name: str, arguments: Mapping[str, Any]) -> dict[str, Any]:
        if name == "inspect":
            self.inspector.invalidate()  # an inspection that fails on its arguments has failed, too
        self._check(name, arguments)
        if name == "prepare_fill":
            return self.inspector.prepare_fill(**arguments)
        limits = {key: value for key, value in arguments.items() if key != "app"}
        return self.inspector.inspect(lambda: self._read(arguments["app"]), **limits)

    def _check(self, name: str, arguments: Mapping[str, Any]) -> None:
        schemas = {tool["name"]: tool["inputSchema"] for tool in self.definitions}
        if name not in schemas:
            raise Refused(f"There is no such tool. The tools are {' and '.join(schemas)}.")
        required, known = schemas[name]["required"], schemas[name]["properties"]
        if not set(required) <= set(arguments) <= set(known):
            raise Refused(f"{name} takes {', '.join(known)}, and needs {' and '.join(required)}.")

    def _read(self, app: object) -> Observation:
        if not isinstance(app, str) or app not in self._apps:
            raise Refused(f"Only the applications named at launch may be read: {', '.join(self._apps) or 'none'}.")
        with Window.attach(app) as window:
            return window.read()
