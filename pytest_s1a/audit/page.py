"""An audit as one HTML file that needs no network."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from markupsafe import Markup
from matplotlib.ticker import FuncFormatter, MaxNLocator

from pytest_s1a import __version__
from pytest_s1a.audit import report as words
from pytest_s1a.audit.figures import Audit, CurvePoint, SiteAudit
from pytest_s1a.core.files import write_atomically
from pytest_s1a.report.html.charts import PAINT, as_svg, new_axes
from pytest_s1a.report.html.page import TEMPLATES, template_environment

_DISAGREEMENTS_SHOWN = 20
_CARDS = 30  # a plot takes a tenth of a second


def write_audit_page(path: Path, audit: Audit) -> None:
    asked = [site for site in audit.sites if site.asked]
    head, *lines = words.site_table(audit, list(audit.sites))
    page = (
        template_environment()
        .get_template("audit.html")
        .render(
            version=__version__,
            style=Markup((TEMPLATES / "report.css").read_text(encoding="utf-8")),
            audit=audit,
            answer=words.answer(audit),
            caveats=words.caveats(audit),
            head=head,
            lines=[(cells, words.reason(site, audit)) for cells, site in zip(lines, audit.sites, strict=True)],
            tables=words.further_tables(audit, audit.sites),
            cards=[_card(site, audit) for site in asked[:_CARDS]],
            without_card=len(asked[_CARDS:]),
            gain=words.gain,
        )
    )
    write_atomically(path, page)


def _card(site: SiteAudit, audit: Audit) -> dict[str, Any]:
    points, disagreements = site.curve(), site.disagreements
    label = "answers changed" if site.chat_accuracy is None else "accuracy lost"
    chosen = None if site.escalate_below is None else site.replaceable.calls
    return {
        "site": site,
        "reason": words.reason(site, audit),
        "chart": _chart(points, f"{site.call_word}s replaced", label, margin=site.margin, chosen=chosen)
        if points
        else None,
        "disagreements": disagreements[:_DISAGREEMENTS_SHOWN],
        "count": len(disagreements),
    }


def _chart(points: Sequence[CurvePoint], replaced: str, label: str, *, margin: float, chosen: float | None) -> Markup:
    """An audit's curve. The axis ends where the loss has left the margin far behind."""
    with new_axes(replaced, label) as axes:
        shares, losses = [point.replaced for point in points], [point.loss for point in points]
        lows, highs = zip(*(point.loss_ci95 for point in points), strict=True)
        top = min(max(1.1 * max(highs), 2 * margin), 10 * margin, 1.0)
        axes.set(xlim=(0, min(1.0, max(1.05 * max(shares), 0.05))), ylim=(max(min(0.0, *lows), -top), top))
        for axis in (axes.xaxis, axes.yaxis):
            axis.set_major_locator(MaxNLocator(5, steps=[1, 2, 5, 10]))
            axis.set_major_formatter(FuncFormatter(lambda value, _: f"{round(100 * value, 6):g}%"))
        axes.axhline(margin, color=PAINT["muted"], linewidth=1, linestyle=(0, (4, 4)))
        axes.fill_between(shares, lows, highs, color=PAINT["c0"], alpha=0.18, linewidth=0)
        if chosen is not None:
            axes.axvline(chosen, color=PAINT["c0"], linewidth=1.2, linestyle=(0, (1, 2)))
        axes.plot(shares, losses, color=PAINT["c0"], linewidth=2, marker="o" if len(points) <= 12 else "")
        return as_svg(axes)
