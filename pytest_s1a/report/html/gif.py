"""Two models on one seed, side by side on their own clocks, as a GIF."""

from __future__ import annotations

import base64
import io
import math
import re
from collections.abc import Sequence
from functools import cache
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

import matplotlib
import resvg_py
from PIL import Image, ImageDraw, ImageOps
from PIL.ImageFont import FreeTypeFont

from pytest_s1a.analysis.rows import model_name
from pytest_s1a.report import notes
from pytest_s1a.report.html.replay import Option, Playback, PlaybackStep
from pytest_s1a.report.html.tasks import StyledRow, duration
from pytest_s1a.report.notes import plural

_FONTS = Path(matplotlib.get_data_path(), "fonts", "ttf")  # the same on every machine
# report.css's light colours.
_PAGE, _CARD, _INK, _MUTED, _LINE, _SOFT = "#f5f6f8", "#ffffff", "#171b24", "#5d6677", "#e2e5eb", "#f0f2f6"
_WARN, _WARN_SOFT, _GOOD = "#7a4a00", "#fff3d6", "#13753f"
_TINTS = (("#3563e9", "#c9d5f7"), ("#0d9488", "#b8dfdd"))  # a side's colour, and the fill of its bars

_MARGIN, _WIDTH, _HEAD, _SCENE, _OPTION, _TEXT_LINE = 16, 420, 48, 240, 28, 19
_ROOM = _WIDTH - 2 * _MARGIN
_SCENE_TOP, _SCENE_LINES = 112, _SCENE // _TEXT_LINE

_MAX_FRAMES = 200
_FRAME_MS, _LAST_FRAME_MS = 100, 2500
_SHORTEST, _LONGEST = 3.0, 20.0  # seconds of GIF; beyond them the speed changes, and the GIF says so


class ModelPlayback(NamedTuple):
    styled: StyledRow
    playback: Playback


def fitting_speed(sides: Sequence[ModelPlayback]) -> float:
    """Rounded to one digit, since the GIF names it."""
    longest = max(side.playback.seconds for side in sides) or _SHORTEST
    return float(f"{longest / min(max(longest, _SHORTEST), _LONGEST):.1g}")


def draw_gif(title: str, sides: Sequence[ModelPlayback], speed: float) -> bytes:
    longest = max(side.playback.seconds for side in sides)
    options = max((len(step.options) for side in sides for step in side.playback.steps), default=0)
    scene = max(map(_scene_height, (side.playback for side in sides)))
    panels = [_Panel(side, tints, longest, scene, options) for side, tints in zip(sides, _TINTS, strict=False)]
    ground = Image.new("RGB", (_MARGIN + len(panels) * (_WIDTH + _MARGIN), _HEAD + panels[0].height + _MARGIN), _PAGE)
    pace = "real time" if speed == 1 else f"{speed:g}× real time"
    pen = ImageDraw.Draw(ground)
    pen.text((ground.width - _MARGIN, 26), pace, _MUTED, _font(13), anchor="rm")
    _write(pen, (_MARGIN, 26), title, _INK, _font(16, bold=True), ground.width - 3 * _MARGIN - 130)

    def frame(seconds: float) -> Image.Image:
        image = ground.copy()
        for place, panel in enumerate(panels):
            image.paste(panel.at(seconds), (_MARGIN + place * (_WIDTH + _MARGIN), _HEAD))
        return image.quantize(method=Image.Quantize.MEDIANCUT, dither=Image.Dither.NONE)

    count = min(_MAX_FRAMES, max(1, math.ceil(longest / speed * 1000 / _FRAME_MS)))
    times = [*(longest * number / count for number in range(count)), longest]
    # A GIF counts in hundredths of a second, up to 65,535 of them, and browsers slow down frames under two.
    lengths = [min(max(20, round((end - start) / speed * 100) * 10), 655_350) for start, end in pairwise(times)]
    first, *rest = map(frame, times)
    file = io.BytesIO()
    first.save(file, "GIF", save_all=True, append_images=rest, duration=[*lengths, _LAST_FRAME_MS], loop=0)
    return file.getvalue()


class _Panel:
    def __init__(self, side: ModelPlayback, tints: tuple[str, str], longest: float, scene: int, options: int) -> None:
        self._styled, self._playback = side
        self._color, self._fill = tints
        self._longest = longest or 1.0
        self._options_top = _SCENE_TOP + scene + 12
        self.height = self._options_top + options * _OPTION + 34
        self._drawn: tuple[int, Image.Image] | None = None

    def at(self, seconds: float) -> Image.Image:
        playback = self._playback
        index = sum(step.until <= seconds for step in playback.steps)
        if seconds < playback.seconds:
            index = min(index, max(0, playback.step_count - 1))
        if self._drawn is None or self._drawn[0] != index:
            self._drawn = index, self._step(index)
        image = self._drawn[1].copy()
        pen, clock = ImageDraw.Draw(image), min(seconds, playback.seconds)
        pen.text((_WIDTH - _MARGIN, 24), duration(clock), _INK, _font(16, bold=True), anchor="rm")
        pen.rectangle((_MARGIN, 72, _MARGIN + _ROOM * clock / self._longest, 77), self._color)
        return image

    def _step(self, index: int) -> Image.Image:
        playback, styled = self._playback, self._styled
        image = Image.new("RGB", (_WIDTH, self.height), _PAGE)
        pen = ImageDraw.Draw(image)
        pen.rounded_rectangle((0, 0, _WIDTH - 1, self.height - 1), 10, _CARD, _LINE)
        _write(pen, (_MARGIN, 24), model_name(styled.row), self._color, _font(16, bold=True), _ROOM - 95)
        if styled.row.mark:  # on a line of its own, where no long name can push it out
            pen.rounded_rectangle((_MARGIN, 41, _WIDTH - _MARGIN, 63), 5, _WARN_SOFT)
            label = f"{styled.row.mark}: answered by {styled.row.answered_by}"
            _write(pen, (_MARGIN + 8, 52), label, _WARN, _font(12, bold=True), _ROOM - 16)
        else:
            _write(pen, (_MARGIN, 52), notes.whole_origin(styled.row), _MUTED, _font(12))
        pen.rectangle((_MARGIN, 72, _WIDTH - _MARGIN, 77), _SOFT)

        over = index == len(playback.steps)
        ending = f"Score {playback.score} after {plural(playback.step_count, 'step')} · {playback.ending}"
        status = ending if over else f"Step {index + 1} of {playback.step_count}"
        _write(pen, (_MARGIN, 95), status, _INK if over else _MUTED, _font(13, bold=over))
        step = playback.steps[index - over] if playback.steps else None
        if (
            picture := _picture(playback.pictures[min(index, len(playback.pictures) - 1)])
            if playback.pictures
            else None
        ):
            image.paste(picture, ((_WIDTH - picture.width) // 2, _SCENE_TOP + (_SCENE - picture.height) // 2), picture)
        elif step:
            for number, line in enumerate(_state_lines(step)):
                pen.text((_MARGIN, _SCENE_TOP + number * _TEXT_LINE), line, _INK, _font(13))
        if step:
            for place, option in enumerate(step.options):
                self._option(pen, self._options_top + place * _OPTION, option)
            remarks = ["the last step" * over, step.note, f"{step.more} more options" * bool(step.more)]
            _write(pen, (_MARGIN, self.height - 19), " · ".join(filter(None, remarks)), _MUTED, _font(12))
        return image

    def _option(self, pen: ImageDraw.ImageDraw, top: int, option: Option) -> None:
        right, bottom, middle = _WIDTH - _MARGIN, top + _OPTION - 4, top + _OPTION // 2 - 2
        pen.rectangle((_MARGIN, top, right, bottom), _SOFT)
        if option.probability:
            pen.rectangle((_MARGIN, top, _MARGIN + _ROOM * option.probability, bottom), self._fill)
        if option.chosen:
            pen.rectangle((_MARGIN, top, right, bottom), outline=self._color, width=2)
        _write(pen, (_MARGIN + 10, middle), option.key, _INK, _font(13, bold=option.chosen), _ROOM - 160)
        if option.expected:
            pen.text((right - 70, middle), "✓ expected", _GOOD, _font(11), anchor="rm")
        if option.probability is not None:
            pen.text((right - 10, middle), f"{option.probability:.1%}", _INK, _font(13), anchor="rm")


@cache
def _font(size: int, *, bold: bool = False) -> FreeTypeFont:
    return FreeTypeFont(_FONTS / ("DejaVuSans-Bold.ttf" if bold else "DejaVuSans.ttf"), size)


def _write(
    pen: ImageDraw.ImageDraw, at: tuple[int, int], text: str, color: str, font: FreeTypeFont, room: int = _ROOM
) -> None:
    fitting = _fitting(text, font, room)
    pen.text(at, text if fitting == len(text) else f"{text[: fitting - 2]}…", color, font, anchor="lm")


def _fitting(text: str, font: FreeTypeFont, room: int) -> int:
    """How many of the text's characters fit."""
    count = min(len(text), room)
    while count > 1 and (width := font.getlength(text[:count])) > room:
        count = max(1, min(count - 1, int(count * room / width)))
    return count


def _scene_height(playback: Playback) -> int:
    if playback.pictures or playback.step_count > _MAX_FRAMES:  # too many states to measure each
        return _SCENE
    return _TEXT_LINE * max((len(_state_lines(step)) for step in playback.steps), default=0)


def _state_lines(step: PlaybackStep) -> list[str]:
    lines: list[str] = []
    font = _font(13)
    for name, value in step.state:
        text = " ".join(f"{name}: {value}".removeprefix(": ").split())
        while text and len(lines) <= _SCENE_LINES:
            end = _fitting(text, font, _ROOM)
            end = end if end == len(text) else max(text.rfind(" ", 0, end + 1), 0) or end
            lines.append(text[:end])
            text = text[end:].lstrip()
    return lines if len(lines) <= _SCENE_LINES else [*lines[: _SCENE_LINES - 1], "…"]


def _picture(url: str) -> Image.Image | None:
    """None for one that can't be drawn: the state then stands in its place."""
    kind, _, encoded = url.partition(";base64,")
    try:
        data = base64.b64decode(encoded)
        if kind.endswith("svg+xml"):
            data = resvg_py.svg_to_bytes(
                # A browser doesn't let a picture bring in other files either.
                svg_string=re.sub(r"""href\s*=\s*(["'])(?!#|data:).*?\1""", 'href="#"', data.decode(), flags=re.DOTALL),
                background=_CARD,
                width=2 * _ROOM,
                height=2 * _SCENE,
                skip_system_fonts=True,
                font_files=[str(_FONTS / name) for name in ("DejaVuSans.ttf", "DejaVuSans-Bold.ttf")],
                font_family="DejaVu Sans",
                serif_family="DejaVu Sans",
                sans_serif_family="DejaVu Sans",
                monospace_family="DejaVu Sans",
            )
        picture = Image.open(io.BytesIO(data), formats=("PNG", "JPEG")).convert("RGBA")
        return ImageOps.contain(picture, (_ROOM, _SCENE), Image.Resampling.LANCZOS)
    except (ValueError, OSError, Image.DecompressionBombError):
        return None
