"""The plots, as inline SVG that takes its colours from the page. They hold numbers alone: legends are in HTML."""

from __future__ import annotations

import io
import itertools
import math
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

from markupsafe import Markup
from matplotlib import style
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import FixedLocator, FuncFormatter, MaxNLocator, NullLocator, PercentFormatter

from pytest_s1a.analysis.rows import Row
from pytest_s1a.report import layout
from pytest_s1a.report.html.tasks import COLORS, StyledRow

# matplotlib knows no CSS variables, so it draws in placeholders, which are replaced afterwards.
_VARIABLES = ("muted", "line", "card", *(f"c{number}" for number in range(COLORS)))
PAINT = {name: f"#0a0b{number:02x}" for number, name in enumerate(_VARIABLES)}
_MARKERS = "os^D"  # as report.css draws the shapes
_INCHES = 5.0, 3.4  # 360 points wide, so that its text keeps its size on a phone
_LOGARITHMIC_FROM = 20  # the ratio of the largest value to the smallest
_LEAST_ON_A_LOG_SCALE = 1e-15
_STYLE = {
    "svg.fonttype": "none",
    "text.parse_math": False,
    "font.size": 11,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.spines.left": False,
    "axes.grid": True,
    "axes.axisbelow": True,
    "xtick.major.size": 0,
    "ytick.major.size": 0,
    "xtick.major.pad": 7,
    "ytick.major.pad": 7,
    **dict.fromkeys(("axes.edgecolor", "grid.color"), PAINT["line"]),
    **dict.fromkeys(("axes.labelcolor", "xtick.color", "ytick.color", "text.color"), PAINT["muted"]),
}
_drawn = itertools.count()


class ScorePoint(NamedTuple):
    styled: StyledRow
    x: float


def score_against(points: Sequence[ScorePoint], label: str, unit: Callable[[float], str]) -> Markup:
    with new_axes(label, "score") as axes:
        for styled, x in points:
            if interval := styled.row.score_ci95:
                axes.plot([x, x], interval, color=_color(styled), linewidth=2.5, alpha=0.45, solid_capstyle="round")
            _mark(axes, styled, x, styled.row.score or 0.0)
        low, high = min(point.x for point in points), max(point.x for point in points)
        if low > _LEAST_ON_A_LOG_SCALE and high / low >= _LOGARITHMIC_FROM:
            axes.set_xscale("log")
            axes.set_xlim(low / 2, high * 2)
            powers = range(math.ceil(math.log10(low / 2)), math.floor(math.log10(high * 2)) + 1)
            axes.xaxis.set_major_locator(FixedLocator([10.0**power for power in powers], nbins=5))
            axes.xaxis.set_minor_locator(NullLocator())
            axes.set_xlabel(f"{label} (log scale)")
        else:
            axes.set_xlim(-0.06 * (high or 1), 1.12 * (high or 1))
            axes.xaxis.set_major_locator(MaxNLocator(4))
        axes.update_datalim([(high, 0)])  # an axis cut to the data makes any gap look large
        axes.margins(y=0.1)
        axes.xaxis.set_major_formatter(FuncFormatter(lambda value, _: unit(value)))
        axes.yaxis.set_major_locator(MaxNLocator(7, steps=[1, 2, 5, 10]))
        axes.yaxis.set_major_formatter(FuncFormatter(lambda value, _: _tick(value)))
        return as_svg(axes)


class RunPoint(NamedTuple):
    styled: StyledRow
    run: int
    changed: bool  # its conditions differ from those of its model's run before


def over_runs(
    points: Sequence[RunPoint],
    label: str,
    value: Callable[[Row], float | None],
    unit: Callable[[float], str],
    interval: Callable[[Row], tuple[float, float] | None] = lambda row: None,
) -> Markup:
    """A line for each model, which is dashed where the conditions changed."""
    with new_axes("run", label) as axes:
        latest: dict[str, tuple[int, float]] = {}
        for styled, run, changed in points:
            if (height := value(styled.row)) is None:
                continue
            if ends := interval(styled.row):
                axes.plot([run, run], ends, color=_color(styled), linewidth=2.5, alpha=0.45, solid_capstyle="round")
            if before := latest.get(styled.name):
                line = (0, (2, 2)) if changed else "-"
                axes.plot([before[0], run], [before[1], height], color=_color(styled), linewidth=1.5, linestyle=line)
            _mark(axes, styled, run, height, size=8)
            latest[styled.name] = run, height
        axes.update_datalim([(1, 0)])  # an axis cut to the data makes any change look large
        axes.margins(x=0.08, y=0.1)
        axes.xaxis.set_major_locator(MaxNLocator(6, integer=True, min_n_ticks=1))
        axes.yaxis.set_major_locator(MaxNLocator(5, steps=[1, 2, 5, 10]))
        axes.yaxis.set_major_formatter(FuncFormatter(lambda tick, _: unit(round(tick, 12))))
        axes.set_position((0.25, 0.19, 0.71, 0.76))  # with room for a price
        return as_svg(axes)


def reliability(styled: StyledRow, bins: Sequence[Mapping[str, float]]) -> Markup:
    with new_axes("top probability", "share right") as axes:
        _in_percent(axes)
        axes.plot([0, 1], [0, 1], color=PAINT["muted"], linewidth=1, linestyle=(0, (4, 4)))
        x, y = [one["confidence"] for one in bins], [one["accuracy"] for one in bins]
        most = max(one["decisions"] for one in bins)
        sizes = [20 + 260 * one["decisions"] / most for one in bins]
        axes.scatter(x, y, sizes, color=_color(styled), edgecolors=PAINT["card"], zorder=3, clip_on=False)
        return as_svg(axes)


def escalation(
    styled: StyledRow,
    points: Sequence[tuple[float, float]],
    label: str,
    *,
    level: float,
    chosen: float | None = None,
    band: Sequence[Sequence[float]] = (),
) -> Markup:
    """Accuracy by the share that is escalated. `level` is what to reach, `chosen` a share to point out.

    `band` has the two ends of an interval for each point.
    """
    with new_axes("decisions escalated", label) as axes:
        _in_percent(axes)
        shares, accuracies = zip(*points, strict=True)
        axes.set_ylim(max(0.0, math.floor(min(*accuracies, level, *(low for low, _ in band)) * 10 - 0.3) / 10), 1.0)
        axes.axhline(level, color=PAINT["muted"], linewidth=1, linestyle=(0, (4, 4)), clip_on=False)
        if band:
            lows, highs = zip(*band, strict=True)
            axes.fill_between(shares, lows, highs, color=_color(styled), alpha=0.18, linewidth=0)
        if chosen is not None:
            axes.axvline(chosen, color=_color(styled), linewidth=1.2, linestyle=(0, (1, 2)))
        dots = "o" if len(points) <= 12 else ""
        axes.plot(shares, accuracies, color=_color(styled), linewidth=2, marker=dots, markersize=5, clip_on=False)
        return as_svg(axes)


@contextmanager
def new_axes(x_label: str, y_label: str) -> Iterator[Axes]:
    # The salt keeps the ids of a page's plots apart. A user's own matplotlibrc has no say.
    settings: Any = ["default", _STYLE | {"svg.hashsalt": str(next(_drawn))}]
    with style.context(settings):
        axes = Figure(figsize=_INCHES).add_axes((0.17, 0.19, 0.77, 0.76))
        axes.set(xlabel=x_label, ylabel=y_label)
        yield axes


def _in_percent(axes: Axes) -> None:
    axes.set(xlim=(0, 1), ylim=(0, 1))
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_major_locator(MaxNLocator(5, steps=[1, 2, 5, 10]))
        axis.set_major_formatter(PercentFormatter(1, decimals=0))


def _mark(axes: Axes, styled: StyledRow, x: float, y: float, size: int = 11) -> None:
    marker, edge = _MARKERS[styled.shape], PAINT["card"]
    axes.plot([x], [y], marker=marker, markersize=size, color=_color(styled), markeredgecolor=edge, zorder=3)


def _color(styled: StyledRow) -> str:
    return PAINT[f"c{styled.color}"]


def _tick(value: float) -> str:
    """Short enough for the margin."""
    for size, suffix in ((1e6, "M"), (1e3, "k")):
        if abs(value) >= size:
            return layout.number(value / size, 4) + suffix
    return layout.number(round(value, 9), 4)


def as_svg(axes: Axes) -> Markup:
    text = io.StringIO()
    figure: Any = axes.figure
    figure.savefig(text, format="svg", transparent=True)
    body = text.getvalue().partition("</metadata>")[2]
    body = re.sub(r'<style.*?</style>|(?<=<g) id="[^"]*"|(?<=>)\s+(?=<)', "", body)
    for name, placeholder in PAINT.items():
        body = body.replace(placeholder, f"var(--{name})")
    width, height = (72 * inches for inches in _INCHES)
    title = f"{axes.get_ylabel()} against {axes.get_xlabel()}"
    return Markup(f'<svg class="plot" role="img" aria-label="{title}" viewBox="0 0 {width:g} {height:g}">{body}')
