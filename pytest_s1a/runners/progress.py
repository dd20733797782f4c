"""A progress bar for a long run, gone when the run is over."""

from __future__ import annotations

import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import TextIO

from pytest_s1a.core.text import printable

# A replay is over sooner, and a bar that flashes by is only noise.
QUIET_SECONDS = 2.0
_REDRAW_SECONDS = 0.2
LONG_SECONDS = 30.0  # of a run that is worth starting over in a faster way


@contextmanager
def progress(
    terminal: TextIO | None, title: str, total: int, advice: str | None = None
) -> Iterator[Callable[[], None]]:
    """Yields the function to call after each request. It draws only then, so no thread runs beside a timed call.

    `advice` is shown above the bar if the run looks like a long one.
    """
    if terminal is None:
        yield lambda: None
        return

    from rich.console import Console
    from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeRemainingColumn

    bar = Progress(
        TextColumn("{task.description}", markup=False),
        BarColumn(),
        MofNCompleteColumn(),
        TimeRemainingColumn(),
        console=Console(file=terminal),
        auto_refresh=False,
        transient=True,
        redirect_stdout=False,
        redirect_stderr=False,
    )
    task = bar.add_task(printable(title, 40), total=total)
    started = time.monotonic()
    next_draw = started + QUIET_SECONDS

    with ExitStack() as stack:

        def advance() -> None:
            nonlocal next_draw
            bar.advance(task)
            if time.monotonic() < next_draw:
                return
            next_draw = time.monotonic() + _REDRAW_SECONDS
            if not bar.live.is_started:
                terminal.write("\n")  # the bar would wipe out pytest's unfinished line
                if advice and (time.monotonic() - started) * total / bar.tasks[0].completed >= LONG_SECONDS:
                    terminal.write(f"{advice}\n")
                stack.enter_context(bar)
            bar.refresh()

        yield advance
