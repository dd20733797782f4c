"""The three tables. A test puts its text on its report, which reaches the terminal from an xdist worker too."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass

from benchmarks.context.comparisons import (
    ENCODING,
    Comparison,
    batch_against_single,
    report_against_native,
    request_against_repeated,
)
from benchmarks.context.windows import SAMPLES, Sample


@dataclass(frozen=True)
class Table:
    title: str
    before: str
    after: str
    compare: Callable[[Sample], Comparison]

    def measure(self) -> dict[str, Comparison]:
        return {name: self.compare(build()) for name, build in SAMPLES.items()}

    def render(self, rows: Mapping[str, Comparison]) -> str:
        lines = [
            f"{self.title} ({ENCODING} tokens, not a bill)",
            f"{'window':<17} {self.before:>9} {self.after:>8} {'reduction':>10}  coverage",
        ]
        for name, row in rows.items():
            larger = " (larger)" if row.after > row.before else ""
            lines.append(f"{name:<17} {row.before:>9,} {row.after:>8,} {row.reduction:>10.1%}  {row.coverage}{larger}")
        return "\n".join(lines)


TABLES = {
    "report": Table("1. The compact report against native JSON", "native", "compact", report_against_native),
    "fill": Table("2. One batch preparation against one per field", "per field", "batch", batch_against_single),
    "request": Table(
        "3. The Jev request against one that repeats its options", "repeated", "real", request_against_repeated
    ),
}
