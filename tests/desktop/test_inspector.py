"""How long a reference means what it meant."""

import asyncio
import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import pytest

from pytest_s1a import Inspector, S1AError
from tests.desktop.strategies import NOW, field, window_of

FORM = window_of(field("Name"), field("City"))


def first_field(inspector, report):
    return inspector.prepare_fill(report["inspection"], [{"ref": "c1", "value": "Mira"}])["plan"][0]["label"]


def test_a_trace_of_inspections_and_preparations():
    now = NOW
    inspector = Inspector(clock=lambda: now)

    def unreadable():
        raise OSError("the window went away")

    first = inspector.inspect(FORM)
    now += 30
    assert first_field(inspector, first) == "Name"

    now += 0.1  # a stale reference
    with pytest.raises(S1AError, match="expired"):
        first_field(inspector, first)

    refreshed = inspector.inspect(replace(FORM, captured_at=now))
    assert first_field(inspector, refreshed) == "Name"
    with pytest.raises(S1AError, match="revoked"):
        first_field(inspector, first)

    # c1 now means another control
    moved = inspector.inspect(replace(FORM, controls=[field("Amount"), *FORM.controls], captured_at=now))
    with pytest.raises(S1AError, match="revoked"):
        first_field(inspector, refreshed)
    assert first_field(inspector, moved) == "Amount"

    with pytest.raises(OSError, match="went away"):
        inspector.inspect(unreadable)
    with pytest.raises(S1AError, match="revoked"):
        first_field(inspector, moved)

    assert first_field(inspector, inspector.inspect(replace(FORM, captured_at=now))) == "Name"


def cancelled():
    raise asyncio.CancelledError


@pytest.mark.parametrize(
    "interruption",
    [
        lambda inspector: inspector.inspect(cancelled),
        lambda inspector: inspector.inspect(FORM, max_controls=0),
        lambda inspector: inspector.inspect(replace(FORM, captured_at=0)),
    ],
)
def test_any_attempt_to_inspect_revokes(interruption):
    inspector = Inspector(clock=lambda: NOW)
    report = inspector.inspect(FORM)
    with pytest.raises((asyncio.CancelledError, S1AError)):
        interruption(inspector)
    with pytest.raises(S1AError, match="revoked"):
        first_field(inspector, report)


def test_invalidation_revokes():
    inspector = Inspector(clock=lambda: NOW)
    report = inspector.inspect(FORM)
    inspector.invalidate()
    with pytest.raises(S1AError, match="revoked"):
        inspector.control(report["inspection"], "c1")


def test_references_expire_from_the_capture_and_not_from_the_inspection():
    now = NOW + 29
    inspector = Inspector(clock=lambda: now)
    report = inspector.inspect(FORM)
    now += 2
    with pytest.raises(S1AError, match="expired"):
        first_field(inspector, report)


def test_a_slow_inspection_does_not_replace_a_later_one():
    inspector = Inspector(clock=lambda: NOW)
    reading, overtaken = threading.Event(), threading.Event()

    def slow():
        reading.set()
        overtaken.wait()
        return window_of(field("Amount"))

    with ThreadPoolExecutor() as pool:
        earlier = pool.submit(inspector.inspect, slow)
        reading.wait()
        later = inspector.inspect(FORM)
        overtaken.set()
    with pytest.raises(S1AError, match="revoked while it read"):
        earlier.result()
    assert first_field(inspector, later) == "Name"


def test_an_inspection_is_named_alike_everywhere_and_is_not_taken_for_another_inspectors():
    one, twin, other = (Inspector(clock=lambda: NOW) for _ in range(3))
    report = one.inspect(FORM)
    assert twin.inspect(FORM) == report
    other.inspect(window_of(field("Amount")))
    with pytest.raises(S1AError, match="unknown"):
        first_field(other, report)
