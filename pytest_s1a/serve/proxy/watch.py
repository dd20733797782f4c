"""The proxy's sites: which turns the decision model may take, which are checked, and when a site is stopped."""

from __future__ import annotations

import logging
import random
import time
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import UTC, datetime
from functools import cached_property
from typing import Any

from pytest_s1a.core.model_settings import ModelSettings
from pytest_s1a.core.text import digest, printable
from pytest_s1a.decide.record import TurnRecord, Withheld
from pytest_s1a.decide.requests import read_turn
from pytest_s1a.decide.serving import ServingRouter
from pytest_s1a.decide.sites import version_of
from pytest_s1a.decide.turn import Delegate, Plan, SiteSettings, Turn
from pytest_s1a.serve.proxy.drift import DEFAULT_CHECK, Detector
from pytest_s1a.serve.proxy.tally import Check, Tally
from pytest_s1a.serve.turns import ServedTurn

CONVERSATION = "x-s1a-conversation"
_UNCHECKED_AFTER = 10  # checks that fail in a row


def as_date(seconds: float) -> str:
    return datetime.fromtimestamp(seconds, UTC).isoformat(timespec="milliseconds")


class Watch:
    """One site, for as long as its table stays the same. Without a margin or checks, it never stops."""

    def __init__(self, name: str, table: Mapping[str, Any], check: float) -> None:
        self.name = name
        self.version = version_of(table)
        self.margin: float | None = table.get("margin")
        self.share = 1.0
        self.tally = Tally()
        self.detector = Detector(self.margin, check) if check and self.margin is not None else None
        self.stopped: str | None = None  # when
        self.passed = 0  # drawn turns, since the last decided one
        self.last_turn = time.monotonic()
        self._failures = 0  # of checks, in a row

    @property
    def state(self) -> str:
        if self.stopped or not self.share:
            return "drifted" if self.stopped else "off"
        if not self.tally.turns:
            return "no_traffic"
        if self.detector is None or self._failures >= _UNCHECKED_AFTER:
            return "unchecked"
        return "new" if self.detector.is_new else "in_doubt" if self.detector.is_in_doubt else "ok"

    def report(self, draw: Draw, check: Check) -> None:
        self.tally.add_check(check, draw.chance)
        self._failures = self._failures + 1 if check.outcome == "failed" else 0
        if self._failures or self.stopped or self.detector is None:
            return
        self.detector.report(check.outcome == "differed", draw.passed, draw.conversation, draw.place)
        if self.detector.has_drifted:
            self.stopped = as_date(time.time())
            logging.getLogger("pytest_s1a").warning(
                'site "%s" has drifted: checks show that over %g%% of its calls get another answer, so the chat model '
                "takes them from now on. A restart forgets this, unless you set share = 0 in its table. To learn it "
                "again, audit the file of --log once it has some hundred of these calls.",
                printable(self.name, 60),
                100 * (self.margin or 0),
            )

    def to_json(self) -> dict[str, Any]:
        idle = round(time.monotonic() - self.last_turn, 1)
        return {"state": self.state, "share": self.share, **self.tally.to_json(), "idle_seconds": idle}


@dataclass
class Draw:
    """What is settled about a turn before anyone answers it."""

    served: ServedTurn
    router: ServingRouter
    site: SiteSettings | None = None
    watch: Watch | None = None
    withheld: Withheld | None = None  # why the decision model may not have it
    chance: float = 1.0  # with which it came into the sample that an audit may judge by; 0 if it didn't
    is_unmatched: bool = False  # some sites are served, and it is of none
    passed: int = 0  # as the detector takes it
    began: float = field(default_factory=time.time)

    @cached_property
    def turn(self) -> Turn:
        return read_turn(self.served.request)

    @property
    def may_be_decided(self) -> bool:
        return self.withheld is None and self.site is not None and self.site.escalate_below is not None

    @cached_property
    def conversation(self) -> str:
        """A digest of the app's id for it, or else of the first text in it that isn't the prompt's own."""
        return digest(self.served.http.headers.get(CONVERSATION) or self._opening())

    @property
    def place(self) -> int | None:
        return None if self.served.http.headers.get(CONVERSATION) else len(self.turn.messages)

    def note_plan(self, plan: Plan) -> None:
        """Call it at once, so that a slow chat model doesn't change the order in which turns count."""
        if not (self.watch and self.chance):
            return
        if isinstance(plan, Delegate):
            self.watch.passed += plan.cause is None  # an outage of the decision model isn't to its credit
        else:
            self.passed = self.watch.passed
            self.watch.passed = 0

    def own_dollars(self, record: TurnRecord) -> float | None:
        """Return the decision model's. One in this process is free, unless the settings price it."""
        dollars = record.decision.cost_usd if record.decision else 0.0
        return dollars or 0.0 if self.router.client.backend else dollars

    def _opening(self) -> str:
        slots = self.site.slots if self.site else None
        if slots and not slots.has_history:
            return "\n".join([*slots.texts, *slots.names])
        listed = slots.said[:-1] if slots else []
        later = [message for message in self.turn.messages if message.role != "system"][len(listed) :]
        return next(filter(None, [*listed, *(message.text for message in later if message.role == "user")]), "")


class Watches:
    """`check` is the flag's value, if it was given. Where no margin is watched, only a log has a use for checks."""

    def __init__(self, *, share: float, check: float | None, shadow: bool, has_log: bool) -> None:
        self.by_key: dict[str, Watch] = {}
        self.without_site = 0  # turns
        self.check = 0.0 if shadow else DEFAULT_CHECK if check is None else check
        self.check_elsewhere = self.check if has_log or check is not None else 0.0
        self._share = share
        self._shadow = shadow

    def update(self, settings: ModelSettings) -> None:
        """Take up new settings. A site whose table is the same but for its share keeps its evidence and its stop."""
        known = {(one.name, one.version): one for one in self.by_key.values()}
        self.by_key = {}
        for name, table in settings.sites.items():
            if "escalate_below" in table and not settings.outdated:
                watch = known.get((name, version_of(table))) or Watch(name, table, self.check)
                watch.share = min(self._share, table.get("share", 1.0))
                self.by_key[table["key"]] = watch

    def draw(self, router: ServingRouter, served: ServedTurn) -> Draw:
        draw = Draw(served, router)
        if router.client.decides:
            self._find_site(draw)
        if self._shadow:
            draw.withheld = "shadow"
        elif draw.may_be_decided:
            draw.withheld = self._why_withheld(draw)
        if draw.may_be_decided:
            if detector := draw.watch and draw.watch.detector:
                detector.count()
            rate = detector.rate if detector else self.check_elsewhere
            draw.chance = rate if random.random() < rate else 0.0
        return draw

    def _find_site(self, draw: Draw) -> None:
        key = None
        with suppress(Exception):  # as any fault in deciding, it costs a chat call and fails no request
            key, draw.site = draw.router.sites.find(draw.turn)
        if watch := self.by_key.get(key or ""):
            draw.watch = watch
            watch.last_turn = time.monotonic()
        elif self.by_key:
            draw.is_unmatched = True
            self.without_site += 1

    def _why_withheld(self, draw: Draw) -> Withheld | None:
        if draw.watch and draw.watch.stopped:
            return "drifted"
        share = draw.watch.share if draw.watch else self._share
        return None if share == 1 or int(draw.conversation[:8], 16) < share * 16**8 else "outside_share"
