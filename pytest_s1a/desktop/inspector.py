"""Inspections and the lifetime of their references."""

from __future__ import annotations

import json
import threading
import time
from collections.abc import Callable, Sequence
from typing import Any

from pytest_s1a.core.text import digest
from pytest_s1a.desktop.definitions import tool_definitions
from pytest_s1a.desktop.fill import Field, make_plan
from pytest_s1a.desktop.observation import MAX_AGE_SECONDS, Control, Observation, Refused
from pytest_s1a.desktop.report import (
    DEFAULT_CONTROLS,
    DEFAULT_TEXT_CHARS,
    MOST_CONTROLS,
    MOST_TEXT_CHARS,
    Report,
    make_report,
)

# Small corrections of the system's clock must not void an inspection; a capture far in the future would never expire.
_CLOCK_SLACK_SECONDS = 1.0


class Inspector:
    """Makes compact reports, and fill plans against the latest one. It holds no window, so it can't change any.

    `c1` means something only together with its report's `inspection`, until 30 s after the capture or until the next
    `inspect` or `invalidate`. Any thread may call any method.
    """

    def __init__(self, *, clock: Callable[[], float] = time.time) -> None:
        self._clock = clock
        self._lock = threading.Lock()
        self._generation = 0
        self._latest: tuple[str, Report] | None = None

    @staticmethod
    def tools(apps: Sequence[str]) -> list[dict[str, Any]]:
        """`inspect` and `prepare_fill` as tools for a model that may read these applications, in MCP's shape."""
        return tool_definitions(apps)

    def inspect(
        self,
        source: Observation | Callable[[], Observation],
        *,
        max_controls: int = DEFAULT_CONTROLS,
        max_text_chars: int = DEFAULT_TEXT_CHARS,
    ) -> dict[str, Any]:
        """The report of an observation. Pass `window.read` itself, so that a failed read revokes references too."""
        generation = self._revoke()
        _check_limit("max_controls", max_controls, 1, MOST_CONTROLS)
        _check_limit("max_text_chars", max_text_chars, 0, MOST_TEXT_CHARS)
        observation = source() if callable(source) else source
        if not isinstance(observation, Observation):
            raise Refused(f"inspect needs an Observation or a function that returns one, not {type(observation)}.")
        self._check_age(observation)
        report = make_report(observation, max_controls, max_text_chars)
        # Not random, so that requests can be replayed. The digest keeps another inspector's first report apart.
        inspection = f"i{generation}-{digest(json.dumps(report.json))[:6]}"
        with self._lock:
            if generation != self._generation:
                raise Refused("This inspection was revoked while it read the window. Inspect again.")
            self._latest = inspection, report
        return {"inspection": inspection, **report.json}

    def prepare_fill(self, inspection: str, fields: Sequence[Field]) -> dict[str, Any]:
        """An inert plan for `fields`, each {"ref": …, "value": …} or {"label": …, "value": …}."""
        return {"inspection": inspection, **make_plan(self._report(inspection), fields)}

    def control(self, inspection: str, reference: str) -> Control:
        """The control behind a reference, unredacted, for `Window.press`."""
        references = self._report(inspection).references
        if reference not in references:
            raise Refused("That inspection has no such reference. Take one from its controls.")
        return references[reference]

    def invalidate(self) -> None:
        """Revoke every reference, also those of an inspection under way. Call it when the window may have changed."""
        self._revoke()

    def _revoke(self) -> int:
        with self._lock:
            self._latest = None
            self._generation += 1
            return self._generation

    def _report(self, inspection: str) -> Report:
        latest = self._latest
        if latest is None or latest[0] != inspection:
            raise Refused("That inspection is unknown or was revoked. Inspect again, and use the new references.")
        self._check_age(latest[1].observation)
        return latest[1]

    def _check_age(self, observation: Observation) -> None:
        age = self._clock() - observation.captured_at
        if age > MAX_AGE_SECONDS:
            raise Refused(f"The window was captured over {MAX_AGE_SECONDS:.0f} s ago and has expired. Inspect again.")
        if age < -_CLOCK_SLACK_SECONDS:
            raise Refused("The window's capture time lies in the future. Take it from time.time(), and inspect again.")


def _check_limit(name: str, value: object, least: int, most: int) -> None:
    if type(value) is not int or not least <= value <= most:
        raise Refused(f"{name} must be a whole number from {least} to {most:,}.")
