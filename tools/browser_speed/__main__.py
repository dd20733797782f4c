"""How long a step takes through this project's browser driver, Playwright MCP, browser-use and browser-harness.

Run `make browser-speed`. It exits with 1 if a target is missed.
A step is an action and the page as a model would read it afterwards. No model is involved. It needs Node.js and
an idle machine. browser-use and browser-harness run pinned in environments of their own, without telemetry, cloud,
update checks or extensions, attached over CDP.

pytest-s1a       as in `browse`. It waits for the action's requests, timers and animations.
Playwright MCP   0.0.78, with its defaults; a click's snapshot counts as acting. It sleeps after a click, and waits for
                 nothing after typing or selecting.
browser-use      0.13.14, as its agent calls it; the screenshot is timed, and not in the tokens. It sleeps in a click,
                 0.4 s after typing into a combobox, and 0.3 s if requests are pending.
browser-harness  0.1.13, by its documented accessibility tree and coordinate clicks, with our filter; as a library, or
                 a command a step. It waits for nothing.

A driver that reads too early reads again at once, on the clock. That is its best case: an agent would spend a model
call. Loading the start page isn't timed. Tokens are `o200k_base`.

ThinkFlowLab/system1-agents' comparison ran on Google Flights, with Jev deciding. This one is local and scripted, and
adds two selections, so the seconds aren't comparable. jev-ultrafast drives Chrome through browser-harness, but is on no
registry: its own loop wasn't run.
"""

from __future__ import annotations

import argparse
import asyncio
import os
import platform
import subprocess
import sys
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import AsyncExitStack
from statistics import mean, median

import psutil

from benchmarks.context.comparisons import encoding
from benchmarks.web import serve
from pytest_s1a.browser.chromium import Launch, find_program
from pytest_s1a.browser.screen import Reader
from pytest_s1a.core.errors import S1AError
from tools.browser_speed.drivers import DRIVERS, MCP, OURS, ours
from tools.browser_speed.measure import TimedStep, Timings, play
from tools.browser_speed.tasks import TASKS, form, large_page

OPERATIONS = ("click", "type", "select")
MOST_TIMES_THE_FASTEST = 1.5
MOST_STEP_MS = 120
LEAST_SPEED_UP = 5
MOST_PROBE_MS = 50
PROBES = 30
MOST_BUSY_PERCENT = 15

Target = tuple[bool, str]  # whether it is met, and what was measured


async def time_tasks(program: str, names: Sequence[str], rounds: int) -> dict[str, dict[str, Timings]]:
    """The drivers take turns round by round, so that a change of load meets them all. Round 0 warms up."""
    played: dict[str, dict[str, list[list[TimedStep]]]] = {task: {name: [] for name in names} for task in TASKS}
    async with AsyncExitStack() as stack:
        drivers = {name: await stack.enter_async_context(DRIVERS[name](program)) for name in names}
        for _ in range(rounds + 1):
            for title, serve_task in TASKS.items():
                for name, driver in drivers.items():
                    with serve_task() as task:
                        played[title][name].append(await play(name, driver, task))
    return {task: {name: Timings(every[1:]) for name, every in rows.items()} for task, rows in played.items()}


async def time_whole_window(program: str, rounds: int) -> Target:
    """The two tasks mostly let this driver cut its window of quiet short, and a real site seldom does."""
    async with ours(program) as driver:
        with form(with_interval=True) as task:
            ms = Timings([await play(OURS, driver, task) for _ in range(rounds)]).median_ms()
    return ms <= MOST_STEP_MS, f"form with an interval running: a step takes {ms:.0f} ms (at most {MOST_STEP_MS})"


async def time_probe(program: str) -> Target:
    async with ours(program) as driver:
        with serve(large_page) as url:
            await driver.open(url)
        times, reader = [], Reader()
        for _ in range(PROBES):
            start = time.perf_counter()
            reader.read(await driver.pages.probe())
            times.append((time.perf_counter() - start) * 1000)
        elements = await driver.pages.page.evaluate("document.querySelectorAll('body *').length")
    ms = median(times)
    return ms <= MOST_PROBE_MS, f"a probe of {elements:,} elements takes {ms:.0f} ms (at most {MOST_PROBE_MS})"


def idle(when: str) -> Target:
    """Other work slows the drivers that never wait most of all, and so hides the time that this one waits."""
    busy = psutil.cpu_percent(interval=2)
    return busy <= MOST_BUSY_PERCENT, f"{when}, other work took {busy:.0f}% of the CPU (at most {MOST_BUSY_PERCENT})"


def table(task: str, rows: Mapping[str, Timings]) -> Iterator[str]:
    headings = ("task", "least", "most", "acting", "reading", *OPERATIONS, "early", "tokens")
    yield f"\n{task:<24}" + "".join(f"{heading:>8}" for heading in headings)
    for name, row in rows.items():
        cells = [median(row.totals_ms), min(row.totals_ms), max(row.totals_ms)]
        cells += [mean(step.acting_ms for step in row.steps), mean(step.reading_ms for step in row.steps)]
        cells += map(row.median_ms, OPERATIONS)
        tokens = mean(len(encoding().encode(step.page)) for step in row.steps)
        yield f"{name:<24}" + "".join(f"{cell:8.0f}" for cell in cells) + f"{row.early_readings:8.1f}{tokens:8.0f}"


def against_peers(task: str, rows: Mapping[str, Timings]) -> Iterator[Target]:
    peers = {name: row for name, row in rows.items() if not name.startswith(OURS)}
    if not peers:
        return
    own = median(rows[OURS].totals_ms)
    best, name = min((median(row.totals_ms), name) for name, row in peers.items())
    yield own <= best, f"{task}: the task takes {own:.0f} ms, and {best:.0f} through {name} (no more than that)"
    for operation in OPERATIONS:
        best, name = min((row.median_ms(operation), name) for name, row in peers.items())
        times = rows[OURS].median_ms(operation) / best
        text = f"{task}: {operation} takes {times:.2f} times as long as through {name}"
        yield times <= MOST_TIMES_THE_FASTEST, f"{text} (at most {MOST_TIMES_THE_FASTEST})"


def against_mcp(rows: Mapping[str, Timings]) -> Iterator[Target]:
    if MCP in rows:
        times = rows[MCP].median_ms() / rows[OURS].median_ms()
        yield times >= LEAST_SPEED_UP, f"form: a step is {times:.1f} times as fast as {MCP} (at least {LEAST_SPEED_UP})"


async def compare(program: str, names: Sequence[str], rounds: int) -> bool:
    targets = [idle("before the run")]
    results = await time_tasks(program, names, rounds)
    targets += [target for task, rows in results.items() for target in against_peers(task, rows)]
    targets += [*against_mcp(results["form"]), await time_whole_window(program, rounds), await time_probe(program)]
    targets.append(idle("after the run"))

    version = subprocess.run([program, "--version"], capture_output=True, text=True, check=False).stdout.strip()
    print(f"{platform.system()} {platform.machine()}, {os.cpu_count()} cores, {version}; {rounds} rounds")
    print("In ms: the median, least and most of a task; a step's mean acting and reading; each action's median.")
    print("early: the steps of a task whose first reading came before the page was ready. tokens: a reading's mean.")
    for task, rows in results.items():
        print(*table(task, rows), sep="\n")
    print("", *(f"{'met' if met else 'MISSED':<8}{text}" for met, text in targets), sep="\n")
    return all(met for met, _ in targets)


def main() -> int:
    peers = [name for name in DRIVERS if name != OURS]
    parser = argparse.ArgumentParser(prog="python -m tools.browser_speed", description=__doc__)
    parser.add_argument("--rounds", type=int, default=5, help="how often each task is played (default: 5)")
    parser.add_argument("--against", nargs="*", choices=peers, default=peers, help="the other drivers (default: all)")
    parser.add_argument("--chromium", default="", help="the browser's path, if it is not on PATH")
    options = parser.parse_args()
    if options.rounds < 1:
        parser.error("--rounds must be at least 1")
    try:
        program, names = find_program(Launch(options.chromium)), [OURS, *dict.fromkeys(options.against)]
        return 0 if asyncio.run(compare(program, names, options.rounds)) else 1
    except* (S1AError, subprocess.CalledProcessError) as errors:  # the MCP client wraps what passes through it
        error: BaseException = errors
        while isinstance(error, BaseExceptionGroup):
            error = error.exceptions[0]
        parser.error(str(error))


if __name__ == "__main__":
    sys.exit(main())
