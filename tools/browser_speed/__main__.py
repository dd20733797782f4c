"""How long a step takes in the browser front, and the same step through stock Playwright MCP.

Run `python -m tools.browser_speed` from the repository's root. It exits with 1 if a target is missed.
A step is an action and the page as a model would read it afterwards. No model is involved.
"""

from __future__ import annotations

import argparse
import asyncio
import json
import os
import platform
import re
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping
from contextlib import AsyncExitStack, asynccontextmanager
from pathlib import Path
from statistics import median
from typing import NamedTuple

from mcp import ClientSession, StdioServerParameters
from mcp.client.stdio import stdio_client
from mcp.types import TextContent

from benchmarks.web import Response, serve, static
from pytest_s1a.browser.chromium import FLAGS, HEIGHT, LOOPBACK_FLAGS, WIDTH, Chromium, Launch, find_program
from pytest_s1a.browser.driver import Driver
from pytest_s1a.browser.screen import Reader
from pytest_s1a.core.errors import S1AError

MCP_PACKAGE = "@playwright/mcp@0.0.78"
MOST_STEP_MS = 120
LEAST_SPEED_UP = 5
MOST_PROBE_MS = 50
LARGE_PAGE_ROWS = 1000  # of five elements each
PROBES = 30
OURS, UNBATCHED = "pytest-s1a", "pytest-s1a, batch=off"


class Step(NamedTuple):
    operation: str
    name: str
    argument: str = ""


EpisodeRunner = Callable[[Step], Awaitable[str]]  # returns what a model would read next


def steps(number: int) -> list[Step]:
    """One round: mostly clicks, as in the shipped scenarios. Every step changes the page."""
    filling = [Step("type", "Item", f"tea{number}"), Step("select", "Size", ("Large", "Small")[number % 2])]
    return [*filling, *(Step("click", name) for name in ("Gift", "More", "Less", "Add"))]


def site(path: str, query: Mapping[str, str]) -> Response:
    if path != "/large":
        return static(Path(__file__).parent, "form.html")
    row = "<div><b>Row {0}</b> <a href='#{0}'>Open {0}</a> <span>in stock</span> <button>Buy {0}</button></div>"
    return Response("<!doctype html><title>Large</title>" + "".join(map(row.format, range(LARGE_PAGE_ROWS))))


async def open_page(chromium: Chromium, program: str, url: str, *, batch: bool = True) -> Driver:
    driver = Driver(await chromium.new_context(Launch(program)), batch=batch)
    await driver.start()
    await driver.visit(url)
    return driver


async def our_player(driver: Driver) -> EpisodeRunner:
    reader = Reader()
    screen = reader.read(await driver.look())

    async def play(step: Step) -> str:
        nonlocal screen
        key, control = next(item for item in screen.controls.items() if item[1].name == step.name)
        argument = screen.options[key][step.argument] if step.operation == "select" else step.argument
        await driver.act(step.operation, control, argument)
        screen = reader.read(await driver.look())
        return json.dumps(screen.page)

    return play


@asynccontextmanager
async def mcp_player(program: str, url: str, folder: Path) -> AsyncIterator[EpisodeRunner]:
    """The server with its default settings, on the same Chromium with the same flags."""
    install = ["npm", "install", "--silent", "--no-audit", "--no-fund", "--ignore-scripts", "--prefix", str(folder)]
    subprocess.run([*install, MCP_PACKAGE], check=True)
    config = folder / "config.json"
    config.write_text(json.dumps({"browser": {"launchOptions": {"args": [*FLAGS, *LOOPBACK_FLAGS]}}}))
    arguments = [str(folder / "node_modules/@playwright/mcp/cli.js"), "--headless", "--isolated", "--no-sandbox"]
    arguments += ["--executable-path", program, "--config", str(config), "--viewport-size", f"{WIDTH}x{HEIGHT}"]
    server = StdioServerParameters(command="node", args=arguments, cwd=folder)
    async with stdio_client(server) as streams, ClientSession(*streams) as session:
        await session.initialize()

        async def call(tool: str, **inputs: object) -> str:
            result = await session.call_tool(tool, inputs)
            text = "".join(part.text for part in result.content if isinstance(part, TextContent))
            if result.isError:
                raise S1AError(f"{tool} failed: {text}")
            return text

        async def with_snapshot(tool: str, **inputs: object) -> str:
            """A reply holds the snapshot, links to it, or has none; only then is one asked for."""
            reply = await call(tool, **inputs)
            if link := re.search(r"\[Snapshot\]\((.+?)\)", reply):
                return (folder / link[1]).read_text(encoding="utf-8")
            return reply if "[ref=" in reply else await call("browser_snapshot")

        snapshot = await with_snapshot("browser_navigate", url=url)

        async def play(step: Step) -> str:
            nonlocal snapshot
            [target] = re.findall(rf'"{step.name}".*?\[ref=(\w+)\]', snapshot)
            tool, inputs = {
                "click": ("browser_click", {}),
                "type": ("browser_type", {"text": step.argument}),
                "select": ("browser_select_option", {"values": [step.argument]}),
            }[step.operation]
            snapshot = await with_snapshot(tool, target=target, **inputs)
            return snapshot

        yield play


async def time_steps(players: Mapping[str, EpisodeRunner], rounds: int) -> dict[str, list[tuple[str, float]]]:
    """The players take turns round by round, so that a change of load meets them all. Round 0 warms up."""
    times: dict[str, list[tuple[str, float]]] = {name: [] for name in players}
    for number in range(rounds + 1):
        for name, play in players.items():
            for step in steps(number):
                start = time.perf_counter()
                page = await play(step)
                if number:
                    times[name].append((step.operation, (time.perf_counter() - start) * 1000))
            if f"Order {number + 1} is 1 {steps(number)[1].argument} tea{number}" not in page:
                raise S1AError(f"{name} didn't complete round {number}.")
    return times


async def time_probe(driver: Driver) -> tuple[int, float]:
    await driver.look()
    times, reader = [], Reader()
    for _ in range(PROBES):
        start = time.perf_counter()
        reader.read(await driver.probe())
        times.append((time.perf_counter() - start) * 1000)
    return await driver.page.evaluate("document.querySelectorAll('body *').length"), median(times)


async def measure(program: str, rounds: int) -> bool:
    async with AsyncExitStack() as stack:
        url, chromium = stack.enter_context(serve(site)), Chromium()
        stack.push_async_callback(chromium.close)
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        players = {
            OURS: await our_player(await open_page(chromium, program, url)),
            UNBATCHED: await our_player(await open_page(chromium, program, url, batch=False)),
            MCP_PACKAGE: await stack.enter_async_context(mcp_player(program, url, folder)),
        }
        times = await time_steps(players, rounds)
        elements, probe_ms = await time_probe(await open_page(chromium, program, f"{url}/large"))

    version = subprocess.run([program, "--version"], capture_output=True, text=True, check=False).stdout.strip()
    print(f"{platform.system()} {platform.machine()}, {os.cpu_count()} cores, {version}")
    print(f"\n{f'median ms of {len(times[OURS])} steps':<26}{'all':>8}{'click':>8}{'type':>8}{'select':>8}")
    for name, measured in times.items():
        cells = [median(ms for kind, ms in measured if only in ("", kind)) for only in ("", "click", "type", "select")]
        print(f"{name:<26}" + "".join(f"{cell:8.0f}" for cell in cells))
    ours, theirs = (median(ms for _, ms in times[name]) for name in (OURS, MCP_PACKAGE))
    targets = {
        f"a step takes {ours:.0f} ms (at most {MOST_STEP_MS})": ours <= MOST_STEP_MS,
        f"that is {theirs / ours:.1f} times as fast (at least {LEAST_SPEED_UP})": theirs / ours >= LEAST_SPEED_UP,
        f"a probe of {elements:,} elements takes {probe_ms:.0f} ms (at most {MOST_PROBE_MS})": probe_ms
        <= MOST_PROBE_MS,
    }
    print("", *(f"{'met' if met else 'MISSED':<8}{target}" for target, met in targets.items()), sep="\n")
    return all(targets.values())


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m tools.browser_speed", description=__doc__)
    parser.add_argument("--rounds", type=int, default=10, help="rounds of six steps (default: 10)")
    parser.add_argument("--chromium", default="", help="the browser's path, if it is not on PATH")
    options = parser.parse_args()
    if options.rounds < 1:
        parser.error("--rounds must be at least 1")
    if not (shutil.which("npm") and shutil.which("node")):
        parser.error("the comparison needs Node.js: install node and npm")
    try:
        return 0 if asyncio.run(measure(find_program(Launch(options.chromium)), options.rounds)) else 1
    except (S1AError, subprocess.CalledProcessError) as error:
        parser.error(str(error))


if __name__ == "__main__":
    sys.exit(main())
