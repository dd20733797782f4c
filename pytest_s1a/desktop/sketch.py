"""A drawing of a window from its report. A screenshot of a shared desktop could show other windows, and secrets."""

from __future__ import annotations

from html import escape

from pytest_s1a.core.text import printable
from pytest_s1a.desktop.observation import Observation
from pytest_s1a.desktop.report import DEFAULT_TEXT_CHARS, MOST_CONTROLS, make_report

_CHARACTER_WIDTH = 7
_LINE_HEIGHT = 16
_TEXT_LINES = 8


def sketch(observation: Observation, bounds: tuple[int, int, int, int] | None) -> str:
    """SVG: the controls in their places, and under them the first lines of the window's text."""
    left, top, width, height = bounds or (0, 0, 640, 480)
    report = make_report(observation, MOST_CONTROLS, DEFAULT_TEXT_CHARS)
    shapes = ['<rect width="100%" height="100%" fill="#fafafa"/>']
    for shown in report.json["controls"]:
        if place := report.references[shown["ref"]].bounds:
            x, y, w, h = place[0] - left, place[1] - top, place[2], place[3]
            fill = "#eee" if shown.get("actions") else "#fff"
            shapes.append(f'<rect x="{x}" y="{y}" width="{w}" height="{h}" rx="3" fill="{fill}" stroke="#888"/>')
            caption = ": ".join(shown[key] for key in ("label", "value") if key in shown)
            shapes.append(_text(caption, x, y + h // 2 + 4, w))
    for line in report.json["text"].splitlines()[:_TEXT_LINES]:
        height += _LINE_HEIGHT
        shapes.append(_text(line, 0, height - 4, width))
    return (
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}" viewBox="0 0 {width} {height}" '
        f'font-family="sans-serif" font-size="12">{"".join(shapes)}</svg>'
    )


def _text(text: str, x: int, y: int, room: int) -> str:
    return f'<text x="{x + 4}" y="{y}">{escape(printable(text, max(2, room // _CHARACTER_WIDTH)))}</text>'
