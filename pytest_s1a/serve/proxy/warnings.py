"""The proxy's warnings. Whatever causes one under load causes thousands, so each kind is logged once a minute."""

from __future__ import annotations

import logging
import time

_QUIET_SECONDS = 60.0


class Warnings:
    def __init__(self) -> None:
        self._quiet_until: dict[str, float] = {}

    def warn(self, kind: str, message: str) -> None:
        if time.monotonic() >= self._quiet_until.get(kind, 0.0):
            self._quiet_until[kind] = time.monotonic() + _QUIET_SECONDS
            logging.getLogger("pytest_s1a").warning("%s", message)
