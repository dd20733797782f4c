"""The settings in pyproject.toml still take as many of the logged calls, and change as few answers."""

from pathlib import Path

import pytest
from pytest_s1a import Scenario

# For each site: the least share of these calls to replace, and the largest to give another answer.
LIMITS = {
    "route-ticket": (0.95, 0.01),  # measured on 38 calls: 1.000, 0.000
}
SETTINGS = Path(__file__).with_name("pyproject.toml")


@pytest.mark.skipif(
    "SETTINGS.exists() and not config.rootpath.samefile(SETTINGS.parent)",
    reason=f"this test has its own settings, so run it alone: pytest {SETTINGS.parent}",
)
@pytest.mark.s1a(Scenario("audit", episodes=1))
def test_audit(audit, slot_model):
    found = audit(slot_model, Path(__file__).with_name("calls.jsonl"), sites_of="audited").metrics
    for site, (replaceable, changed) in LIMITS.items():
        assert found[f"replaceable.{site}"] >= replaceable
        assert found[f"changed.{site}"] <= changed
