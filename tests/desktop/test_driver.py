"""From a tree of elements to an observation."""

import json
from types import SimpleNamespace

import pytest

from pytest_s1a import Control, Inspector
from pytest_s1a.desktop.driver import Application, Node, take_snapshot
from tests.desktop.strategies import NOW


def report_of(*elements):
    """Each element is a role, a label and a value."""
    window = Node(Control("window", "frame"), None)
    nodes = [Node(Control(str(place), *element), None) for place, element in enumerate(elements)]
    tree = SimpleNamespace(windows=lambda _: [window], children=lambda node: nodes if node is window else [])
    return Inspector(clock=lambda: NOW).inspect(take_snapshot(tree, Application("app", 1, None), NOW).observation)


@pytest.mark.parametrize("shown_in", [("label", "quince 8841", ""), ("textbox", "", "quince 8841")])
def test_a_secret_that_is_only_displayed_is_known_by_its_caption(shown_in):
    report = report_of(("label", "API key:", ""), shown_in, ("label", "Keep it safe.", ""))
    assert "quince" not in json.dumps(report) and "8841" not in json.dumps(report)
    assert report["text"].endswith("\nKeep it safe.")


def test_a_column_of_captions_stays():
    captions = ["Name:", "Mira", "Password:", "Email:", "Forgot password?", "Help"]
    assert report_of(*(("label", caption, "") for caption in captions))["text"].splitlines() == captions
