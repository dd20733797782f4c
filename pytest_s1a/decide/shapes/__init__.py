"""The shapes that a decided reply can have. Each module detects its shape, asks for it, renders it and compares it."""

from __future__ import annotations

from pytest_s1a.decide.candidates import Candidates
from pytest_s1a.decide.shapes import frame, json_object, label
from pytest_s1a.decide.shapes.shape import Shape
from pytest_s1a.decide.turn import SiteSettings, Turn

_OF_ANSWERS = (json_object.detect, frame.detect, label.detect)


def answer_shape(turn: Turn, site: SiteSettings, candidates: Candidates | None) -> Shape | None:
    """Return the shape of the turn's answer, or None if that is text which only the chat model can write."""
    return next(filter(None, (detect(turn, site, candidates) for detect in _OF_ANSWERS)), None)
