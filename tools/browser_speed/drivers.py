"""The drivers behind one interface: open a page, then act and read what a model would read next."""

from __future__ import annotations

import asyncio
import json
import re
import time
from collections.abc import AsyncIterator, Callable
from contextlib import AbstractAsyncContextManager, asynccontextmanager
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple, Protocol

from mcp import ClientSession, StdioServerParameters
from mcp.client.stdio import stdio_client
from mcp.types import TextContent

from pytest_s1a.browser.chromium import FLAGS, HEIGHT, LOOPBACK_FLAGS, WIDTH, Chromium, Launch
from pytest_s1a.browser.driver import PageDriver
from pytest_s1a.browser.screen import Reader
from pytest_s1a.core.errors import HarnessError
from tools.browser_speed.installs import PEERS, chromium_over_cdp, mcp_script, offline_variables, python_with
from tools.browser_speed.tasks import Step

OURS, MCP = "pytest-s1a", "playwright-mcp"
WORKER_SECONDS = 120
LONGEST_REPLY = 2**24


class Reading(NamedTuple):
    acting: float  # seconds
    reading: float
    page: str


class Driver(Protocol):
    async def open(self, url: str) -> None: ...

    async def step(self, step: Step | None) -> Reading:
        """With None, it only reads."""


class Ours:
    def __init__(self, pages: PageDriver) -> None:
        self.pages = pages

    async def open(self, url: str) -> None:
        await self.pages.visit(url)
        self._reader = Reader()
        self._view = self._reader.read(await self.pages.look(0))

    async def step(self, step: Step | None) -> Reading:
        start = time.perf_counter()
        if step:
            key, control = next(item for item in self._view.controls.items() if item[1].name == step.name)
            argument = self._view.options[key][step.argument] if step.operation == "select" else step.argument
            await self.pages.act(step.operation, control, argument)
        acted = time.perf_counter()
        self._view = self._reader.read(await self.pages.look())
        page = json.dumps(self._view.page, ensure_ascii=False)
        return Reading(acted - start, time.perf_counter() - acted, page)


@asynccontextmanager
async def ours(program: str, *, batch: bool = True) -> AsyncIterator[Ours]:
    chromium = Chromium()
    try:
        pages = PageDriver(await chromium.new_context(Launch(program)), batch=batch)
        await pages.start()
        yield Ours(pages)
    finally:
        await chromium.close()


class PlaywrightMcp:
    """An action's reply holds the snapshot, links to it, or has none; only then is one asked for."""

    def __init__(self, session: ClientSession, folder: Path) -> None:
        self._session, self._folder = session, folder

    async def open(self, url: str) -> None:
        self._snapshot = await self._snapshot_after(await self._call("browser_navigate", url=url))

    async def step(self, step: Step | None) -> Reading:
        start = time.perf_counter()
        reply = await self._act(step) if step else ""
        acted = time.perf_counter()
        self._snapshot = await self._snapshot_after(reply)
        return Reading(acted - start, time.perf_counter() - acted, self._snapshot)

    async def _act(self, step: Step) -> str:
        [target] = re.findall(rf'"{re.escape(step.name)}".*?\[ref=(\w+)\]', self._snapshot)
        if step.operation == "type":
            return await self._call("browser_type", target=target, text=step.argument)
        if step.operation == "select":
            return await self._call("browser_select_option", target=target, values=[step.argument])
        return await self._call("browser_click", target=target)

    async def _snapshot_after(self, reply: str) -> str:
        if link := re.search(r"\[Snapshot\]\((.+?)\)", reply):
            return (self._folder / link[1]).read_text(encoding="utf-8")
        return reply if "[ref=" in reply else await self._call("browser_snapshot")

    async def _call(self, tool: str, **inputs: object) -> str:
        result = await self._session.call_tool(tool, inputs)
        text = "".join(part.text for part in result.content if isinstance(part, TextContent))
        if result.isError:
            raise HarnessError(f"Playwright MCP's {tool} failed: {text}")
        return text


@asynccontextmanager
async def playwright_mcp(program: str) -> AsyncIterator[Driver]:
    """The server with its default settings. It starts the same Chromium, with the same flags."""
    with TemporaryDirectory() as folder:
        config = Path(folder, "config.json")
        config.write_text(json.dumps({"browser": {"launchOptions": {"args": [*FLAGS, *LOOPBACK_FLAGS]}}}))
        arguments = [str(mcp_script()), "--headless", "--isolated", "--no-sandbox", "--executable-path", program]
        arguments += ["--config", str(config), "--viewport-size", f"{WIDTH}x{HEIGHT}"]
        server = StdioServerParameters(command="node", args=arguments, cwd=folder)
        async with stdio_client(server) as streams, ClientSession(*streams) as session:
            await session.initialize()
            yield PlaywrightMcp(session, Path(folder))


class Worker:
    """A script of peers/ in its own environment, a line of JSON each way. It times itself, so the pipe is free."""

    def __init__(self, name: str, process: asyncio.subprocess.Process) -> None:
        self._name, self._process = name, process

    async def open(self, url: str) -> None:
        await self._ask({"url": url})

    async def step(self, step: Step | None) -> Reading:
        return Reading(*await self._ask({"step": step and step._asdict()}))

    async def _ask(self, request: dict[str, Any]) -> Any:
        assert self._process.stdin and self._process.stdout
        self._process.stdin.write(json.dumps(request).encode() + b"\n")
        if not (line := await asyncio.wait_for(self._process.stdout.readline(), WORKER_SECONDS)):
            raise HarnessError(f"{self._name} ended on {request}. Its error is above.")
        return json.loads(line)


@asynccontextmanager
async def worker(package: str, script: str, program: str, *, mode: str = "") -> AsyncIterator[Driver]:
    python = python_with(package)
    with TemporaryDirectory(ignore_cleanup_errors=True) as home, chromium_over_cdp(program) as address:
        process = await asyncio.create_subprocess_exec(
            *(python, PEERS / script, address, mode),
            stdin=asyncio.subprocess.PIPE,
            stdout=asyncio.subprocess.PIPE,
            env={**offline_variables(Path(home)), "BROWSER_USE_LOGGING_LEVEL": "result"},
            cwd=home,
            limit=LONGEST_REPLY,
        )
        try:
            yield Worker(package, process)
        finally:
            await process.communicate(b"")  # it ends with its input


DRIVERS: dict[str, Callable[[str], AbstractAsyncContextManager[Driver]]] = {
    OURS: ours,
    f"{OURS}-unbatched": partial(ours, batch=False),
    MCP: playwright_mcp,
    "browser-use": partial(worker, "browser-use", "with_browser_use.py"),
    "browser-harness": partial(worker, "browser-harness", "with_browser_harness.py"),
    "browser-harness-command": partial(worker, "browser-harness", "with_browser_harness.py", mode="command"),
}
